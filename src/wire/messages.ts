import { z } from "zod";
import { isFinal, type Run, type Steer, type ToolCall } from "../core/run.js";
import { epochSchema, epochSeconds } from "./fields.js";

/** A run as AgentOS's list of messages. */

export const messageSchema = z
  .object({
    id: z.string().describe("For a steering message, its steer_id"),
    role: z.enum(["user", "assistant", "tool"]),
    content: z.string().optional(),
    tool_calls: z
      .array(
        z.object({
          id: z.string(),
          type: z.literal("function"),
          function: z.object({ name: z.string(), arguments: z.string() }),
        }),
      )
      .optional(),
    tool_call_id: z.string().optional(),
    created_at: epochSchema,
    from_history: z.boolean(),
    stop_after_tool_call: z.boolean(),
  })
  .meta({ id: "Message" });

export type WireMessage = z.infer<typeof messageSchema>;

type Exchange = Pick<Run, "runId" | "status" | "createdAt" | "input" | "content" | "steers">;
type Said = Pick<WireMessage, "id" | "role" | "content" | "tool_calls" | "tool_call_id">;

/**
 * Puts a run's steering messages among what stands for its calls, where each was read. Those that an open run has yet to
 * read come last. Those that a finished one never read are a later run's to show.
 */
export function withSteers<Item>(
  { status, steers = [] }: Pick<Run, "status" | "steers">,
  calls: Item[][],
  itemOf: (steer: Steer) => Item,
): Item[] {
  const shown = steers.filter(({ afterCalls }) => afterCalls !== undefined || !isFinal(status));
  const after = (count: number): Item[] =>
    shown.filter(({ afterCalls = calls.length }) => Math.min(afterCalls, calls.length) === count).map(itemOf);
  return [...after(0), ...calls.flatMap((items, at) => [...items, ...after(at + 1)])];
}

function messagesOf(run: Exchange, tools: ToolCall[], toolCount: number): WireMessage[] {
  const idAt = (index: number): string => `${run.runId}-${index}`;
  const calls = tools.map(({ id, name, args, result }, at): Said[] => [
    {
      id: idAt(2 * at + 1),
      role: "assistant",
      tool_calls: [{ id, type: "function", function: { name, arguments: JSON.stringify(args) } }],
    },
    { id: idAt(2 * at + 2), role: "tool", tool_call_id: id, content: result ?? "" },
  ]);
  const messages: Said[] = [
    { id: idAt(0), role: "user", content: run.input },
    ...withSteers(run, calls, ({ steerId, message }): Said => ({ id: steerId, role: "user", content: message })),
  ];
  if (run.status === "COMPLETED")
    messages.push({ id: idAt(2 * toolCount + 1), role: "assistant", content: run.content });
  const common = { created_at: epochSeconds(run.createdAt), from_history: false, stop_after_tool_call: false };
  return messages.map((message) => ({ ...message, ...common }));
}

export function wireMessages(run: Exchange & Pick<Run, "tools">): WireMessage[] {
  return messagesOf(run, run.tools, run.tools.length);
}

/** What the user said to a run and its answer, with the ids that they have among the run's own messages. */
export function wireChatHistory(run: Exchange & { toolCount: number }): WireMessage[] {
  return messagesOf(run, [], run.toolCount);
}
