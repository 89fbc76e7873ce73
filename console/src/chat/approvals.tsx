import { useMutation } from "@tanstack/react-query";
import { ShieldQuestion } from "lucide-react";
import { type ReactNode, useState } from "react";
import { type RunSummary, type ToolCall, TurnholdError } from "../../../src/client/index.js";
import { isBoundElsewhere } from "../api/caller.js";
import { type ComponentKey, mayRun, runsOf } from "../api/catalog.js";
import { refresh } from "../api/sessions.js";
import { Button } from "../ui/buttons.js";
import { Arguments } from "./tool-call.js";

/** Differs from one of a run's pauses to the next, even if a call's id is used again. */
export function pauseOf({ requirements = [], approvals = [] }: RunSummary): string {
  return JSON.stringify([approvals.length, ...requirements.map(({ id }) => id)]);
}

interface Draft {
  confirmed?: boolean;
  note?: string;
}

interface AnswerProps {
  /** Names the call and its pause. */
  target: string;
  draft: Draft;
  isSending: boolean;
  onChange(change: Draft): void;
}

function Answer({ target, draft: { confirmed, note = "" }, isSending, onChange }: AnswerProps): ReactNode {
  const choice = (choice: boolean): object => ({
    target,
    busy: isSending && confirmed === choice,
    disabled: isSending && confirmed !== choice,
    "aria-pressed": confirmed === undefined ? undefined : confirmed === choice,
    onClick: () => onChange({ confirmed: choice }),
  });
  return (
    <footer>
      <input
        aria-label="Note"
        placeholder="Add a note (optional)"
        maxLength={10_000}
        readOnly={isSending}
        value={note}
        onChange={(event) => onChange({ note: event.target.value })}
      />
      <Button {...choice(false)}>{confirmed === false ? "Denied" : "Deny"}</Button>
      <Button kind="primary" {...choice(true)}>
        {confirmed ? "Approved" : "Approve"}
      </Button>
    </footer>
  );
}

interface QuestionProps {
  tool: ToolCall;
  /** Who asks, in a team or a workflow. */
  member: string | undefined;
  /** What a workflow's approval step asks. */
  question: string | undefined;
  mayAnswer: boolean;
  children: ReactNode;
}

function Question({ tool, member, question, mayAnswer, children }: QuestionProps): ReactNode {
  return (
    <section className="approval" aria-label={`Approve ${tool.tool_name}?`}>
      <h3>
        <ShieldQuestion aria-hidden /> {tool.tool_name} needs {mayAnswer ? "your" : "an"} approval
        {member && <span className="tag">{member}</span>}
      </h3>
      {question === undefined ? <Arguments tool={tool} /> : <p className="question">{question}</p>}
      {children}
    </section>
  );
}

function tooLate(error: unknown): never {
  if (!(error instanceof TurnholdError) || error.code !== "run_busy") throw error;
  throw new Error("That approval was no longer waiting, so your answer was not used.");
}

/** The server takes the answers together, so they are sent once each call has one. Key it by `pauseOf`. */
export function Approvals({ owner, run }: { owner: ComponentKey; run: RunSummary }): ReactNode {
  const { requirements = [], approvals = [] } = run;
  const [drafts, setDrafts] = useState<Draft[]>(() => requirements.map(() => ({})));
  const send = useMutation({
    mutationFn(all: Draft[]) {
      const answers = requirements.map(({ id }, at) => ({
        tool_call_id: id,
        confirmed: all[at]?.confirmed === true,
        confirmation_note: all[at]?.note || undefined,
      }));
      return runsOf(owner).continue(run, answers, { answeredBefore: approvals.length }).catch(tooLate);
    },
    onSettled(_done, error) {
      if (error) setDrafts((all) => all.map(({ note }) => ({ note })));
      return refresh(run.session_id);
    },
  });
  function change(at: number, change: Draft): void {
    const all = drafts.with(at, { ...drafts[at], ...change });
    setDrafts(all);
    if ("confirmed" in change && all.every(({ confirmed }) => confirmed !== undefined)) send.mutate(all);
  }
  const mayAnswer = !run.parent_run_id && mayRun(owner) && !isBoundElsewhere(run.session_id);
  const left = drafts.filter(({ confirmed }) => confirmed === undefined).length;
  return (
    <>
      {requirements.map(({ id, tool_execution: tool, member_agent_id: member }, at) => (
        <Question
          key={id}
          {...{ tool, member, mayAnswer }}
          question={run.step_requirements?.find(({ step_id }) => step_id === id)?.confirmation_message}
        >
          {mayAnswer && (
            <Answer
              target={`${pauseOf(run)} ${id}`}
              draft={drafts[at] ?? {}}
              isSending={send.isPending || send.isSuccess}
              onChange={(changed) => change(at, changed)}
            />
          )}
        </Question>
      ))}
      {mayAnswer && drafts.length > 1 && (
        <p className="note" role="status">
          {drafts.length - left} of {drafts.length} answered. Nothing goes on until all are.
        </p>
      )}
      {!mayAnswer && !run.parent_run_id && <p className="note">You do not have permission to answer this.</p>}
    </>
  );
}
