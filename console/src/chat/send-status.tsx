import { X } from "lucide-react";
import type { ReactNode } from "react";
import { linkTo, place } from "../shell/place.js";
import { IconButton } from "../ui/buttons.js";
import { bytes, plural } from "../ui/format.js";
import type { Draft } from "./draft.js";
import { useProgress } from "./sending.js";

const UNCONFIRMED = "This message may have arrived already. Sending it again is safe: it runs only once.";

/** How far a message's files have got, or why it is still here. */
export function SendStatus({ draft: { key, files, archive, unconfirmed } }: { draft: Draft }): ReactNode {
  const progress = useProgress(key);
  if (progress?.step === "sending") {
    const all = (archive ? [archive, ...files] : files).map(({ file }) => file);
    const total = all.reduce((sum, { size }) => sum + size, 0);
    if (total === 0) return null;
    return (
      <div className="upload">
        <span className="clip" role="status">
          Sending {all.length === 1 ? `“${all[0]?.name}”` : plural(all.length, "file")}
        </span>
        <progress aria-label="Sent so far" value={progress.share} />
        <small>
          {bytes(progress.share * total)} of {bytes(total)}
        </small>
        <IconButton icon={X} label="Cancel sending" target={key} onClick={progress.cancel} />
      </div>
    );
  }
  if (progress?.step !== "failed") {
    return (
      unconfirmed && (
        <p className="notice" role="status">
          {UNCONFIRMED}
        </p>
      )
    );
  }
  const { problem, arrivedIn: sessionId } = progress;
  return (
    <p className="failure" role="alert">
      <span>
        {problem} {unconfirmed && UNCONFIRMED}
        {sessionId && sessionId !== place.get().sessionId && (
          <a href={linkTo({ page: "session", sessionId })}>Open its session</a>
        )}
      </span>
    </p>
  );
}
