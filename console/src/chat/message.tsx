import { type ReactNode, useState } from "react";
import type { Run, RunRef } from "../../../src/client/index.js";
import { Attachments } from "./attachments.js";

interface MessageProps {
  /** The run that has its files. */
  run: RunRef;
  text: string;
  attachments: Run["attachments"];
  children?: ReactNode;
}

/** What a person wrote. */
export function Message({ run, text, attachments, children }: MessageProps): ReactNode {
  const [isWhole, setWhole] = useState(false);
  const start = text.slice(0, 420).split("\n", 6).join("\n");
  const isLong = text.length > start.length + 80;
  return (
    <div className="message">
      <p>{isLong && !isWhole ? `${start}…` : text}</p>
      {isLong && (
        <button type="button" className="link" aria-expanded={isWhole} onClick={() => setWhole(!isWhole)}>
          {isWhole ? "Show less" : "Show all"}
        </button>
      )}
      <Attachments {...{ run, attachments }} />
      {children}
    </div>
  );
}
