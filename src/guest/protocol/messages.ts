import { z } from "zod";
import type { CaptureLimits } from "../../checkpoint/format/areas.js";
import type { Limits, ObjectId } from "../../checkpoint/format/object.js";
import type { ErrorCode } from "../../core/errors.js";
import type { GitIdentity } from "../../core/git-identity.js";
import { requestedCallSchema, turnEventSchema } from "../../core/turn.js";
import type { HarnessKind } from "../../harness/definitions.js";
import { turnResultSchema } from "../../harness/turn.js";
import { evictionSchema } from "./home.js";

/**
 * The private protocol between host and guest. A call is a channel of the mux, named for its route: the host sends
 * JSON (or checkpoint bytes), and the guest answers in lines of JSON (or checkpoint bytes) and ends with an outcome.
 * The guest trusts the host and imports only the types. The host parses all that the guest says.
 */

export type GuestRoute =
  | "hello"
  | "remotes"
  | "trust"
  | "ping"
  | "turn"
  | "interrupt"
  | "hold"
  | "exec"
  | "trim"
  | "capture"
  | "restore"
  | "unpack"
  | "services"
  | "awake"
  | "activity"
  | "notice"
  | "attach";

/** Begins each run's use of a computer, new or warm. */
export interface HelloCall {
  /** Lets the guest load the harness while the workspace is being restored. */
  harness?: HarnessKind;
  gitIdentity?: GitIdentity | undefined;
  /** What HOME is kept within, after a turn and by `trim`. */
  homeLimits?: Limits;
}

export const helloReplySchema = z.object({ gatewayPort: z.int().min(1).max(65535) });
export type HelloReply = z.infer<typeof helloReplySchema>;

/** The one call that goes the other way, on a channel named `ask`: a line of this, answered with JSON. */
export const askSchema = z.discriminatedUnion("type", [
  z.object({ type: z.enum(["decide", "callTool"]), call: requestedCallSchema }),
  z.object({ type: z.literal("steers"), after: z.int().min(0), closing: z.boolean() }),
]);
export type GuestQuestion = z.infer<typeof askSchema>;

/** A turn ends with a trim of HOME, which saves it that call. */
export const trimReplySchema = z.object({ eviction: evictionSchema.optional() });
export type TrimReply = z.infer<typeof trimReplySchema>;

/** Those of the turn's steers that its transcript holds. */
const steerIds = z.array(z.string().max(64)).max(1000).default([]);

const turnEndSchema = trimReplySchema.extend({
  type: z.literal("end"),
  result: turnResultSchema,
  steerIds,
  /** What the computer holds in memory now, by its own account. */
  memoryBytes: z.int().min(0),
});
export type TurnEnd = z.infer<typeof turnEndSchema>;

export const turnReplySchema = z.discriminatedUnion("type", [...turnEventSchema.options, turnEndSchema]);

/** Stops every process where it is, until the next capture has read the files. */
export interface HoldCall {
  /**
   * `request`: the main conversation has just asked the model. `last`: the turn is over, and the processes are ended.
   * `other`: calls may be under way.
   */
  moment: "request" | "other" | "last";
}

export const holdReplySchema = z.object({
  conversation: turnResultSchema.pick({ nativeId: true, harnessVersion: true }),
  /** How many events the turn has sent. */
  eventCount: z.int().min(0),
  answer: z.string(),
  steerIds,
  running: z.array(z.string().max(400)).max(100),
});
export type HoldReply = z.infer<typeof holdReplySchema>;

export interface ExecCall {
  argv: string[];
  cwd?: string;
  env?: Record<string, string>;
  /** Base64, as are the outputs. */
  stdin: string;
  timeoutMs?: number;
  maxOutputBytes: number;
  /** Standard output is sent as it comes, in pieces ahead of the reply, and is not limited. */
  streams?: boolean;
  /** So is standard error. */
  streamsErrors?: boolean;
}

export const execReplySchema = z.object({
  exitCode: z.int(),
  stdout: z.string(),
  stderr: z.string(),
  timedOut: z.boolean(),
  truncated: z.boolean(),
});
export type ExecReply = z.infer<typeof execReplySchema>;
export const streamedExecSchema = z.union([
  z.object({ piece: z.string(), isError: z.boolean().optional() }),
  execReplySchema,
]);

export interface CaptureCall {
  /** Self-contained and valid input for `restore`. Otherwise only what is new since the base, which then moves. */
  full: boolean;
  limits: CaptureLimits;
  /** The root of what the host has, or null for nothing. If it did not keep the last capture, the base goes back. */
  baseRoot?: ObjectId | null;
  /** Gives the base's workspace and HOME without looking at them. Not with `full`. */
  keepsFiles?: boolean;
  /** Gives of the workspace only `.git` and what git tracks, and leaves the base where it is. Not with `full`. */
  onlyTracked?: boolean;
}

/** What can go wrong in a computer. From a guest, any other code is a lie about the host. */
const GUEST_CODES = [
  "invalid_settings",
  "invalid_request",
  "dependency_missing",
  "internal_error",
  "computer_busy",
  "out_of_memory",
  "workspace_full",
  "harness_failed",
  "native_state_missing",
  "policy_unsupported",
  "limit_reached",
  "stopped_by_hook",
  "output_invalid",
  "credentials_missing",
  "model_unauthorized",
  "model_rate_limited",
  "model_quota_exhausted",
  "model_unavailable",
  "model_unreachable",
  "model_rejected",
  "checkpoint_corrupt",
  "checkpoint_too_large",
  "service_not_found",
  "service_unavailable",
  "terminal_not_found",
] as const satisfies ErrorCode[];

export const outcomeSchema = z.object({
  failure: z.object({ code: z.enum(GUEST_CODES), message: z.string() }).optional(),
});
