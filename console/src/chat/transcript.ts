import type { RunEvent, RunSummary, ToolCall } from "../../../src/client/index.js";
import type { RunStatus } from "../ui/status.js";

/** `parent` is the key of the group that holds it, or the run's own id. `index` is that of its first event. */
type Spot = { key: string; parent: string; index: number };

export type Block = Spot &
  (
    | { kind: "text"; text: string }
    | { kind: "tool"; tool: ToolCall }
    | { kind: "note"; text: string }
    /** A member's or a step's run, or a step. */
    | { kind: "group"; title: string; label: string; status: RunStatus; sessionId?: string }
  );

/** What a run's events come to. */
export interface Transcript {
  blocks: Block[];
  /** Of the last event. */
  index: number;
  /** By run, the index of the event that an abandoned attempt goes back to. */
  continuedAt: Record<string, number>;
  /** By the run of a member or a step, the key of its group. */
  homes: Record<string, string>;
  /** No event can follow. */
  complete: boolean;
}

export const EMPTY: Transcript = { blocks: [], index: -1, continuedAt: {}, homes: {}, complete: false };

export function textOf(content: unknown): string {
  if (typeof content === "string" || content === undefined || content === null) return content ?? "";
  return `\`\`\`json\n${JSON.stringify(content, null, 2)}\n\`\`\``;
}

/** For a run whose events are not at hand. It lacks the text between the calls. */
export function outlineOf({ run_id: parent, tools, content, status }: RunSummary): Block[] {
  const calls = tools.map((tool): Block => ({ kind: "tool", key: toolKey(parent, tool), parent, index: 0, tool }));
  const text = status === "ERROR" ? "" : textOf(content);
  return text ? [...calls, { kind: "text", key: "answer", parent, index: 0, text }] : calls;
}

const toolKey = (runId: string, { tool_call_id }: ToolCall): string => `${runId} ${tool_call_id}`;

function put(blocks: Block[], block: Block): void {
  const at = blocks.findLastIndex(({ key }) => key === block.key);
  if (at < 0) blocks.push(block);
  else blocks[at] = { ...block, index: blocks[at]?.index ?? block.index };
}

const stepKey = (runId: string | undefined, stepId: string): string => `${runId} step ${stepId}`;

function setStatus(blocks: Block[], key: string, status: RunStatus): void {
  const group = blocks.findLast((block) => block.key === key);
  if (group?.kind === "group") put(blocks, { ...group, status });
}

/** The key that a run's blocks go under. A step's run is shown as its step, and a member's as a group of its own. */
function homeOf(transcript: Transcript, event: RunEvent): string {
  const { run_id: runId, parent_run_id: parentId, session_id: sessionId, step_id: stepId, event_index: index } = event;
  const { blocks, homes } = transcript;
  if (parentId === undefined || homes[runId]) return homes[runId] ?? runId;
  const names: { agent_name?: string; team_name?: string; workflow_name?: string; event: string } = event;
  const name = names.agent_name ?? names.team_name ?? names.workflow_name ?? "";
  const isStep = stepId !== undefined && event.workflow_run_id === parentId;
  const step = isStep ? blocks.findLast(({ key }) => key === stepKey(parentId, stepId)) : undefined;
  const member = { key: runId, parent: homes[parentId] ?? parentId, index, title: name, label: "member" };
  const group = step?.kind === "group" ? { ...step, label: name } : member;
  put(blocks, { ...group, kind: "group", status: "RUNNING", sessionId });
  transcript.homes = { ...homes, [runId]: group.key };
  return group.key;
}

function say(blocks: Block[], here: Spot, content: unknown): void {
  const [open, text] = [blocks.findLast(({ parent }) => parent === here.parent), textOf(content)];
  const last = blocks.findLast(({ kind }) => kind === "text");
  // A structured answer is shown as JSON, an agent need not stream its answer, and a workflow's is its last step's.
  if (open?.kind === "text" && typeof content !== "string") put(blocks, { ...open, text });
  else if (open?.kind === "text" || (open?.kind === "group" && last?.kind === "text" && last.text === text)) return;
  else if (text) blocks.push({ kind: "text", ...here, text });
}

/** Takes `length` off the end of one run's text, which its calls may have split into several blocks. */
function retract(blocks: Block[], parent: string, length: number): void {
  for (let at = blocks.length - 1, owed = length; at >= 0 && owed > 0; at--) {
    const block = blocks[at];
    if (block?.kind !== "text" || block.parent !== parent) continue;
    if (block.text.length > owed) blocks[at] = { ...block, text: block.text.slice(0, -owed) };
    else blocks.splice(at, 1);
    owed -= block.text.length;
  }
}

const STEP_LABELS: Record<string, string> = {
  ParallelExecutionStarted: "in parallel",
  ConditionExecutionStarted: "condition",
  LoopExecutionStarted: "loop",
};

function applyStep({ blocks }: Transcript, event: RunEvent & { step_id: string }, here: Spot): void {
  const { run_id: runId, step_name: name = "", parent_step_id: holder } = event;
  const key = stepKey(runId, event.step_id);
  const inside = { ...here, parent: key };
  if (event.event.endsWith("Started")) {
    const title = event.event === "LoopIterationStarted" ? `Round ${event.iteration}` : name;
    const parent = holder === undefined ? here.parent : stepKey(runId, holder);
    const label = STEP_LABELS[event.event] ?? "";
    if (blocks.some((block) => block.key === key)) setStatus(blocks, key, "RUNNING");
    else blocks.push({ kind: "group", ...here, key, parent, title, label, status: "RUNNING" });
  } else if (event.event === "StepPaused") {
    setStatus(blocks, key, "PAUSED");
  } else if (event.event === "StepError") {
    setStatus(blocks, key, "ERROR");
  } else if ("step_response" in event) {
    const { confirmed, executor_type: executor } = event.step_response;
    setStatus(blocks, key, "COMPLETED");
    if (confirmed !== undefined) blocks.push({ kind: "note", ...inside, text: confirmed ? "Approved" : "Denied" });
    else if (executor === "function") say(blocks, inside, event.content);
  }
}

const STATUS_AFTER: Record<string, RunStatus> = {
  Paused: "PAUSED",
  Continued: "RUNNING",
  Completed: "COMPLETED",
  Error: "ERROR",
  Cancelled: "CANCELLED",
};

/** The status that an event gives its own run, if it gives one. */
export function statusAfter({ event }: RunEvent): RunStatus | undefined {
  if (event === "StepContinued" || /^(Run|TeamRun|Workflow)Started$/.test(event)) return "RUNNING";
  return STATUS_AFTER[/^(?:Run|TeamRun|Workflow)(\w+)$/.exec(event)?.[1] ?? ""];
}

function apply(transcript: Transcript, event: RunEvent): void {
  const parent = homeOf(transcript, event);
  const { blocks } = transcript;
  const { run_id: runId, event_index: index, step_id } = event;
  const here = { key: String(index), parent, index };
  const since = transcript.continuedAt[runId] ?? -1;
  const status = statusAfter(event);
  if (status) setStatus(blocks, parent, status);

  if (event.event === "RunContent" || event.event === "TeamRunContent") {
    const open = blocks.findLast((block) => block.parent === parent);
    const goesOn = open?.kind === "text" && open.index > since;
    put(blocks, goesOn ? { ...open, text: open.text + event.content } : { kind: "text", ...here, text: event.content });
  } else if ("tool" in event) {
    put(blocks, { kind: "tool", ...here, key: toolKey(runId, event.tool), tool: event.tool });
  } else if ("approvals" in event) {
    transcript.continuedAt = { ...transcript.continuedAt, [runId]: index };
  } else if (event.event === "CustomEvent" && event.name === "EgressRefused") {
    const text = `The sandbox was not let out to ${event.host}:${event.port}. ${event.reason}`;
    put(blocks, { kind: "note", ...here, key: text, text });
  } else if (event.event === "CustomEvent" && event.name === "RunContentRetracted") {
    retract(blocks, parent, event.length ?? 0);
  } else if (event.event === "CustomEvent" && event.name === "RunRetried") {
    // What members and steps have done stands, since it is not done again.
    transcript.blocks = blocks.filter((it) => it.parent !== parent || it.index < since || it.kind === "group");
    transcript.blocks.push({
      kind: "note",
      ...here,
      text: `The turn was interrupted, and began again. ${event.reason}`,
    });
  } else if (status === "COMPLETED" && "content" in event) {
    say(blocks, here, event.content);
  } else if (status === "ERROR" && event.parent_run_id && "content" in event) {
    blocks.push({ kind: "note", ...here, text: textOf(event.content) });
  } else if (!status && step_id !== undefined && /^(Step|Parallel|Condition|Loop)/.test(event.event)) {
    applyStep(transcript, { ...event, step_id }, here);
  }
}

/** Blocks that the events leave alone stay the same objects, so that they are not drawn again. */
export function advance(before: Transcript, events: RunEvent[]): Transcript {
  const transcript = { ...before, blocks: [...before.blocks], index: events.at(-1)?.event_index ?? before.index };
  for (const event of events) apply(transcript, event);
  return transcript;
}
