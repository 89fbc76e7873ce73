import type { Approval, Question, Run, RunSummary, Steer, ToolCall } from "../../../src/client/index.js";
import type { RunStatus } from "../ui/status.js";

/**
 * `parent` is the key of the group or the call that holds it, or the run's own id. `index` is that of its first event.
 * `runId` is on what that run can make void by going back.
 */
export type Spot = { key: string; parent: string; index: number; runId?: string };

/** How long a text was after each event that added to it, the latest first. */
export type Growth = { index: number; length: number; before: Growth | undefined };

export type Asked = Pick<Question, "id" | "text">;

/** How a step or a member ended, where "completed" would mislead. */
export type Verdict = "denied" | "skipped" | "exhausted" | "interrupted" | "plan_denied";

/** A step, a member's run, or a step with the run of its component. */
export interface Group extends Spot {
  kind: "group";
  title: string;
  label: string;
  status: RunStatus;
  verdict?: Verdict | undefined;
  child?: Pick<Run, "run_id" | "session_id"> | undefined;
}

/**
 * A part of a turn, whether it was made from the run's events or from the stored run. A text's `answer` is what its run
 * came to, which need not be what it streamed.
 */
export type Block =
  | Group
  | (Spot &
      (
        | { kind: "text"; text: string; answer?: string }
        /** `text` is its output so far, while it runs. */
        | { kind: "tool"; tool: ToolCall; text?: string; growth?: Growth | undefined }
        /** An aside is what a subagent says. */
        | { kind: "reasoning" | "aside"; text: string; growth: Growth | undefined }
        | { kind: "compaction"; doneAt: number | undefined }
        | { kind: "steer"; steer: Steer }
        | { kind: "plan"; callId: string; text: string; answer?: Approval | undefined }
        /** Why a plan whose text is no longer kept was sent back. */
        | { kind: "revision"; note: string }
        /** In place of the call with which the agent asked. */
        | { kind: "asked"; callId: string; questions: Asked[]; answer?: Approval | undefined }
        | { kind: "note"; text: string }
        /** Why nothing moves. It lasts until its run's next event. */
        | { kind: "delay"; text: string }
        /** How far a fetch, a restore or the wait for an environment has come. It lasts as a delay does. */
        | { kind: "progress"; text: string; fraction: number | undefined }
        /** What an approval step asked, and what a person said to it. */
        | { kind: "question"; text: string }
        | { kind: "answer"; confirmed: boolean; note: string | undefined }
        /** A member's or a step's. */
        | { kind: "failure"; code: Run["error_type"]; text: string }
      ));

export type ShownCall = Pick<ToolCall, "tool_name" | "tool_args" | "result" | "tool_call_error"> &
  Partial<Pick<ToolCall, "confirmed" | "confirmation_note">>;

export type StoredRun = Run | RunSummary;

/** The runs of its members or steps. The wire's schema cannot name a type within itself. */
export const childrenOf = (run: StoredRun): Run[] => (run.member_responses ?? run.step_executor_runs ?? []) as Run[];

/** The run and all that work for it, at any depth. */
export const familyOf = (run: StoredRun): StoredRun[] => [run, ...childrenOf(run).flatMap(familyOf)];

/** In a list, an answer that is an array, a number or a boolean has only its text as `content`. */
export const answerOf = (run: StoredRun): unknown => ("output" in run ? run.output : run.content);

export const componentNameOf = (owner: Pick<Run, "agent_name" | "team_name" | "workflow_name">): string =>
  owner.agent_name ?? owner.team_name ?? owner.workflow_name ?? "";

export const toolKey = (runId: string, { tool_call_id }: Pick<ToolCall, "tool_call_id">): string =>
  `${runId} ${tool_call_id}`;

export function textOf(content: unknown): string {
  if (typeof content === "string" || content === undefined || content === null) return content ?? "";
  return `\`\`\`json\n${JSON.stringify(content, null, 2)}\n\`\`\``;
}

export function put(blocks: Block[], block: Block): void {
  const at = blocks.findLastIndex(({ key }) => key === block.key);
  if (at < 0) blocks.push(block);
  else blocks[at] = { ...block, index: blocks[at]?.index ?? block.index };
}

/** Takes `length` off the end of one run's text, which its calls may have split into several blocks. */
export function retract(blocks: Block[], parent: string, length: number): void {
  for (let at = blocks.length - 1, owed = length; at >= 0 && owed > 0; at--) {
    const block = blocks[at];
    if (block?.kind !== "text" || block.parent !== parent) continue;
    if (block.text.length > owed) blocks[at] = { ...block, text: block.text.slice(0, -owed) };
    else blocks.splice(at, 1);
    owed -= block.text.length;
  }
}

/** What a subagent does goes under the call that started it. */
export function holderOfCall(blocks: Block[], runId: string, tool_call_id: string | undefined): string | undefined {
  const key = tool_call_id === undefined ? undefined : toolKey(runId, { tool_call_id });
  return key && blocks.findLast((block) => block.key === key)?.key;
}

export function findGroup(blocks: Block[], key: string): Group | undefined {
  const block = blocks.findLast((each) => each.key === key);
  return block?.kind === "group" ? block : undefined;
}

export function changeGroup(blocks: Block[], key: string, change: Partial<Group>): void {
  const group = findGroup(blocks, key);
  if (group) put(blocks, { ...group, ...change });
}

function isWithin(blocks: Block[], { parent }: Spot, key: string): boolean {
  if (parent === key) return true;
  const holder = findGroup(blocks, parent);
  return holder !== undefined && isWithin(blocks, holder, key);
}

/** Steps that run beside the group may have spoken since. */
function lastAnswerIn(blocks: Block[], key: string): string | undefined {
  const last = blocks.findLast((block) => block.kind === "text" && isWithin(blocks, block, key));
  return last?.kind === "text" ? last.answer : undefined;
}

/** Adds an answer, unless it is there already. An agent need not stream its answer. */
export function say(blocks: Block[], here: Spot, content: unknown): void {
  // Neither takes back an answer that was streamed before it.
  const open = blocks.findLast(
    ({ parent, kind }) => parent === here.parent && kind !== "reasoning" && kind !== "compaction",
  );
  const answer = textOf(content);
  if (open?.kind === "text") {
    // A structured answer is shown as JSON.
    put(blocks, { ...open, text: typeof content === "string" ? open.text : answer, answer });
    return;
  }
  // A workflow's answer is its last step's.
  const isSaid = open?.kind === "group" && lastAnswerIn(blocks, here.parent) === answer;
  if (answer && !isSaid) blocks.push({ kind: "text", ...here, text: answer, answer });
}
