import { z } from "zod";
import type { HarnessSettings } from "./settings.js";

/** What goes into a harness for one turn and what comes out, the same on the host and in a guest. */

export type JsonSchema = Record<string, unknown>;

/** How a harness reaches its model. Behind the relay, the secret is a placeholder and the URL is the guest's own. */
export interface ModelAccess {
  /** Absent only on the host, where the harness then uses the operator's environment or login. */
  secret?: { type: "apiKey" | "oauthToken"; value: string };
  /** As the provider's own SDK takes it: Anthropic's without `/v1`, OpenAI's with it. */
  baseUrl?: string;
}

export interface TurnRequest {
  settings: HarnessSettings;
  access: ModelAccess;
  prompt: string;
  /** The conversation to continue. Absent on a session's first turn. */
  nativeId?: string;
  outputSchema?: JsonSchema;
  /** Whether the harness may offer tools that run at the model's provider, such as web search. */
  providerTools: boolean;
  /** The absolute paths of the files that came with the prompt. Their bytes decide which the model is shown. */
  attachments?: string[];
  /** Offered to the model, and run by {@link TurnHost.callTool}. */
  hostTools?: ToolSpec[];
  /** Whether {@link TurnHost.decide} is asked before each tool call. */
  approvals?: boolean;
  /** Goes on with the turn that ended at this call. The prompt is not sent again. */
  deferred?: RequestedCall;
  /** The run streamed text before it paused, so the next message is set apart from that. */
  followsText?: boolean;
  /** In a computer with no network of its own: the hosts that it reaches through the proxy, which may be none. */
  allowedHosts?: readonly string[];
  /** No hook, MCP server or other program that a file of the workspace or of HOME names may run. Approvals imply it. */
  withoutFilePrograms?: boolean;
  /** How long the turn may still take. It stops waiting for background commands in time to commit. */
  timeLeftMs?: number;
}

export interface ToolSpec {
  name: string;
  description: string;
  inputSchema: JsonSchema;
}

const count = z.int().min(0);

const usageSchema = z.object({
  /** All tokens sent to the model, cached ones included. */
  inputTokens: count,
  /** All tokens the model produced, reasoning included. */
  outputTokens: count,
  cacheReadTokens: count,
  cacheWriteTokens: count,
});

/**
 * The tokens of one run, never a running total.
 *
 * @example
 * const tokens = run.usage.inputTokens + run.usage.outputTokens;
 */
export type Usage = z.infer<typeof usageSchema>;

const toolCallId = z.string().min(1).max(256);

/** A call that the model has asked for. Its id and name are those of its `toolStarted` event. */
export const requestedCallSchema = z.object({
  id: toolCallId,
  name: z.string().max(256),
  args: z.record(z.string(), z.unknown()),
});

export type RequestedCall = z.infer<typeof requestedCallSchema>;

export interface ToolOutcome {
  result: string;
  isError: boolean;
}

/** `defer` ends the turn before the call, so that another process can take it up. Only Claude is ever told to. */
export type Verdict = { type: "allow" } | { type: "deny"; reason: string } | { type: "defer" };

/** What a harness can ask of the process that runs the turn. Either answer may take hours; a rejection fails the turn. */
export interface TurnHost {
  decide(call: RequestedCall): Promise<Verdict>;
  callTool(call: RequestedCall): Promise<ToolOutcome>;
}

export const turnEventSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: z.string() }),
  // Takes back the end of the text so far, counted as `String.length` does: the model is being asked again.
  z.object({ type: z.literal("textRetracted"), length: count }),
  z.object({ type: z.literal("toolStarted"), ...requestedCallSchema.shape }),
  z.object({ type: z.literal("toolCompleted"), id: toolCallId, result: z.string(), isError: z.boolean() }),
  // Goes to the run's `metadata.warnings`.
  z.object({ type: z.literal("warning"), message: z.string().max(1000) }),
  // Reported as it is spent, so that a failed or cancelled turn has its count too. A turn's usage is the sum.
  z.object({ type: z.literal("usage"), usage: usageSchema }),
]);

/**
 * What an agent reports while its turn runs.
 *
 * @example
 * await turn.emit({ type: "toolStarted", id: "1", name: "search", args: { query: "turnhold" } });
 */
export type TurnEvent = z.infer<typeof turnEventSchema>;

/** Resolves when the receiver is ready for more. */
export type EmitTurnEvent = (event: TurnEvent) => Promise<void>;

export const turnResultSchema = z.object({
  /** The final answer. */
  content: z.string(),
  /** The structured answer, not yet validated. Absent when none was asked for, or none was given. */
  output: z.unknown().optional(),
  /** Becomes part of a file name, so it is kept plain. */
  nativeId: z.string().regex(/^[\w-]{8,128}$/),
  harnessVersion: z.string().max(64),
  model: z.string().max(256).optional(),
  /** The turn is not over: it stopped before this call, as it was told to. */
  deferred: requestedCallSchema.optional(),
});

export type TurnResult = z.infer<typeof turnResultSchema>;
