import type { Run, RunSummary, ToolCall } from "../../../src/client/index.js";
import type { RunStatus } from "../ui/status.js";

/** `parent` is the key of the group that holds it, or the run's own id. `index` is that of its first event. */
export type Spot = { key: string; parent: string; index: number };

/** How a step or a member ended, where "completed" would mislead. */
export type Verdict = "denied" | "skipped" | "exhausted" | "interrupted";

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
        | { kind: "tool"; tool: ToolCall }
        | { kind: "note"; text: string }
        /** Why nothing moves. It lasts until its run's next event. */
        | { kind: "delay"; text: string }
        /** What an approval step asked, and what a person said to it. */
        | { kind: "question"; text: string }
        | { kind: "answer"; confirmed: boolean; note: string | undefined }
        /** A member's or a step's. */
        | { kind: "failure"; code: Run["error_type"]; text: string }
      ));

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
  const [open, answer] = [blocks.findLast(({ parent }) => parent === here.parent), textOf(content)];
  if (open?.kind === "text") {
    // A structured answer is shown as JSON.
    put(blocks, { ...open, text: typeof content === "string" ? open.text : answer, answer });
    return;
  }
  // A workflow's answer is its last step's.
  const isSaid = open?.kind === "group" && lastAnswerIn(blocks, here.parent) === answer;
  if (answer && !isSaid) blocks.push({ kind: "text", ...here, text: answer, answer });
}
