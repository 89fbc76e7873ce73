import { z } from "zod";
import { execResultShape } from "./exec.js";
import { epochSchema, errorCodeSchema, objectSchema } from "./fields.js";
import { gitResultsShape } from "./git.js";
import {
  approvalSchema,
  contentSchema,
  contentTypeSchema,
  metricsSchema,
  ownerShape,
  requirementsSchema,
  runFilesShape,
  runStatusSchema,
  stageSchema,
  stopReasonSchema,
  todosSchema,
  toolSchema,
} from "./run-parts.js";
import { steerSchema } from "./steers.js";
import { pauseShape, stepResultSchema, stepShape } from "./steps.js";
import { workflowMetricsSchema } from "./workflow-metrics.js";

// No frame may have a top-level `data` key: agent-ui would take it for the whole event.

const everyEvent = {
  event_index: z.int().describe("Counts from 0 without gaps, over the stream's run and its children"),
  run_id: z.string(),
  session_id: z.string().describe("The session of the stream's own run, on a member's or a step's event too"),
  child_session_id: z.string().optional().describe("On a member's or a step's event: its own session, with its files"),
  nested_depth: z.int().describe("0 for the stream's own run, 1 for a member's or a step's, and so on"),
  parent_run_id: z.string().optional(),
  workflow_id: z.string().optional(),
  workflow_run_id: z.string().optional(),
  ...z.object(stepShape).partial().shape,
  created_at: epochSchema,
};

function eventSchema<Name extends string, Shape extends z.ZodRawShape>(name: Name, shape: Shape) {
  return z
    .object({ event: z.literal(name), ...everyEvent })
    .extend(shape)
    .meta({ id: name });
}

const bySubagent = { parent_call_id: z.string().optional() };
const started = { model: z.string(), model_provider: z.string() };
const paused = { content: z.string(), tools: z.array(toolSchema), requirements: requirementsSchema };
const continued = { approvals: z.array(approvalSchema) };
const completed = {
  content: contentSchema,
  content_type: contentTypeSchema,
  metrics: metricsSchema,
  metadata: objectSchema,
  stop_reason: stopReasonSchema.optional(),
};
const failed = { content: z.string(), error_type: errorCodeSchema, metrics: metricsSchema };
const cancelled = {
  reason: z.string(),
  content: z.string().describe("The text so far"),
  cancellation_stage: stageSchema,
  metrics: metricsSchema,
};

/** A team's events are an agent's, under another name. */
function turnEvents<Prefix extends string, Owner extends z.ZodRawShape>(prefix: Prefix, owner: Owner) {
  return [
    eventSchema(`${prefix}RunStarted`, { ...owner, ...started }),
    eventSchema(`${prefix}RunContent`, {
      ...owner,
      content: z.string().describe("The next piece of the answer"),
      content_type: contentTypeSchema,
      workflow_agent: z.boolean(),
    }),
    eventSchema(`${prefix}ReasoningContentDelta`, {
      ...owner,
      reasoning_content: z.string().describe("The next piece of the model's reasoning, or of its summary"),
      ...bySubagent,
    }),
    eventSchema(`${prefix}ToolCallStarted`, { ...owner, tool: toolSchema, ...bySubagent }),
    eventSchema(`${prefix}ToolCallCompleted`, { ...owner, tool: toolSchema, ...bySubagent }),
    eventSchema(`${prefix}CompressionStarted`, { ...owner, ...bySubagent }),
    eventSchema(`${prefix}CompressionCompleted`, { ...owner, ...bySubagent }),
    eventSchema(`${prefix}RunPaused`, { ...owner, ...paused }),
    eventSchema(`${prefix}RunContinued`, { ...owner, ...continued }),
    eventSchema(`${prefix}RunCompleted`, {
      ...owner,
      ...completed,
      ...runFilesShape,
      ...gitResultsShape,
      ...execResultShape,
    }),
    eventSchema(`${prefix}RunError`, { ...owner, ...failed }),
    eventSchema(`${prefix}RunCancelled`, { ...owner, ...cancelled }),
  ] as const;
}

const workflow = { workflow_id: z.string(), workflow_name: z.string() };
const step = { ...workflow, ...stepShape };

function stepEvents<Name extends string>(name: Name) {
  return [
    eventSchema(`${name}Started`, step),
    eventSchema(`${name}Completed`, {
      ...step,
      content: contentSchema,
      content_type: contentTypeSchema,
      condition_result: stepResultSchema.shape.condition_result,
      step_response: stepResultSchema,
    }),
  ] as const;
}

/** What went wrong on the way, with a `reason` to show. */
const noticeSchema = eventSchema("CustomEvent", {
  ...ownerShape,
  name: z
    .enum(["RunRetried", "RunResumed", "ModelRetrying", "RunContentRetracted", "EgressRefused", "PushRefused"])
    .describe(
      "RunRetried: the output since the start, or the last RunContinued, is void. RunResumed: the turn goes on from a savepoint. ModelRetrying: the model's API failed, and will be asked again. Others may be added",
    ),
  reason: z.string().describe("Why it happened"),
  attempt: z.int().optional().describe("RunRetried and RunResumed"),
  error_type: errorCodeSchema.optional().describe("RunRetried, ModelRetrying, and RunResumed after a loss"),
  void_from: z
    .int()
    .optional()
    .describe(
      "RunResumed: the index, in this run's own stream, from which text, tool calls and their detail no longer hold",
    ),
  void_tool_calls: z
    .array(z.string())
    .optional()
    .describe("RunResumed: the ids of the calls to drop. A RunContentRetracted has already taken back the text"),
  retry: z.int().optional().describe("ModelRetrying: counts from 1 in each outage"),
  delay_seconds: z.number().optional().describe("ModelRetrying: how long until the model is asked again"),
  text: z.string().optional().describe("RunContentRetracted: the end of this run's content so far, which is void"),
  length: z.int().optional().describe("RunContentRetracted: the length of text, in UTF-16 code units"),
  host: z.string().optional().describe("EgressRefused"),
  port: z.int().optional().describe("EgressRefused"),
  url: z.string().optional().describe("PushRefused: the repository"),
  ref: z.string().optional().describe("PushRefused: the whole ref, if the push got as far as naming one"),
});

function detailSchema<Name extends string, Shape extends z.ZodRawShape>(name: Name, shape: Shape) {
  return z
    .object({ event: z.literal("CustomEvent"), ...everyEvent, ...ownerShape, name: z.literal(name) })
    .extend(shape)
    .meta({ id: name });
}

/** What the agent is doing, where AgentOS has no event for it. None has `content`, which some clients always print. */
const DETAIL_SCHEMAS = [
  detailSchema("RunSteered", { steer: steerSchema.describe("The message that the model reads here") }),
  detailSchema("TodosUpdated", { todos: todosSchema, ...bySubagent }),
  detailSchema("ToolCallOutput", {
    tool_call_id: z.string(),
    output: z.string().describe("The next piece of a running command's output"),
    ...bySubagent,
  }),
  detailSchema("ExecOutput", {
    stream: z.enum(["stdout", "stderr"]).describe("Which of its two outputs the command wrote to"),
    output: z.string().describe("The next piece of what the command of an exec run has written"),
  }),
  detailSchema("SubagentContent", {
    text: z.string().describe("The next piece of what a subagent says"),
    parent_call_id: z.string(),
  }),
  detailSchema("UsageUpdated", { metrics: metricsSchema.describe("The run's own tokens so far") }),
  detailSchema("WorkspaceProgress", {
    stage: z.enum(["fetch", "restore", "environment"]).describe("environment: the run waits for one to be built"),
    message: z.string().describe("For a person, such as Receiving objects: 45% (4500/10000)"),
    fraction: z.number().optional().describe("From 0 to 1, of what message names, if that is known"),
  }),
] as const;

export const wireEventSchema = z
  .discriminatedUnion("event", [
    ...turnEvents("", { agent_id: z.string(), agent_name: z.string() }),
    z.discriminatedUnion("name", [noticeSchema, ...DETAIL_SCHEMAS]),
    ...turnEvents("Team", { team_id: z.string(), team_name: z.string() }),
    eventSchema("WorkflowStarted", workflow),
    ...stepEvents("Step"),
    ...stepEvents("StepsExecution"),
    ...stepEvents("ParallelExecution"),
    ...stepEvents("ConditionExecution"),
    ...stepEvents("LoopExecution"),
    ...stepEvents("LoopIteration"),
    eventSchema("StepPaused", { ...step, requires_confirmation: z.literal(true), confirmation_message: z.string() }),
    eventSchema("StepError", { ...step, error: z.string(), error_type: errorCodeSchema }),
    eventSchema("WorkflowPaused", { ...workflow, ...paused, ...pauseShape }),
    eventSchema("StepContinued", { ...workflow, ...continued }),
    eventSchema("WorkflowCompleted", {
      ...workflow,
      ...completed,
      metrics: workflowMetricsSchema,
      step_results: z.array(stepResultSchema),
    }),
    eventSchema("WorkflowError", { ...workflow, ...failed, error: z.string() }),
    eventSchema("WorkflowCancelled", { ...workflow, ...cancelled }),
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

/** Lets a program read a notice's field, such as `reason`, from any `CustomEvent`. */
type WithNoticeFields<Event> = Event extends { event: "CustomEvent" }
  ? Event & { [Field in Exclude<keyof z.infer<typeof noticeSchema>, keyof Event>]?: undefined }
  : Event;

/**
 * @example
 * for await (const { event } of client.agent("coder").stream({ message: "List the files" })) console.log(event);
 */
export type WireEvent = WithNoticeFields<z.infer<typeof wireEventSchema>>;
export type WireFrame = WireEvent | z.infer<typeof metaFrameSchema>;
