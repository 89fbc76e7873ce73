import { z } from "zod";

/** What an agent of any kind reports during a turn. */

export type JsonSchema = Record<string, unknown>;

export interface ToolSpec {
  name: string;
  description: string;
  inputSchema: JsonSchema;
  /** It runs any command in the computer, so whatever keeps a model from the shell has to keep it from this. */
  runsCommands?: boolean;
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

const todoSchema = z.object({
  text: z.string().max(2000),
  status: z.enum(["pending", "in_progress", "completed"]),
});

/**
 * An item of an agent's to-do list.
 *
 * @example
 * const left = run.todos?.filter(({ status }) => status !== "completed");
 */
export type Todo = z.infer<typeof todoSchema>;

/** On what a subagent does: the call that started it. */
const parentCallId = toolCallId.optional();

export const turnEventSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: z.string() }),
  // Takes back the end of the text so far, counted as `String.length` does: the model is being asked again.
  z.object({ type: z.literal("textRetracted"), length: count }),
  z.object({ type: z.literal("reasoning"), text: z.string(), parentCallId }),
  z.object({ type: z.literal("subagentText"), text: z.string(), parentCallId: toolCallId }),
  z.object({ type: z.literal("todos"), todos: z.array(todoSchema).max(200), parentCallId }),
  z.object({ type: z.literal("compaction"), stage: z.enum(["started", "completed"]), parentCallId }),
  // The conversation now holds this message of the user's.
  z.object({ type: z.literal("steerRead"), steerId: z.string().max(64) }),
  z.object({ type: z.literal("toolStarted"), ...requestedCallSchema.shape, parentCallId }),
  z.object({ type: z.literal("toolOutput"), id: toolCallId, output: z.string() }),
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
