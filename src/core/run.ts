import type { RunChoices } from "./choices.js";
import type { Failure } from "./errors.js";
import type { CommandResult, OutputName } from "./exec.js";
import type { PushResult, SyncResult, WorkspaceProgress } from "./git.js";
import type { ChangedFile } from "./history.js";
import type { Answers, Question } from "./questions.js";
import type { StepInfo, StepResult, UnfinishedStep } from "./step.js";
import type { Todo, Usage } from "./turn.js";

export const COMPONENT_TYPES = ["agent", "team", "workflow"] as const;

/**
 * The kinds of thing that have runs. An id is unique within its kind.
 *
 * @example
 * const types: ComponentType[] = ["agent", "team", "workflow"];
 */
export type ComponentType = (typeof COMPONENT_TYPES)[number];

/**
 * `COMPLETED`, `CANCELLED` and `ERROR` are final.
 *
 * @example
 * if (run.status === "PAUSED") console.log(run.pendingApprovals);
 */
export type RunStatus = "PENDING" | "RUNNING" | "PAUSED" | "COMPLETED" | "CANCELLED" | "ERROR";

/** What a run was doing when it was cancelled. */
export type CancellationStage = "PENDING" | "EXECUTING" | "PAUSED";

/**
 * A call that a model made, and what came of it.
 *
 * @example
 * const failed = run.tools.filter(({ isError }) => isError);
 */
export interface ToolCall {
  id: string;
  name: string;
  args: Record<string, unknown>;
  /** Absent until the call has ended. */
  result?: string;
  isError?: boolean;
  /** On a subagent's call: the call that started the subagent. */
  parentCallId?: string;
}

/**
 * What waits for an answer: a call, the agent's questions, its plan, or a workflow's approval step.
 *
 * @example
 * for (const { id, name, args } of run.pendingApprovals ?? []) console.log(id, name, args);
 */
export interface PendingApproval extends ToolCall {
  /** The agent asks these. Give `answers`, or `approved: false` to decline. */
  questions?: Question[];
  /** The run has made this plan, in Markdown. An approval carries it out, and a denial's note revises it. */
  plan?: string;
  /** The member or step's component that asks, if it is not the paused run itself. */
  askedBy?: Pick<Run, "runId" | "sessionId" | "componentType" | "componentId">;
  /** The innermost step that waits. If its `kind` is `approval`, the question is `args.message`. */
  step?: StepInfo;
}

/**
 * The answer to one of a paused run's `pendingApprovals`.
 *
 * @example
 * await coder.continue(run.runId, [{ callId, approved: false, note: "Open a pull request instead." }]);
 */
export interface Approval {
  callId: string;
  approved: boolean;
  /** The model is told it, and a host tool that is approved gets it as `approvalNote`. */
  note?: string;
  /** For a call with `questions`. */
  answers?: Answers;
}

/**
 * A message that was sent to a run while it was open.
 *
 * @example
 * const unread = run.steers?.filter(({ afterCalls }) => afterCalls === undefined);
 */
export interface Steer {
  steerId: string;
  message: string;
  /** Their names are unique within the run, so `getAttachment` finds them. */
  attachments?: AttachmentInfo[];
  /** How many of the run's `tools` had begun when the model read it. As `tools` is, it is known once the run is at rest. */
  afterCalls?: number;
}

/**
 * Where a message that was sent with `steer` has gone.
 *
 * @example
 * const { runId, steered } = await coder.steer(run.runId, "Use pnpm");
 */
export interface SteerReceipt {
  /** Should the run end before it has read the message, that becomes a run with this id. */
  steerId: string;
  /** The run that has the message. */
  runId: string;
  sessionId: string;
  /** False if it came too late, and `runId` is a new run at the back of the session. */
  steered: boolean;
}

/** A file that came with a run's message. */
export interface AttachmentInfo {
  /** Made safe, and unique within the run. */
  name: string;
  /** By its bytes where they tell, else as it was declared. */
  mediaType: string;
  sizeBytes: number;
}

/** What a completed run in a sandbox did to its workspace. Paths are relative to /workspace. */
export interface RunFiles {
  /** The list is cut when it is long; the count is not. */
  changedFiles?: ChangedFile[];
  changedFileCount?: number;
  /** The files that it wrote under /workspace/outputs. */
  outputs?: { path: string; mediaType: string; sizeBytes: number }[];
}

export interface SandboxMetadata {
  provider: string;
  /** True on the warm path, false when a new computer was started. */
  resumed: boolean;
  generation: number;
  /** The checkpoint that this run committed. */
  checkpointId: string;
  /** The size of the checkpoint's files, and what its capture added to the store, not counting savepoints. */
  checkpointBytes: number;
  storedBytes: number;
  /** Sockets, FIFOs and devices, which no checkpoint holds. The list is cut when it is long; the count is not. */
  skippedFiles: string[];
  skippedFileCount: number;
}

/**
 * The `metadata` given with the run, and these keys of turnhold's.
 *
 * @example
 * const wasWarm = run.metadata.sandbox?.resumed;
 */
export interface RunMetadata {
  [key: string]: unknown;
  /** On a completed run that had a computer as it ended, which a rewind and a keep do not. */
  sandbox?: SandboxMetadata;
  /** On a completed run: the harness's own conversation, and whether a lost one had to be started again. */
  conversation?: { nativeId: string; harnessVersion?: string; restarted?: true };
  /** On the run that started its session from a prepared environment. `refreshed`: it was at another commit. */
  preparedEnvironment?: { environmentId: string; refreshed: boolean };
  /** On a run that a fork copied from its parent. */
  forkedFrom?: { sessionId: string; runId: string };
  /** Milliseconds spent in each step of the last attempt. */
  timings?: Record<string, number>;
  /**
   * What went wrong in a run that went on regardless: processes that were ended with the turn, writes that failed
   * while `strictPersistence` was off, and loops that ran out of rounds.
   */
  warnings?: string[];
}

/**
 * What a failed or cancelled turn had done. The session's file methods read it by the run's id.
 *
 * @example
 * if (run.draft?.canContinue) await coder.retry(run.runId);
 */
export interface Draft {
  checkpointId: string;
  savedAt: Date;
  /** Seven days after the run ended. It goes sooner if the session gets five newer drafts. */
  expiresAt: Date;
  /**
   * False once the session has moved on, by anything but edits and commands that left the draft's paths alone. `keep`
   * and `retry` then refuse it, and `fork` still takes it.
   */
  canContinue: boolean;
  /** If only edits or commands stand in the way: up to 5 of the paths that both they and the draft have changed. */
  conflicts?: string[];
}

/** Why a completed run's work is unfinished. */
export type StopReason = "interrupted" | "plan_denied";

/**
 * One submitted turn, in whatever state it has reached.
 *
 * @example
 * const { status, content, error } = await coder.run("Fix the failing test", { sessionId: "s1" });
 */
export interface Run<Output = unknown> extends RunFiles {
  runId: string;
  /**
   * All that changes a session is a run, so that it takes its place among the turns. `prepare` builds an environment,
   * in a session that no list shows.
   */
  kind: "turn" | "upload" | "rewind" | "keep" | "push" | "sync" | "prepare" | "edit" | "exec" | "service";
  sessionId: string;
  /** Its place among its session's runs, from 1. Where a session can have edits, numbers may be skipped. */
  sessionSeq: number;
  componentType: ComponentType;
  componentId: string;
  /** On the run of a member or a step: the run that it works for, its component's name then, and the step. */
  parentRunId?: string;
  componentName?: string;
  step?: StepInfo;
  /** The runs of a team's members or a workflow's steps, the oldest first. */
  children?: Run[];
  /** On a workflow's run: the steps that have finished, in the order in which they did. */
  steps?: StepResult[];
  /** On a workflow's run that is paused, failed or cancelled: the steps that were under way, the first begun first. */
  unfinishedSteps?: UnfinishedStep[];
  userId?: string;
  status: RunStatus;
  /** On a `PENDING` run: the run at the head of its session, which has to end first. */
  waitingOn?: string;
  /** On a `PENDING` run: the outage of a sandbox's engine or a checkpoint store that it waits out. */
  waitingFor?: Failure;
  /** The failed or cancelled run that this one goes on from, after a `retry` or an operator's requeue. */
  requeuedFrom?: string;
  /** The run that its unread `steers` became when it ended. */
  followedBy?: string;
  /** The run that its message was sent to as a steer, and that did not read it. */
  steeredFrom?: string;
  /** The user's message. Kept whatever becomes of the run. */
  input: string;
  attachments?: AttachmentInfo[];
  /** What it does otherwise than its agent. */
  choices?: RunChoices;
  /** The messages that it was sent while it was open, in their order. */
  steers?: Steer[];
  /** The latest plan of a run with `mode: "plan"`. `approved` is absent until it has an answer. */
  plan?: { text: string; approved?: boolean; note?: string };
  /** The agent's to-do list, as it last stood. */
  todos?: Todo[];
  /** On a run of that kind. */
  push?: PushResult;
  sync?: SyncResult;
  exec?: CommandResult;
  /** The final answer, or the text streamed before a failure or a cancel. */
  content: string;
  /** The validated answer of a completed run that had an `outputSchema`. */
  output?: Output;
  tools: ToolCall[];
  /** On a `PAUSED` run: the calls that wait for an answer. */
  pendingApprovals?: PendingApproval[];
  /** The answers that its calls have been given. */
  approvals?: Approval[];
  /** The session has since been rewound to before this run. */
  rewound?: true;
  /** Summed over the run's attempts and, once it is final, its children. */
  usage: Usage;
  model?: string;
  /** Why the status is `ERROR`. */
  error?: Failure;
  cancellationStage?: CancellationStage;
  /** On a completed run that committed unfinished work: an interrupted turn, a kept draft, or a plan denied with no note. */
  stopReason?: StopReason;
  /** On a failed or cancelled turn in a sandbox, for as long as its work is kept. */
  draft?: Draft;
  /** How many times the turn was started. A handover to another replica does not count. */
  attempts: number;
  metadata: RunMetadata;
  /** Only for an agent with `storeEvents`. */
  events?: RunEvent<Output>[];
  createdAt: Date;
  startedAt?: Date;
  finishedAt?: Date;
}

/** An event of a member's or a step's run. It is wrapped, so that it is never taken for the run's own. */
export interface ChildEvent {
  type: "ChildEvent";
  /** Never itself a `ChildEvent`: those of a child's children come with a greater `depth`. */
  event: RunEvent;
  /** The name of the component whose event it is. */
  name: string;
  /** 1 for the run's own children. */
  depth: number;
  parentRunId: string;
  /** The innermost step that it belongs to, and that step's workflow. */
  step?: StepInfo & { workflowId: string; workflowRunId: string };
}

export type EventBody<Output = unknown> =
  | { type: "RunStarted" }
  /** A piece of the answer, as it is written. */
  | { type: "RunContent"; content: string }
  /**
   * The model's reply broke off, and it is asked again. `text` is the end of the run's `RunContent` so far, and is
   * void. `length` is its length in UTF-16 units.
   */
  | { type: "RunContentRetracted"; length: number; text: string }
  /** A piece of the model's reasoning, or of its summary, as far as the provider shows it. */
  | { type: "ReasoningContentDelta"; content: string; parentCallId?: string }
  /** A piece of what a subagent says. It is no part of the run's answer. */
  | { type: "SubagentContent"; content: string; parentCallId: string }
  /** The whole to-do list, whenever it changes. */
  | { type: "TodosUpdated"; todos: Todo[]; parentCallId?: string }
  /** The conversation is being replaced by a summary. */
  | { type: "CompactionStarted"; parentCallId?: string }
  | { type: "CompactionCompleted"; parentCallId?: string }
  /** The run's own tokens so far. Only a run that calls tools has these. */
  | { type: "UsageUpdated"; usage: Usage }
  /** The model reads a message here. After a `RunResumed` or `RunRetried` that voids this, it comes again. */
  | { type: "RunSteered"; steer: Steer }
  | { type: "ToolCallStarted"; tool: ToolCall; parentCallId?: string }
  /** More of a running command's output. `ToolCallCompleted` has the whole. */
  | { type: "ToolCallOutput"; callId: string; output: string; parentCallId?: string }
  /** `approval` is the answer that a person gave, if the call had to wait for one. */
  | {
      type: "ToolCallCompleted";
      tool: ToolCall & { result: string; isError: boolean };
      approval?: Approval;
      parentCallId?: string;
    }
  /** More of what the command of an `exec` run has written. */
  | { type: "ExecOutput"; stream: OutputName; output: string }
  /** Something in the computer asked the proxy for a host that it may not reach. */
  | { type: "EgressRefused"; host: string; port: number; reason: string }
  /** A `git push` in the computer was refused by turnhold. `ref` is absent if the push did not get as far as naming one. */
  | { type: "PushRefused"; url: string; ref?: string; reason: string }
  /** At most once a second, while a fetch, a restore or the wait for an environment takes long. */
  | ({ type: "WorkspaceProgress" } & WorkspaceProgress)
  /** The attempt that gave the events so far was abandoned. The turn starts again, or from its last `RunContinued`. */
  | { type: "RunRetried"; attempt: number; error: Failure }
  /**
   * The turn goes on from a savepoint, in a new computer. The text and the tool calls in the events from index
   * `voidFrom` up to this one no longer hold. `voidToolCalls` has the ids of the calls that began there, and a
   * `RunContentRetracted` has just taken back the text. `error` is absent after a handover, which loses nothing.
   */
  | { type: "RunResumed"; attempt: number; voidFrom: number; voidToolCalls: string[]; error?: Failure }
  /** The model's API failed, and is asked again after `delaySeconds`. `retry` counts from 1 in each outage. */
  | { type: "ModelRetrying"; retry: number; delaySeconds: number; error: Failure }
  /** The run waits for an answer. It holds its session, but no worker. */
  | { type: "RunPaused"; content: string; tools: PendingApproval[] }
  | { type: "RunContinued"; approvals: Approval[] }
  | { type: "StepStarted"; step: StepInfo }
  | { type: "StepPaused"; step: StepInfo; message: string }
  | { type: "StepCompleted"; step: StepResult }
  | { type: "StepError"; step: StepInfo; error: Failure }
  | ChildEvent
  | ({
      type: "RunCompleted";
      content: string;
      output?: Output;
      usage: Usage;
      metadata: RunMetadata;
      steps?: StepResult[];
      stopReason?: StopReason;
      push?: PushResult;
      sync?: SyncResult;
      exec?: CommandResult;
    } & RunFiles)
  | { type: "RunError"; error: Failure; usage: Usage }
  | { type: "RunCancelled"; stage: CancellationStage; content: string; usage: Usage };

/**
 * One stored step of a run. Indexes count from 0 without gaps, and the last event is `RunCompleted`, `RunError` or
 * `RunCancelled`. Later releases may add types, so let unknown ones pass.
 *
 * @example
 * let text = "";
 * for await (const event of coder.stream("Add a README")) {
 *   if (event.type === "RunContent") text += event.content;
 *   if (event.type === "RunContentRetracted") text = text.slice(0, -event.length);
 * }
 */
export type RunEvent<Output = unknown> = EventBody<Output> & {
  runId: string;
  sessionId: string;
  componentType: ComponentType;
  componentId: string;
  index: number;
  createdAt: Date;
};

/**
 * Whose turn it is. Given to the functions that choose a key or a URL.
 *
 * @example
 * const apiKey = ({ userId }: RunContext) => keys.get(userId);
 */
export interface RunContext {
  runId: string;
  sessionId: string;
  /** For a team's leader, the team's id. */
  agentId: string;
  userId?: string;
  /** The `metadata` given with the run. */
  metadata: Record<string, unknown>;
  /** The `model` that the run chose, if it did. */
  model?: string;
  /** Aborts when the turn is cancelled, times out or loses its lease. */
  signal: AbortSignal;
}

export function isFinal(status: RunStatus): boolean {
  return status === "COMPLETED" || status === "CANCELLED" || status === "ERROR";
}

/** Final or paused: nothing more will happen by itself. */
export function isAtRest(status: RunStatus): boolean {
  return isFinal(status) || status === "PAUSED";
}

/** For `eventsToSkip`. A retraction means nothing without the text that it takes back. */
export function isNoneOf(skipped: readonly string[]): (event: Pick<EventBody, "type">) => boolean {
  return ({ type }) => !skipped.includes(type) && !(type === "RunContentRetracted" && skipped.includes("RunContent"));
}

export function isTerminal({ type }: EventBody): boolean {
  return type === "RunCompleted" || type === "RunError" || type === "RunCancelled";
}
