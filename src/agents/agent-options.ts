import { z } from "zod";
import type { RunChoices } from "../core/choices.js";
import { idSchema } from "../core/ids.js";
import { isObject } from "../core/json.js";
import { functionSchema } from "../core/parse.js";
import { MAX_ANSWER_CHARACTERS } from "../core/questions.js";
import { secondsSchema } from "../core/queue-settings.js";
import type { Approval, RunEvent } from "../core/run.js";
import { DEFAULT_MAX_TOOL_OUTPUT_BYTES } from "../core/tool-output.js";
import type { ApprovalRule } from "../turn/approval-rule.js";
import type { OutputSchema } from "../turn/output-check.js";
import { runChoicesShape } from "./choices.js";
import type { Attachment } from "./inputs/attachments.js";
import { type WorkspaceOption, workspaceOptionSchema } from "./inputs/workspace-option.js";
import { PostgresDb } from "./postgres-db.js";

/**
 * What agents, teams and workflows all take.
 *
 * @example
 * const common: ComponentOptions = { db, storeEvents: true, attachments: { maxCount: 4 } };
 */
export interface ComponentOptions<Output = unknown> {
  /** Sessions belong to this id, so keep it stable. Default: made from `name`. */
  id?: string;
  name?: string;
  description?: string;
  /** Where sessions and runs are kept. Needed with a sandbox; on the host the default is the embedded cluster. */
  db?: PostgresDb;
  /** Asks every turn for an answer of this shape. A run whose answer does not fit fails with `output_invalid`. */
  outputSchema?: OutputSchema<Output>;
  /** Puts the run's events on `run.events`. They then outlive the queue's retention. */
  storeEvents?: boolean;
  /** The types left out of `run.events`. Default: `RunContent`, which takes `RunContentRetracted` with it, the other pieces of text, and `UsageUpdated`. */
  eventsToSkip?: RunEvent["type"][];
  /** A longer tool output is cut and marked in events and on the run; the model is not affected. Default 256 KiB. */
  maxToolOutputBytes?: number;
  /** The longest message that a run accepts. Default 1 MiB. */
  maxMessageBytes?: number;
  /** What one run may bring. Defaults: 16 files, and 20 MiB in all. */
  attachments?: { maxCount?: number; maxBytes?: number };
}

/**
 * @example
 * const options: ExternalAgentOptions = { id: "shouter", db, retries: 2, exponentialBackoff: true };
 */
export interface ExternalAgentOptions<Output = unknown> extends ComponentOptions<Output> {
  /** Host only. Further attempts after a failure that another try could mend. Default: as `queue.maxAttempts` says. */
  retries?: number;
  /** Host only. Seconds before a retry. Default 1. */
  delayBetweenRetries?: number;
  /** Host only. Doubles that delay with each retry. */
  exponentialBackoff?: boolean;
  /** Fails a turn whose conversation is gone, rather than start a new one. Always on in a sandbox. */
  requireNativeResume?: boolean;
  /** Fails a turn whose events or conversation id cannot be stored, rather than warn. Always on in a sandbox. */
  strictPersistence?: boolean;
}

/**
 * @example
 * const options: RunOptions = { sessionId: "s1", userId: "ann", idempotencyKey: "ticket-7" };
 */
export interface RunOptions<Output = unknown> extends RunChoices {
  /** The session to continue, or to begin. Default: a new one. */
  sessionId?: string | undefined;
  /** Throws `session_not_found` rather than begin a session, as when another caller has just deleted this one. */
  requireSession?: boolean | undefined;
  /** A session belongs to the user that began it, or to none. */
  userId?: string | undefined;
  /** Pictures for the model to look at. The bytes decide what it is shown, so these are treated as `files` are. */
  images?: readonly Attachment[] | undefined;
  /** Stored with the run, and put where the agent can read them. */
  files?: readonly Attachment[] | undefined;
  /** Sandbox only. What a new session starts from. A session that has begun takes only the same again, and ignores it. */
  workspace?: WorkspaceOption | undefined;
  /** Any JSON of yours. It is stored on the run, and given to the functions that choose a key. */
  metadata?: Record<string, unknown>;
  /** Replaces the agent's own for this run. */
  outputSchema?: OutputSchema<Output>;
  /** A second call with this key, by the same user, gives the first one's run. Up to 512 characters. */
  idempotencyKey?: string | undefined;
  /** Cancels the run, which then ends as `CANCELLED`. Before the run is stored, the call throws its reason instead. */
  signal?: AbortSignal;
}

/**
 * @example
 * for await (const event of coder.resume(run.runId, { lastEventIndex: 41 })) console.log(event.index); // from 42
 */
export interface ResumeOptions {
  /** The index of the last event that the caller has. Default: none. */
  lastEventIndex?: number | undefined;
  /** Stops following the run. It does not cancel it. */
  signal?: AbortSignal;
}

const outputSchema = z.custom<OutputSchema>(
  (value) => isObject(value) || typeof value === "function",
  "must be a zod schema or a JSON Schema",
);

const EVENT_TYPES = [
  "RunStarted",
  "RunContent",
  "RunContentRetracted",
  "ReasoningContentDelta",
  "SubagentContent",
  "TodosUpdated",
  "CompactionStarted",
  "CompactionCompleted",
  "UsageUpdated",
  "RunSteered",
  "ToolCallStarted",
  "ToolCallOutput",
  "ToolCallCompleted",
  "ExecOutput",
  "EgressRefused",
  "PushRefused",
  "WorkspaceProgress",
  "RunRetried",
  "RunResumed",
  "ModelRetrying",
  "RunPaused",
  "RunContinued",
  "StepStarted",
  "StepPaused",
  "StepCompleted",
  "StepError",
  "ChildEvent",
  "RunCompleted",
  "RunError",
  "RunCancelled",
] as const satisfies RunEvent["type"][];

/** @internal */
export const componentOptionsSchema = z.object({
  id: idSchema.optional(),
  name: z.string().min(1).optional(),
  description: z.string().optional(),
  db: z.instanceof(PostgresDb, { error: "must be a PostgresDb" }).optional(),
  outputSchema: outputSchema.optional(),
  storeEvents: z.boolean().default(false),
  eventsToSkip: z
    .array(z.enum(EVENT_TYPES))
    .default(["RunContent", "ReasoningContentDelta", "SubagentContent", "ToolCallOutput", "UsageUpdated"]),
  maxToolOutputBytes: z
    .int()
    .min(256)
    .max(8 * 2 ** 20)
    .default(DEFAULT_MAX_TOOL_OUTPUT_BYTES),
  maxMessageBytes: z
    .int()
    .positive()
    .default(2 ** 20),
  attachments: z
    .strictObject({
      maxCount: z.int().min(0).max(200).default(16),
      maxBytes: z
        .int()
        .min(0)
        .max(200 * 2 ** 20)
        .default(20 * 2 ** 20),
    })
    .prefault({}),
});

/** @internal Loose, so that a subclass can pass on its own options untouched. */
export const agentOptionsSchema = componentOptionsSchema.extend({
  retries: z.int().min(0).max(100).optional(),
  delayBetweenRetries: secondsSchema.default(1),
  exponentialBackoff: z.boolean().default(false),
  requireNativeResume: z.boolean().default(false),
  strictPersistence: z.boolean().default(false),
});

/** @internal */
export type AgentSettings = z.output<typeof agentOptionsSchema>;

const noAudioOrVideo = z
  .undefined("audio and video cannot be attached, since the agent could not take them in")
  .optional();

const answerSchema = z.string().max(MAX_ANSWER_CHARACTERS);

/** @internal */
export const approvalsSchema = z.array(
  z
    .strictObject({
      callId: z.string(),
      approved: z.boolean().optional(),
      answers: z
        .record(z.string(), z.union([answerSchema.transform((one) => [one]), z.array(answerSchema).max(100)]))
        .optional(),
      note: z.string().max(10_000).optional(),
    })
    .refine(({ approved, answers }) => approved !== undefined || answers, {
      path: ["approved"],
      error: "must be true or false, unless there are answers",
    })
    .transform(({ approved = true, ...rest }): Approval => ({ ...rest, approved })),
);

/** @internal */
export const approvalRuleSchema = z
  .union(
    [z.boolean(), z.array(z.string().min(1)), functionSchema<Extract<ApprovalRule, CallableFunction>>()],
    "must be true, a list of tool names or a function",
  )
  .default(false);

const RESERVED_METADATA = ["sandbox", "conversation", "timings", "warnings", "forkedFrom", "preparedEnvironment"];

/** @internal */
export const runOptionsSchema = z.strictObject({
  ...runChoicesShape,
  sessionId: idSchema.optional(),
  requireSession: z.boolean().optional(),
  userId: idSchema.optional(),
  idempotencyKey: z.string().min(1).max(512).optional(),
  images: z.array(z.unknown()).optional(),
  files: z.array(z.unknown()).optional(),
  audio: noAudioOrVideo,
  videos: noAudioOrVideo,
  workspace: workspaceOptionSchema.optional(),
  metadata: z
    .record(z.string(), z.json().optional())
    .refine(
      (metadata) => !RESERVED_METADATA.some((key) => key in metadata),
      `must not use the keys that turnhold writes (${RESERVED_METADATA.join(", ")})`,
    )
    .optional(),
  outputSchema: outputSchema.optional(),
  signal: z.instanceof(AbortSignal).optional(),
});
