import type { ReactNode } from "react";
import type { RunSummary } from "../../../src/client/index.js";
import { Button } from "../ui/buttons.js";
import { firstLine } from "../ui/format.js";
import { dropWords, useWords, type Words } from "./answer-words.js";
import { targetsOf } from "./approvals.js";
import { appendToDraft } from "./draft.js";

/** What was typed, and is in none of the answers that the run has. */
function unsentIn({ note = "", typed = {} }: Words, { approvals = [] }: RunSummary): string[] {
  const given = approvals.flatMap(({ confirmation_note, answers }) => [
    confirmation_note,
    ...Object.values(answers ?? {}).flat(),
  ]);
  return [...Object.values(typed), note].map((text) => text.trim()).filter((text) => text && !given.includes(text));
}

/** Offers back what was being written for an approval, a plan or a question when that stopped waiting. */
export function UnsentAnswers({ sessionId, runs }: { sessionId: string; runs: RunSummary[] }): ReactNode {
  const left = Object.entries(useWords(sessionId)).flatMap(([target, words]) => {
    const run = runs.find(({ run_id }) => target.startsWith(run_id));
    return run && !targetsOf(run).includes(target) ? unsentIn(words, run).map((text) => ({ target, text })) : [];
  });
  if (left.length === 0) return null;
  const text = left.map((each) => each.text).join("\n");
  const discard = (): void =>
    dropWords(
      sessionId,
      left.map(({ target }) => target),
    );
  function use(): void {
    void appendToDraft(sessionId, { text, files: [], inputs: {} });
    discard();
  }
  return (
    <div className="notice unsent-answer">
      <p role="status" title={text}>
        The turn stopped waiting before this was sent: “{firstLine(text)}”
      </p>
      <Button onClick={use}>Put it in the message</Button>
      <Button kind="quiet" target={text} onClick={discard}>
        Discard it
      </Button>
    </div>
  );
}
