import type { RunEvent, Todo, ToolCall } from "../../../src/client/index.js";
import type { RunStatus } from "../ui/status.js";
import {
  type Block,
  changeGroup,
  componentNameOf,
  findGroup,
  holderOfCall,
  put,
  retract,
  type Spot,
  say,
  textOf,
  toolKey,
} from "./block.js";
import { addDetail, withoutDetail } from "./detail.js";
import { causeOf } from "./failure.js";
import { addAnswers, addPause } from "./pause-blocks.js";
import { askInStep, beginStep, failStep, finishStep, stepKey } from "./step-blocks.js";

/** A to-do list as one event left it. `parent` is the key that its agent's blocks go under. */
export type TodoState = Required<Omit<Spot, "key">> & { todos: Todo[] };

/** What a run's events come to. */
export interface Transcript {
  blocks: Block[];
  /** Of the last event. */
  index: number;
  /** By run, the index of the event that an abandoned attempt goes back to. */
  continuedAt: Record<string, number>;
  /** By the run of a member or a step, the key of its group. */
  homes: Record<string, string>;
  /** By the run of a member or a step, the index here of each event of its own stream. */
  indexes: Record<string, number[]>;
  /** The oldest first, since a run may go back to an earlier one. */
  todos: TodoState[];
  /** By run, its own tokens so far. */
  tokens: Record<string, number>;
  /** The end of what the command of an `exec` run has written. */
  printed?: string;
  /** No event can follow. */
  complete: boolean;
}

const MAX_PRINTED = 40_000;

export const EMPTY: Transcript = {
  blocks: [],
  index: -1,
  continuedAt: {},
  homes: {},
  indexes: {},
  todos: [],
  tokens: {},
  complete: false,
};

/** The key that a run's blocks go under. A step's run is shown as its step, and a member's as a group of its own. */
function homeOf(transcript: Transcript, event: RunEvent): string {
  const { run_id: runId, parent_run_id: parentId, event_index: index } = event;
  const { blocks, homes } = transcript;
  if (parentId === undefined || homes[runId]) return homes[runId] ?? runId;
  const name = componentNameOf({ agent_name: undefined, ...event });
  const isStep = event.step_id !== undefined && event.workflow_run_id === parentId;
  const step = isStep ? findGroup(blocks, stepKey(parentId, event.step_id ?? "")) : undefined;
  const member = { key: runId, parent: homes[parentId] ?? parentId, index, title: name, label: "member" };
  const group = step ? { ...step, label: name } : member;
  const child = { run_id: runId, session_id: event.child_session_id ?? event.session_id };
  put(blocks, { ...group, kind: "group", status: "RUNNING", child });
  transcript.homes = { ...homes, [runId]: group.key };
  return group.key;
}

function applyStep({ blocks }: Transcript, event: RunEvent & { step_id: string }, { parent, index }: Spot): void {
  const { run_id: runId, step_id: id } = event;
  const steps = { blocks, runId, home: parent, index };
  const begun = /^(\w+?)(Execution)?Started$/.exec(event.event)?.[1];
  if (begun) {
    beginStep(steps, { ...event, step_type: begun === "LoopIteration" ? "Steps" : begun });
  } else if (event.event === "StepPaused") {
    changeGroup(blocks, stepKey(runId, id), { status: "PAUSED" });
    askInStep(steps, id, event.confirmation_message);
  } else if (event.event === "StepError") {
    failStep(steps, id);
  } else if ("step_response" in event) {
    finishStep(steps, event.step_response);
  }
}

type Notice = Extract<RunEvent, { event: "CustomEvent" }>;

const causeIn = ({ error_type: code, reason: message = "" }: Notice): string => causeOf({ code, message });

function dropDetail(transcript: Transcript, runId: string, from: number): void {
  transcript.blocks = withoutDetail(transcript.blocks, runId, from);
  transcript.todos = transcript.todos.filter((state) => state.runId !== runId || state.index < from);
}

/** The text since the savepoint has been taken back already. A handover loses nothing, so nobody is told of it. */
function resume(transcript: Transcript, event: Notice, here: Spot): void {
  const { run_id: runId, parent_run_id: parentId, void_from: own } = event;
  const from = own === undefined || parentId === undefined ? own : transcript.indexes[runId]?.[own];
  if (from !== undefined) dropDetail(transcript, runId, from);
  const dropped = new Set(event.void_tool_calls?.map((tool_call_id) => toolKey(runId, { tool_call_id })));
  transcript.blocks = transcript.blocks.filter(({ key }) => !dropped.has(key));
  if (!event.error_type) return;
  transcript.blocks.push({
    kind: "note",
    ...here,
    text: `${causeIn(event)} The turn went on from its last saved step.`,
  });
}

/** What members and steps have done stands, since it is not done again. A step that failed is tried again. */
function retry(transcript: Transcript, event: Notice, here: Spot): void {
  const { run_id: runId } = event;
  const since = transcript.continuedAt[runId];
  const isVoid = (block: Block): boolean =>
    (block.parent === here.parent || block.runId === runId) && block.index > (since ?? -1) && block.kind !== "group";
  const isRetried = (block: Block): block is Block & { kind: "group" } =>
    block.kind === "group" && block.status === "ERROR" && block.key.startsWith(stepKey(runId, ""));
  dropDetail(transcript, runId, (since ?? -1) + 1);
  transcript.blocks = transcript.blocks
    .filter((block) => !isVoid(block))
    .map((block) => (isRetried(block) ? { ...block, status: "RUNNING" } : block));
  const goesOn = since !== undefined || event.agent_id === undefined;
  const text = `${causeIn(event)} The turn ${goesOn ? "went on" : "began again"} by itself.`;
  transcript.blocks.push({ kind: "note", ...here, text });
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

/** A call stays where it began. One that asked questions is shown as those. */
function putCall(blocks: Block[], tool: ToolCall, here: Required<Spot>): void {
  const key = toolKey(here.runId, tool);
  const begun = blocks.findLast((block) => block.key === key);
  if (begun?.kind !== "asked") put(blocks, { kind: "tool", ...here, key, parent: begun?.parent ?? here.parent, tool });
}

function apply(transcript: Transcript, event: RunEvent): void {
  const parent = homeOf(transcript, event);
  const { blocks } = transcript;
  const { run_id: runId, event_index: index, step_id } = event;
  const delay = `${runId} delay`;
  const delayAt = blocks.findLastIndex(({ key }) => key === delay);
  if (delayAt >= 0) blocks.splice(delayAt, 1);
  const here = { key: String(index), parent, index };
  const since = transcript.continuedAt[runId] ?? -1;
  const status = statusAfter(event);
  if (status) changeGroup(blocks, parent, { status });
  if (event.parent_run_id !== undefined) {
    transcript.indexes[runId] ??= [];
    transcript.indexes[runId].push(index);
  }
  const caller = "parent_call_id" in event ? event.parent_call_id : undefined;
  const inner = { ...here, runId, parent: holderOfCall(blocks, runId, caller) ?? parent };
  if (addDetail(blocks, event, { ...inner, since })) return;

  if (event.event === "RunContent" || event.event === "TeamRunContent") {
    const open = blocks.findLast((block) => block.parent === parent);
    const goesOn = open?.kind === "text" && open.index > since;
    put(blocks, goesOn ? { ...open, text: open.text + event.content } : { kind: "text", ...here, text: event.content });
  } else if ("tool" in event) {
    putCall(blocks, event.tool, inner);
  } else if ("requirements" in event) {
    addPause(blocks, event, here);
  } else if ("approvals" in event) {
    transcript.continuedAt = { ...transcript.continuedAt, [runId]: index };
    addAnswers(blocks, runId, parent, event.approvals);
  } else if (event.event === "CustomEvent" && event.name === "TodosUpdated") {
    // A subagent's list must not pass for its parent's.
    const holder = caller === undefined ? parent : toolKey(runId, { tool_call_id: caller });
    transcript.todos = [...transcript.todos, { runId, parent: holder, index, todos: event.todos }];
  } else if (event.event === "CustomEvent" && event.name === "UsageUpdated") {
    transcript.tokens = { ...transcript.tokens, [runId]: event.metrics.total_tokens };
  } else if (event.event === "CustomEvent" && event.name === "ExecOutput") {
    transcript.printed = ((transcript.printed ?? "") + event.output).slice(-MAX_PRINTED);
  } else if (event.event === "CustomEvent" && event.name === "EgressRefused") {
    const text = `The sandbox was not let out to ${event.host}:${event.port}. ${event.reason}`;
    put(blocks, { kind: "note", ...here, key: text, text });
  } else if (event.event === "CustomEvent" && event.name === "PushRefused") {
    const text = `A push to ${event.ref?.replace(/^refs\/heads\//, "") ?? event.url} was refused. ${event.reason}`;
    put(blocks, { kind: "note", ...here, key: text, text });
  } else if (event.event === "CustomEvent" && event.name === "WorkspaceProgress") {
    blocks.push({ kind: "progress", ...here, key: delay, text: event.message, fraction: event.fraction });
  } else if (event.event === "CustomEvent" && event.name === "RunContentRetracted") {
    retract(blocks, parent, event.length ?? 0);
  } else if (event.event === "CustomEvent" && event.name === "RunRetried") {
    retry(transcript, event, here);
  } else if (event.event === "CustomEvent" && event.name === "RunResumed") {
    resume(transcript, event, here);
  } else if (event.event === "CustomEvent" && event.name === "ModelRetrying") {
    const text = `${causeIn(event)} Waiting for it, and trying again (retry ${event.retry})…`;
    blocks.push({ kind: "delay", ...here, key: delay, text });
  } else if ("stop_reason" in event && event.stop_reason) {
    // It came to no answer, and what it had said has been streamed.
    changeGroup(blocks, parent, { verdict: event.stop_reason });
  } else if (status === "COMPLETED" && "content" in event) {
    say(blocks, here, event.content);
  } else if (status === "ERROR" && event.parent_run_id && "metrics" in event && "error_type" in event) {
    blocks.push({ kind: "failure", ...here, code: event.error_type, text: textOf(event.content) });
  } else if (!status && step_id !== undefined && /^(Step|Parallel|Condition|Loop)/.test(event.event)) {
    applyStep(transcript, { ...event, step_id }, here);
  }
}

/** Blocks that the events leave alone stay the same objects, so that they are not drawn again. */
export function advance(before: Transcript, events: RunEvent[]): Transcript {
  const indexes = Object.fromEntries(Object.entries(before.indexes).map(([runId, all]) => [runId, [...all]]));
  const transcript = {
    ...before,
    indexes,
    blocks: [...before.blocks],
    index: events.at(-1)?.event_index ?? before.index,
  };
  for (const event of events) apply(transcript, event);
  return transcript;
}
