import { Hourglass } from "lucide-react";
import type { ReactNode } from "react";
import { Button } from "../ui/buttons.js";
import { firstLine, plural } from "../ui/format.js";
import { appendToDraft, type Draft } from "./draft.js";
import { dropHeld, type SessionAddress, sendHeld, useHeld } from "./held.js";
import { SendStatus } from "./send-status.js";
import { setProgress, useProgress } from "./sending.js";

const STEPS = { held: "Waits for the upload", sending: "Sending…", failed: "Not sent yet" };

function Held({ address, draft }: { address: SessionAddress; draft: Draft }): ReactNode {
  const { key, text, files, unconfirmed } = draft;
  const step = useProgress(key)?.step ?? "failed";
  function remove(): void {
    setProgress(key, undefined);
    void dropHeld(address.sessionId, key);
  }
  function edit(): void {
    void appendToDraft(address.sessionId, draft);
    remove();
  }
  return (
    <li>
      <div className="row">
        <Hourglass aria-hidden />
        <span className="clip" title={text}>
          {firstLine(text)} {files.length > 0 && <small>{plural(files.length, "attachment")}</small>}
        </span>
        <small role="status">{STEPS[step]}</small>
        {step === "failed" && (
          <Button target={key} onClick={() => sendHeld(address, key)}>
            Send now
          </Button>
        )}
        {/* In the field it would get another key, and could run a second time. */}
        {step !== "sending" && !unconfirmed && (
          <Button kind="quiet" target={key} onClick={edit}>
            Edit
          </Button>
        )}
        {step !== "sending" && (
          <Button kind="quiet" target={key} onClick={remove}>
            Discard
          </Button>
        )}
      </div>
      <SendStatus draft={draft} />
    </li>
  );
}

export function HeldMessages({ address }: { address: SessionAddress }): ReactNode {
  const held = useHeld(address.sessionId);
  if (held.length === 0) return null;
  return (
    <ol className="held" aria-label="Held messages">
      {held.map((draft) => (
        <Held key={draft.key} {...{ address, draft }} />
      ))}
    </ol>
  );
}
