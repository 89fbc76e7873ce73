import type { PostgresDb } from "../agents/postgres-db.js";
import { TurnholdError } from "../core/errors.js";
import type { Answers } from "../core/questions.js";
import type { Approval } from "../core/run.js";
import type { AgentClient, AgentClientFlags } from "./agent-client.js";
import { kindOf, shownCall } from "./approvals.js";
import { withAgentClient } from "./choose-agent.js";
import type { AgentFlags } from "./default-agents.js";
import { keyboard } from "./keyboard.js";
import { findFirstRun } from "./local-agent.js";
import { oneTurn } from "./one-turn.js";
import { questionsOf, readAnswer, showQuestion } from "./questions.js";
import type { WireCall } from "./show-activity.js";
import { count, note, print } from "./terminal.js";

interface AnswerFlags {
  approve?: boolean | string | undefined;
  deny?: boolean | string | undefined;
  answer?: string[] | undefined;
}

export interface ContinueFlags extends AgentClientFlags, AnswerFlags {
  session: string;
  json?: boolean;
}

const refusal = (message: string): TurnholdError => new TurnholdError("invalid_request", message);

/** Takes the call's answers off the front of `typed`. */
function answersFrom(call: WireCall, typed: string[]): Answers {
  const answers = questionsOf(call).map((question) => {
    const read = readAnswer(question, typed.shift() ?? "");
    if ("given" in read) return [question.id, read.given];
    showQuestion(question);
    throw refusal(read.fault);
  });
  return Object.fromEntries(answers);
}

/** Only `--answer` answers a question, and only `--approve` approves. `--deny` refuses whatever is left. */
export function approvalsFrom(calls: WireCall[], { approve, deny, answer = [] }: AnswerFlags): Approval[] {
  const questions = calls.flatMap(questionsOf);
  const declines = deny !== undefined && answer.length === 0;
  if (!declines && answer.length !== questions.length) {
    if (questions.length === 0) throw refusal("The run asks no question. Give --approve, or --deny.");
    for (const question of questions) showQuestion(question);
    throw refusal(`The run asks ${count(questions.length, "question")}. Give one --answer for each, or --deny.`);
  }
  const typed = [...answer];
  const said = [approve, deny].find((given) => typeof given === "string") || undefined;
  return calls.map((call) => {
    const callId = call.tool_call_id;
    if (kindOf(call) === "questions" && !declines) return { callId, approved: true, answers: answersFrom(call, typed) };
    if (approve === undefined && deny === undefined)
      throw refusal("The run also waits for an approval. Add --approve, or --deny.");
    return { callId, approved: approve !== undefined, note: said };
  });
}

function noteAnswer(call: WireCall, { approved, note: said, answers }: Approval): void {
  const kind = kindOf(call);
  if (kind === "call") note(`${approved ? "Approving" : "Denying"} the call of ${shownCall(call)}`);
  else if (kind === "plan") note(`${approved ? "Approving" : said ? "Asking to revise" : "Rejecting"} the plan.`);
  else if (!answers) note("Declining to answer.");
  else for (const { id, text } of questionsOf(call)) note(`Answering "${text}" with: ${answers[id]?.join(", ")}`);
}

/** Leaving the flag out must not let the rest of a turn through unasked. */
export const approvalsByDefault = ({ requireApproval = ["*"] }: AgentFlags): AgentFlags => ({ requireApproval });

/** Answers a session's paused run. Resolves with the exit code. */
export function continueCommand({ approve, deny, answer, json, ...flags }: ContinueFlags): Promise<number> {
  const { session } = flags;
  const canAsk = !json && keyboard.interactive;
  const hasAnswer = (approve ?? deny ?? answer) !== undefined;
  if (!hasAnswer && !canAsk) throw refusal("Give an answer: --approve, or --deny; or to a question, --answer.");
  const goOn = async (agent: AgentClient): Promise<number> => {
    const paused = await agent.findFirst(session, ["PAUSED"]);
    if (!paused)
      throw new TurnholdError(
        "run_not_found",
        `Session "${session}" has no paused run. See it with: turnhold sessions show ${session}`,
      );
    const calls = (paused.requirements ?? []).map(({ tool_execution: call }) => call);
    if (!hasAnswer) {
      for (const { plan } of calls) if (plan) print(plan);
      return oneTurn(agent, () => ({ outcome: "PAUSED", run: paused, calls }));
    }
    const approvals = approvalsFrom(calls, { approve, deny, answer });
    for (const [index, call] of calls.entries()) noteAnswer(call, approvals[index] as Approval);
    return oneTurn(agent, (stop) => agent.answer(paused, approvals, stop), { json });
  };
  const ifLocal = async (db: PostgresDb): Promise<AgentFlags> => {
    // The harness cannot take up a question unless it has the tool that asked it.
    const hasAsked = (await findFirstRun(db, session, ["PAUSED"]))?.pendingApprovals?.some(
      ({ questions }) => questions,
    );
    return { ...approvalsByDefault(flags), warmSeconds: 0, questions: canAsk || hasAsked };
  };
  return withAgentClient(flags, goOn, ifLocal);
}
