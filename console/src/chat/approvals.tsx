import { useMutation } from "@tanstack/react-query";
import { ShieldQuestion } from "lucide-react";
import { type ReactNode, useState } from "react";
import { type Approval, type RunSummary, type ToolCall, TurnholdError } from "../../../src/client/index.js";
import { isBoundElsewhere } from "../api/caller.js";
import { type ComponentKey, mayRun, runsOf } from "../api/catalog.js";
import { refresh } from "../api/sessions.js";
import { Button } from "../ui/buttons.js";
import { type AnswerProps, choiceOf, MAX_NOTE } from "./answer-buttons.js";
import { changeWords, dropWords, useWords, type Words } from "./answer-words.js";
import { WaitingPlan } from "./plan.js";
import { answersIn, QuestionForm } from "./questions.js";
import { Arguments } from "./tool-call.js";

/** Differs from one of a run's pauses to the next, even if a call's id is used again. */
export function pauseOf({ requirements = [], approvals = [] }: RunSummary): string {
  return JSON.stringify([approvals.length, ...requirements.map(({ id }) => id)]);
}

/** Names each thing that a run waits on, in this pause. */
export const targetsOf = (run: RunSummary): string[] =>
  run.status === "PAUSED" ? (run.requirements ?? []).map(({ id }) => `${run.run_id} ${pauseOf(run)} ${id}`) : [];

export const isQuestion = ({ requirements = [] }: RunSummary): boolean =>
  requirements.some(({ tool_execution }) => tool_execution.questions);

function Answer(props: AnswerProps): ReactNode {
  const { words, confirmed, isSending, onWrite } = props;
  return (
    <footer>
      <input
        aria-label="Note"
        placeholder="Add a note (optional)"
        maxLength={MAX_NOTE}
        readOnly={isSending}
        value={words.note ?? ""}
        onChange={(event) => onWrite({ note: event.target.value })}
      />
      <Button {...choiceOf(props, false)}>{confirmed === false ? "Denied" : "Deny"}</Button>
      <Button kind="primary" {...choiceOf(props, true)}>
        {confirmed ? "Approved" : "Approve"}
      </Button>
    </footer>
  );
}

interface WaitingProps {
  tool: ToolCall;
  /** Who asks, in a team or a workflow. */
  asker: string | undefined;
  /** What a workflow's approval step asks. */
  question: string | undefined;
  /** Absent for someone who may not answer. */
  answering: AnswerProps | undefined;
}

function Waiting({ tool, asker, question, answering }: WaitingProps): ReactNode {
  const member = asker && <span className="tag">{asker}</span>;
  if (tool.questions) return <QuestionForm questions={tool.questions} {...{ member, answering }} />;
  if (tool.plan !== undefined) return <WaitingPlan text={tool.plan} {...{ member, answering }} />;
  return (
    <section className="approval" aria-label={`Approve ${tool.tool_name}?`}>
      <h3>
        <ShieldQuestion aria-hidden /> {tool.tool_name} needs {answering ? "your" : "an"} approval
        {member}
      </h3>
      {question === undefined ? <Arguments tool={tool} /> : <p className="question">{question}</p>}
      {answering && <Answer {...answering} />}
    </section>
  );
}

function approvalOf(id: string, { questions }: ToolCall, confirmed: boolean, words: Words = {}): Approval {
  const answers = confirmed && questions ? answersIn(questions, words) : undefined;
  return { tool_call_id: id, confirmed, confirmation_note: words.note?.trim() || undefined, answers };
}

function tooLate(error: unknown): never {
  if (!(error instanceof TurnholdError) || error.code !== "run_busy") throw error;
  throw new Error("That approval was no longer waiting, so your answer was not used.");
}

/** The server takes the answers together, so they are sent once each call has one. Key it by `pauseOf`. */
export function Approvals({ owner, run }: { owner: ComponentKey; run: RunSummary }): ReactNode {
  const { session_id: sessionId, requirements = [], approvals = [] } = run;
  const targets = targetsOf(run);
  const kept = useWords(sessionId);
  // Those that are being sent stay on the screen after they are no longer kept.
  const [sent, setSent] = useState<typeof kept>();
  const wordsAt = (at: number): Words => (sent ?? kept)[targets[at] ?? ""] ?? {};
  const undecided = requirements.map((): boolean | undefined => undefined);
  const [decided, setDecided] = useState(undecided);
  const send = useMutation({
    async mutationFn(all: (boolean | undefined)[]) {
      const answers = requirements.map((it, at) => approvalOf(it.id, it.tool_execution, all[at] === true, wordsAt(at)));
      await runsOf(owner).continue(run, answers, { answeredBefore: approvals.length }).catch(tooLate);
      setSent(kept);
      dropWords(sessionId, targets);
    },
    onSettled(_done, error) {
      if (error) setDecided(undecided);
      return refresh(sessionId);
    },
  });
  const answeringAt = (at: number, tool: ToolCall): AnswerProps => ({
    target: targets[at] ?? "",
    words: wordsAt(at),
    confirmed: decided[at],
    isSending: send.isPending || send.isSuccess,
    onWrite(change) {
      changeWords(sessionId, targets[at] ?? "", change);
      // An answer that was changed has to be given again.
      if (tool.questions && !("note" in change)) setDecided(decided.with(at, undefined));
    },
    onChoose(confirmed) {
      const all = decided.with(at, confirmed);
      setDecided(all);
      if (!all.includes(undefined)) send.mutate(all);
    },
  });
  const mayAnswer = !run.parent_run_id && mayRun(owner) && !isBoundElsewhere(sessionId);
  const answered = decided.filter((confirmed) => confirmed !== undefined).length;
  return (
    <>
      {requirements.map(({ id, tool_execution: tool, member_agent_id: asker }, at) => (
        <Waiting
          key={id}
          {...{ tool, asker }}
          question={run.step_requirements?.find(({ step_id }) => step_id === id)?.confirmation_message}
          answering={mayAnswer ? answeringAt(at, tool) : undefined}
        />
      ))}
      {mayAnswer && decided.length > 1 && (
        <p className="note" role="status">
          {answered} of {decided.length} answered. Nothing goes on until all are.
        </p>
      )}
      {!mayAnswer && !run.parent_run_id && <p className="note">You do not have permission to answer this.</p>}
    </>
  );
}
