import type { ReactNode } from "react";
import { Spinner } from "../ui/states.js";

/** It changes every second, so it is no live region. */
export function WorkspaceProgress({ text, fraction }: { text: string; fraction: number | undefined }): ReactNode {
  return (
    <p className="note progress">
      <Spinner />
      <span className="clip">{text}</span>
      {fraction !== undefined && <progress aria-label="The workspace's progress" value={fraction} />}
    </p>
  );
}
