import { ClipboardList } from "lucide-react";
import type { ReactNode } from "react";
import type { Approval } from "../../../src/client/index.js";
import { Markdown } from "../content/markdown.js";
import { Button } from "../ui/buttons.js";
import { type AnswerProps, choiceOf, MAX_NOTE } from "./answer-buttons.js";
import { Fold } from "./fold.js";

function verdictOn(answer: Approval | undefined): string {
  if (!answer) return "Not answered";
  if (answer.confirmed) return "Approved";
  return answer.confirmation_note ? "Sent back" : "Rejected";
}

/** A plan that no longer waits. One that was sent back is folded, since another follows it. */
export function PastPlan({ text, answer }: { text: string; answer: Approval | undefined }): ReactNode {
  const verdict = verdictOn(answer);
  const summary = (
    <>
      <strong>Plan</strong> <span className={answer?.confirmed ? "tag green" : "tag"}>{verdict}</span>
    </>
  );
  return (
    <>
      <Fold className="plan" summary={summary} open={verdict !== "Sent back"}>
        <Markdown text={text} />
      </Fold>
      {answer?.confirmation_note && <PlanNote note={answer.confirmation_note} />}
    </>
  );
}

export function PlanNote({ note }: { note: string }): ReactNode {
  return (
    <div className="steer">
      <div className="message">
        <p>{note}</p>
      </div>
      <small>A note on the plan</small>
    </div>
  );
}

function PlanAnswer(props: AnswerProps): ReactNode {
  const { words, confirmed, isSending, onWrite } = props;
  const { note = "" } = words;
  const [revise, reject] = confirmed === false ? ["Sent back", "Rejected"] : ["Revise", "Reject"];
  return (
    <>
      <textarea
        rows={2}
        aria-label="Note"
        placeholder="Say what to change, or add a note to your approval"
        maxLength={MAX_NOTE}
        readOnly={isSending}
        value={note}
        onChange={({ target }) => onWrite({ note: target.value })}
      />
      <footer>
        <small>{note.trim() ? "Revise asks for a new plan." : "Reject ends the turn."}</small>
        <Button {...choiceOf(props, false)}>{note.trim() ? revise : reject}</Button>
        <Button kind="primary" {...choiceOf(props, true)}>
          {confirmed ? "Approved" : "Approve"}
        </Button>
      </footer>
    </>
  );
}

interface PlanProps {
  text: string;
  member: ReactNode;
  /** Absent for someone who may not answer. */
  answering: AnswerProps | undefined;
}

export function WaitingPlan({ text, member, answering }: PlanProps): ReactNode {
  return (
    <section className="approval" aria-label="Approve the plan?">
      <h3>
        <ClipboardList aria-hidden /> This plan needs {answering ? "your" : "an"} approval {member}
      </h3>
      <Markdown text={text} />
      {answering && <PlanAnswer {...answering} />}
    </section>
  );
}
