import { z } from "zod";
import type { RunEvent } from "../run.js";
import { epochSchema, epochSeconds, errorCodeSchema, objectSchema } from "./fields.js";
import {
  approvalSchema,
  contentSchema,
  contentTypeSchema,
  metricsSchema,
  requirementsSchema,
  runFilesShape,
  runStatusSchema,
  stageSchema,
  toolSchema,
  wireApproval,
  wireMetadata,
  wireMetrics,
  wireRequirements,
  wireRunFiles,
  wireTool,
} from "./run-parts.js";

// No frame may have a top-level `data` key: agent-ui would take it for the whole event.

const everyEvent = {
  event_index: z.int().describe("Counts from 0, without gaps"),
  run_id: z.string(),
  session_id: z.string(),
  agent_id: z.string(),
  agent_name: z.string(),
  nested_depth: z.int(),
  created_at: epochSchema,
};

function eventSchema<Name extends string, Shape extends z.ZodRawShape>(name: Name, shape: Shape) {
  return z.object({ event: z.literal(name), ...everyEvent, ...shape }).meta({ id: name });
}

export const wireEventSchema = z
  .discriminatedUnion("event", [
    eventSchema("RunStarted", { model: z.string(), model_provider: z.string() }),
    eventSchema("RunContent", {
      content: z.string().describe("The next piece of the answer"),
      content_type: contentTypeSchema,
      workflow_agent: z.boolean(),
    }),
    eventSchema("ToolCallStarted", { tool: toolSchema }),
    eventSchema("ToolCallCompleted", { tool: toolSchema }),
    eventSchema("CustomEvent", {
      name: z
        .enum(["RunRetried", "EgressRefused"])
        .describe("RunRetried: the output since the start, or the last RunContinued, is void. Others may be added"),
      reason: z.string(),
      attempt: z.int().optional().describe("RunRetried"),
      error_type: errorCodeSchema.optional().describe("RunRetried"),
      host: z.string().optional().describe("EgressRefused"),
      port: z.int().optional().describe("EgressRefused"),
    }),
    eventSchema("RunPaused", { content: z.string(), tools: z.array(toolSchema), requirements: requirementsSchema }),
    eventSchema("RunContinued", { approvals: z.array(approvalSchema) }),
    eventSchema("RunCompleted", {
      content: contentSchema,
      content_type: contentTypeSchema,
      metrics: metricsSchema,
      metadata: objectSchema,
      ...runFilesShape,
    }),
    eventSchema("RunError", { content: z.string(), error_type: errorCodeSchema, metrics: metricsSchema }),
    eventSchema("RunCancelled", {
      reason: z.string(),
      content: z.string().describe("The text so far"),
      cancellation_stage: stageSchema,
      metrics: metricsSchema,
    }),
  ])
  .meta({ id: "RunEvent" });

function metaSchema<Name extends string, Shape extends z.ZodRawShape>(name: Name, shape: Shape) {
  return z.object({ event: z.literal(name), run_id: z.string(), message: z.string(), ...shape }).meta({ id: name });
}

const live = { status: z.literal("running"), current_event_count: z.int() };

/** About the stream, not the run. They have no index and are not stored. */
const metaFrameSchema = z.discriminatedUnion("event", [
  metaSchema("catch_up", { ...live, missed_events: z.int() }),
  metaSchema("subscribed", live),
  metaSchema("replay", {
    status: runStatusSchema,
    total_events: z.int().describe("How many events follow"),
    total_buffered: z.int(),
    last_event_index_requested: z.int(),
  }),
  metaSchema("stream_expired", { status: runStatusSchema }),
  z.object({ event: z.literal("error"), error: z.string(), error_type: errorCodeSchema }).meta({ id: "error_frame" }),
]);

export const frameSchema = z.union([wireEventSchema, metaFrameSchema]).meta({ id: "Frame" });

export type WireEvent = z.infer<typeof wireEventSchema>;
export type WireFrame = z.infer<typeof frameSchema>;

export interface EventAuthor {
  name: string;
  model?: string;
  modelProvider?: string;
}

export function wireEvent(event: RunEvent, author: EventAuthor): WireEvent {
  const base = {
    event_index: event.index,
    run_id: event.runId,
    session_id: event.sessionId,
    agent_id: event.agentId,
    agent_name: author.name,
    nested_depth: 0,
    created_at: epochSeconds(event.createdAt),
  };
  switch (event.type) {
    case "RunStarted":
      return { event: event.type, ...base, model: author.model ?? "", model_provider: author.modelProvider ?? "" };
    case "RunContent":
      return { event: event.type, ...base, content: event.content, content_type: "str", workflow_agent: false };
    case "ToolCallStarted":
    case "ToolCallCompleted":
      return { event: event.type, ...base, tool: wireTool(event.tool, event.createdAt) };
    case "RunRetried": {
      // AgentOS has no such event, and its Python client logs an exception for any name that it does not know.
      const { code, message } = event.error;
      return {
        event: "CustomEvent",
        ...base,
        name: event.type,
        attempt: event.attempt,
        reason: message,
        error_type: code,
      };
    }
    case "EgressRefused": {
      const { type: name, host, port, reason } = event;
      return { event: "CustomEvent", ...base, name, host, port, reason };
    }
    case "RunPaused": {
      const requirements = wireRequirements(event.tools, event.createdAt);
      const tools = requirements.map(({ tool_execution }) => tool_execution);
      return { event: event.type, ...base, content: event.content, tools, requirements };
    }
    case "RunContinued":
      return { event: event.type, ...base, approvals: event.approvals.map(wireApproval) };
    case "RunCompleted":
      return {
        event: event.type,
        ...base,
        content: event.output === undefined ? event.content : event.output,
        content_type: event.output === undefined ? "str" : "dict",
        metrics: wireMetrics(event.usage),
        metadata: wireMetadata(event.metadata),
        ...wireRunFiles(event),
      };
    case "RunError": {
      const { code, message } = event.error;
      return { event: event.type, ...base, content: message, error_type: code, metrics: wireMetrics(event.usage) };
    }
    case "RunCancelled":
      return {
        event: event.type,
        ...base,
        reason: `Run ${event.runId} was cancelled`,
        content: event.content,
        cancellation_stage: event.stage,
        metrics: wireMetrics(event.usage),
      };
  }
}
