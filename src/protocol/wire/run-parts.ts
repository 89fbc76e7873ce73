import { z } from "zod";
import type { RunMetadata, ToolCall } from "../run.js";
import type { Usage } from "../turn.js";
import { epochSchema, epochSeconds, objectSchema } from "./fields.js";

/** What run objects and events have in common. */

export const runStatusSchema = z.enum(["PENDING", "RUNNING", "PAUSED", "COMPLETED", "CANCELLED", "ERROR"]);
export const stageSchema = z.enum(["PENDING", "EXECUTING", "PAUSED"]);
export const contentSchema = z.unknown().describe("Text, or JSON when the run has an output schema");
export const contentTypeSchema = z.enum(["str", "dict"]);

export function snakeKeys(object: object): Record<string, unknown> {
  const snake = (key: string): string => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [snake(key), value]));
}

/** The caller's own keys stay as they were given. */
export function wireMetadata({ sandbox, conversation, ...rest }: RunMetadata): Record<string, unknown> {
  return { ...rest, sandbox: sandbox && snakeKeys(sandbox), conversation: conversation && snakeKeys(conversation) };
}

export const metricsSchema = z
  .object({
    input_tokens: z.int(),
    output_tokens: z.int(),
    total_tokens: z.int(),
    cache_read_tokens: z.int(),
    cache_write_tokens: z.int(),
    duration: z.number().optional().describe("Seconds"),
  })
  .meta({ id: "Metrics" });

export function wireMetrics(usage: Usage): z.infer<typeof metricsSchema> {
  return {
    input_tokens: usage.inputTokens,
    output_tokens: usage.outputTokens,
    total_tokens: usage.inputTokens + usage.outputTokens,
    cache_read_tokens: usage.cacheReadTokens,
    cache_write_tokens: usage.cacheWriteTokens,
  };
}

export const toolSchema = z
  .looseObject({
    tool_call_id: z.string(),
    tool_name: z.string(),
    tool_args: objectSchema,
    tool_call_error: z.boolean().nullable(),
    result: z.string().nullable(),
    created_at: epochSchema,
  })
  .meta({ id: "Tool", description: "AgentOS's other tool fields are sent too, unset" });

/** A tool is the one object whose unset fields AgentOS sends. */
const UNSET_TOOL_FIELDS = Object.fromEntries(
  `metrics child_run_id requires_confirmation confirmed confirmation_note requires_user_input user_input_schema
   user_feedback_schema answered external_execution_required external_execution_silent approval_type approval_id`
    .split(/\s+/)
    .map((field) => [field, null]),
);

export function wireTool({ id, name, args, result, isError }: ToolCall, at: Date): z.infer<typeof toolSchema> {
  return {
    tool_call_id: id,
    tool_name: name,
    tool_args: args,
    tool_call_error: isError ?? null,
    result: result ?? null,
    created_at: epochSeconds(at),
    stop_after_tool_call: false,
    ...UNSET_TOOL_FIELDS,
  };
}
