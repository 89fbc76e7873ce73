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
}

const count = z.int().min(0);

export const usageSchema = z.object({
  /** All tokens sent to the model, cached ones included. */
  inputTokens: count,
  /** All tokens the model produced, reasoning included. */
  outputTokens: count,
  cacheReadTokens: count,
  cacheWriteTokens: count,
});

/** The tokens of one run, never a running total. */
export type Usage = z.infer<typeof usageSchema>;

const toolCallId = z.string().min(1).max(256);

export const turnEventSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: z.string() }),
  z.object({
    type: z.literal("toolStarted"),
    id: toolCallId,
    name: z.string().max(256),
    args: z.record(z.string(), z.unknown()),
  }),
  z.object({ type: z.literal("toolCompleted"), id: toolCallId, result: z.string(), isError: z.boolean() }),
  // Reported as it is spent, so that a failed or cancelled turn has its count too. A turn's usage is the sum.
  z.object({ type: z.literal("usage"), usage: usageSchema }),
]);

/** What an agent reports while its turn runs. */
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
});

export type TurnResult = z.infer<typeof turnResultSchema>;
