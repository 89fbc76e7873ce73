import { useMutation } from "@tanstack/react-query";
import { ShieldQuestion } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { Approval, RunSummary, Runs, ToolCall } from "../../../src/client/index.js";
import { refresh } from "../api/sessions.js";
import { Button } from "../ui/buttons.js";
import { Arguments } from "./tool-call.js";

interface QuestionProps {
  tool: ToolCall;
  /** Who asks, in a team or a workflow. */
  member: string | undefined;
  /** What a workflow's approval step asks. */
  question: string | undefined;
  answer: Approval | undefined;
  disabled: boolean;
  onAnswer(answer: Approval): void;
}

function Question({ tool, member, question, answer, disabled, onAnswer }: QuestionProps): ReactNode {
  const [note, setNote] = useState("");
  const choice = (confirmed: boolean): object => ({
    disabled,
    "aria-pressed": answer && answer.confirmed === confirmed,
    onClick: () => onAnswer({ tool_call_id: tool.tool_call_id, confirmed, confirmation_note: note || undefined }),
  });
  return (
    <section className="approval" aria-label={`Approve ${tool.tool_name}?`}>
      <h3>
        <ShieldQuestion aria-hidden /> {tool.tool_name} needs your approval
        {member && <span className="tag">{member}</span>}
      </h3>
      {question === undefined ? <Arguments tool={tool} /> : <p>{question}</p>}
      <footer>
        <input
          aria-label="Note"
          placeholder="Add a note (optional)"
          maxLength={10_000}
          value={note}
          onChange={({ target }) => setNote(target.value)}
        />
        <Button {...choice(false)}>{answer?.confirmed === false ? "Denied" : "Deny"}</Button>
        <Button kind="primary" {...choice(true)}>
          {answer?.confirmed ? "Approved" : "Approve"}
        </Button>
      </footer>
    </section>
  );
}

/** The server takes the answers together, so they are sent once each call has one. */
export function Approvals({ runs, run }: { runs: Runs; run: RunSummary }): ReactNode {
  const { requirements = [] } = run;
  const [answers, setAnswers] = useState<Record<string, Approval>>({});
  const send = useMutation({
    mutationFn: (all: Approval[]) => runs.continue(run, all),
    onSettled: (_done, error) => {
      if (error) setAnswers({});
      return refresh(run.session_id);
    },
  });
  function onAnswer(answer: Approval): void {
    const all = { ...answers, [answer.tool_call_id]: answer };
    setAnswers(all);
    if (Object.keys(all).length === requirements.length) send.mutate(Object.values(all));
  }
  return requirements.map(({ tool_execution: tool, member_agent_id: member }) => (
    <Question
      key={tool.tool_call_id}
      tool={tool}
      member={member}
      question={run.step_requirements?.find(({ step_id }) => step_id === tool.tool_call_id)?.confirmation_message}
      answer={answers[tool.tool_call_id]}
      disabled={send.isPending}
      onAnswer={onAnswer}
    />
  ));
}
