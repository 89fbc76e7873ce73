import { z } from "zod";
import { ERROR_CODES } from "./errors.js";
import { type TurnRequest, turnEventSchema, turnResultSchema } from "./turn.js";

/**
 * The private protocol between host and guest. A call is a channel of the mux, named for its route: the host sends
 * JSON (or checkpoint bytes), and the guest answers in lines of JSON (or checkpoint bytes) and ends with an outcome.
 * The guest trusts the host and imports only the types. The host parses all that the guest says.
 */

export type GuestRoute = "hello" | "ping" | "turn" | "exec" | "capture" | "restore";

export interface HelloCall {
  /** Lets the guest load the harness while the workspace is being restored. */
  harness?: TurnRequest["settings"]["kind"];
}

export const helloReplySchema = z.object({ gatewayPort: z.int().min(1).max(65535) });
export type HelloReply = z.infer<typeof helloReplySchema>;

export interface TurnCall {
  request: TurnRequest;
  maxToolOutputBytes: number;
}

const turnEndSchema = z.object({
  type: z.literal("end"),
  result: turnResultSchema,
  /** What the computer holds in memory now, by its own account. */
  memoryBytes: z.int().min(0),
});
export type TurnEnd = z.infer<typeof turnEndSchema>;

export const turnReplySchema = z.discriminatedUnion("type", [...turnEventSchema.options, turnEndSchema]);

export interface ExecCall {
  argv: string[];
  cwd?: string;
  env?: Record<string, string>;
  /** Base64, as are the outputs. */
  stdin: string;
  timeoutMs?: number;
  maxOutputBytes: number;
}

export const execReplySchema = z.object({
  exitCode: z.int(),
  stdout: z.string(),
  stderr: z.string(),
  timedOut: z.boolean(),
  truncated: z.boolean(),
});
export type ExecReply = z.infer<typeof execReplySchema>;

export interface CaptureCall {
  full: boolean;
  maxBytes: number;
  maxEntries: number;
}

export const outcomeSchema = z.object({
  failure: z.object({ code: z.enum(ERROR_CODES), message: z.string() }).optional(),
});
export type Outcome = z.infer<typeof outcomeSchema>;
