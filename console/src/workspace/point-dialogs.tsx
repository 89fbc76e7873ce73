import type { ReactNode } from "react";
import { type Session, TurnholdError } from "../../../src/client/index.js";
import { isBoundElsewhere, may } from "../api/caller.js";
import { client } from "../api/client.js";
import { refresh } from "../api/sessions.js";
import { adjust, go } from "../shell/place.js";
import { titleOf } from "../shell/session-list.js";
import { Dialog } from "../ui/dialog.js";

/** Where a session can go on from. */
export interface Point {
  /** As a fork and a rewind take it. */
  name: string;
  /** Ends a sentence that says "as they were". */
  when: string;
}

export const mayFork = (session: Session): boolean =>
  !session.parent_session_id && may("sessions:write") && !isBoundElsewhere();

/** Whether the caller may rewind it, and keep or discard its turns' unfinished work. */
export const mayRewind = (session: Session): boolean =>
  !session.parent_session_id && may("sessions:write", session.session_id);

interface PointProps {
  session: Session;
  point: Point;
  onClose(): void;
}

export function ForkDialog({ session, point, onClose }: PointProps): ReactNode {
  async function fork(form: FormData, sessionId: string): Promise<void> {
    const request = { at: point.name, session_id: sessionId, session_name: String(form.get("name")) };
    await client.sessions.fork(session.session_id, request).catch((error: unknown) => {
      // The id is this dialog's own, so an earlier try has arrived.
      if (!(error instanceof TurnholdError && error.code === "session_exists")) throw error;
    });
    void refresh(sessionId);
    go({ page: "session", sessionId });
  }
  return (
    <Dialog title="Fork the session" action={{ title: "Fork", busyTitle: "Forking…", run: fork }} onClose={onClose}>
      <p>A new session starts with the files and the conversation as they were {point.when}. This one is unchanged.</p>
      <label className="field">
        Name
        <input
          name="name"
          defaultValue={`Fork of ${titleOf(session)}`}
          required
          maxLength={4096}
          onFocus={({ target }) => target.select()}
        />
      </label>
    </Dialog>
  );
}

const PURPOSES = {
  rewind: {
    question: "Rewind the session?",
    action: { title: "Rewind", busyTitle: "Rewinding…" },
    after: "Later turns stay here, marked as undone. What they did",
  },
  discard: {
    question: "Discard this turn's work?",
    action: { title: "Discard", busyTitle: "Discarding…", danger: true },
    after: "The turn stays here, marked as undone. What it did",
  },
};

export function RewindDialog(props: PointProps & { purpose: keyof typeof PURPOSES }): ReactNode {
  const { session, point, purpose, onClose } = props;
  const { question, action, after } = PURPOSES[purpose];
  async function rewind(_form: FormData, idempotencyKey: string): Promise<void> {
    await client.sessions.rewind(session.session_id, { to: point.name }, { idempotencyKey });
    adjust({ at: undefined });
    await refresh(session.session_id);
  }
  return (
    <Dialog title={question} action={{ ...action, run: rewind }} onClose={onClose}>
      <p>
        The files and the conversation go back to how they were {point.when}. {after} outside the sandbox, such as a
        push, is not taken back.
      </p>
    </Dialog>
  );
}
