import { z } from "zod";
import type { Run } from "../run.js";
import { wireEvent, wireEventSchema } from "./events.js";
import { epochSchema, epochSeconds, errorCodeSchema, isoSchema, objectSchema } from "./fields.js";
import {
  contentSchema,
  contentTypeSchema,
  metricsSchema,
  requirementsSchema,
  runFilesShape,
  runStatusSchema,
  stageSchema,
  toolSchema,
  wireMetadata,
  wireMetrics,
  wireRequirements,
  wireRunFiles,
  wireTool,
} from "./run-parts.js";

export const messageSchema = z
  .object({
    id: z.string(),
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

const shared = {
  run_id: z.string(),
  agent_id: z.string(),
  status: runStatusSchema,
  content: contentSchema.optional().describe("The answer, or the error's message. Absent while PENDING"),
  messages: z.array(messageSchema),
  tools: z.array(toolSchema),
  requirements: requirementsSchema.optional(),
  metrics: metricsSchema,
  kind: z.enum(["turn", "upload", "rewind"]),
  rewound: z.boolean().optional().describe("The session has since been rewound to before this run"),
  attachments: z.array(z.object({ name: z.string(), media_type: z.string(), size_bytes: z.int() })).optional(),
  ...runFilesShape,
};

export const wireRunSchema = z
  .object({
    ...shared,
    agent_name: z.string(),
    session_id: z.string(),
    user_id: z.string().optional(),
    waiting_on: z.string().optional().describe("The run that a PENDING run waits behind"),
    requeued_from: z.string().optional().describe("The run that an operator had this one repeat"),
    content_type: contentTypeSchema,
    error_type: errorCodeSchema.optional(),
    cancellation_stage: stageSchema.optional(),
    created_at: epochSchema,
    input: z.object({ input_content: z.string() }),
    metadata: objectSchema,
    model: z.string().optional(),
    events: z.array(wireEventSchema).optional().describe("Only for an agent with storeEvents"),
    queue_attempt: z.int(),
  })
  .meta({ id: "Run" });

export const runSummarySchema = z
  .object({
    ...shared,
    user_id: z.string().describe("Empty when the run has no user"),
    run_input: z.string(),
    run_response_format: z.enum(["text", "json"]),
    created_at: isoSchema,
  })
  .meta({ id: "RunSummary" });

export const acceptedRunSchema = z
  .object({ run_id: z.string(), session_id: z.string(), status: runStatusSchema })
  .meta({ id: "AcceptedRun" });

export type WireRun = z.infer<typeof wireRunSchema>;
export type WireRunSummary = z.infer<typeof runSummarySchema>;

export function wireMessages(run: Run): WireMessage[] {
  type Said = Pick<WireMessage, "role" | "content" | "tool_calls" | "tool_call_id">;
  const messages: Said[] = [
    { role: "user", content: run.input },
    ...run.tools.flatMap(({ id, name, args, result }): Said[] => [
      {
        role: "assistant",
        tool_calls: [{ id, type: "function", function: { name, arguments: JSON.stringify(args) } }],
      },
      { role: "tool", tool_call_id: id, content: result ?? "" },
    ]),
  ];
  if (run.status === "COMPLETED") messages.push({ role: "assistant", content: run.content });
  const common = { created_at: epochSeconds(run.createdAt), from_history: false, stop_after_tool_call: false };
  return messages.map((message, index) => ({ id: `${run.runId}-${index}`, ...message, ...common }));
}

/** A client answers by sending these back, so a call that waits is among them even if no event has begun it. */
function wireTools({ tools, pendingApprovals = [], approvals = [], createdAt }: Run): WireRun["tools"] {
  const settled = tools.filter(({ id }) => !pendingApprovals.some((call) => call.id === id));
  return [
    ...settled.map((tool) =>
      wireTool(
        tool,
        createdAt,
        approvals.findLast(({ callId }) => callId === tool.id),
      ),
    ),
    ...pendingApprovals.map((call) => wireTool(call, createdAt, "pending")),
  ];
}

function sharedFields(run: Run): Pick<WireRun, keyof typeof shared> {
  const { startedAt, finishedAt } = run;
  const duration = startedAt && finishedAt && (finishedAt.getTime() - startedAt.getTime()) / 1000;
  const text = run.status === "PENDING" ? undefined : run.content;
  return {
    run_id: run.runId,
    agent_id: run.agentId,
    status: run.status,
    content: run.error?.message ?? (run.output === undefined ? text : run.output),
    messages: wireMessages(run),
    tools: wireTools(run),
    requirements: run.pendingApprovals && wireRequirements(run.pendingApprovals, run.createdAt),
    metrics: { ...wireMetrics(run.usage), duration },
    kind: run.kind,
    rewound: run.rewound,
    attachments: run.attachments?.map(({ name, mediaType, sizeBytes }) => ({
      name,
      media_type: mediaType,
      size_bytes: sizeBytes,
    })),
    ...wireRunFiles(run),
  };
}

export function wireRun(run: Run, agentName: string): WireRun {
  return {
    ...sharedFields(run),
    agent_name: agentName,
    session_id: run.sessionId,
    user_id: run.userId,
    waiting_on: run.waitingOn,
    requeued_from: run.requeuedFrom,
    content_type: run.output === undefined ? "str" : "dict",
    error_type: run.error?.code,
    cancellation_stage: run.cancellationStage,
    created_at: epochSeconds(run.createdAt),
    input: { input_content: run.input },
    metadata: wireMetadata(run.metadata),
    model: run.model,
    events: run.events?.map((event) => wireEvent(event, { name: agentName, model: run.model })),
    queue_attempt: run.attempts,
  };
}

export function wireRunSummary(run: Run): WireRunSummary {
  return {
    ...sharedFields(run),
    user_id: run.userId ?? "",
    run_input: run.input,
    run_response_format: run.output === undefined ? "text" : "json",
    created_at: run.createdAt.toISOString(),
  };
}

export function wireAcceptedRun({ runId, sessionId, status }: Run): z.infer<typeof acceptedRunSchema> {
  return { run_id: runId, session_id: sessionId, status };
}
