import { z } from "zod";
import type { Draft, Run } from "../core/run.js";
import { choicesSchema, wireChoices } from "./choices.js";
import { wireEventSchema } from "./event-schemas.js";
import { wireEvent } from "./events.js";
import { execResultShape, wireExec } from "./exec.js";
import { epochSchema, epochSeconds, errorCodeSchema, isoSchema, objectSchema } from "./fields.js";
import { gitResultsShape } from "./git.js";
import { messageSchema, wireMessages } from "./messages.js";
import {
  approvalSchema,
  attachmentsSchema,
  contentSchema,
  contentTypeSchema,
  ownerShape,
  requirementsSchema,
  runFilesShape,
  runKindSchema,
  runStatusSchema,
  stageSchema,
  stopReasonSchema,
  todosSchema,
  toolSchema,
  wireApproval,
  wireAttachment,
  wireMetadata,
  wireMetrics,
  wireOwner,
  wireRequirements,
  wireRunFiles,
  wireTool,
} from "./run-parts.js";
import { steerSchema, wireSteer } from "./steers.js";
import {
  pauseShape,
  stepResultSchema,
  unfinishedStepSchema,
  wirePause,
  wireStepResults,
  wireUnfinishedStep,
} from "./steps.js";
import { wireWorkflowMetrics, workflowMetricsSchema } from "./workflow-metrics.js";

const draftSchema = z
  .object({
    checkpoint_id: z.string(),
    saved_at: isoSchema.describe("When its files and conversation were captured"),
    expires_at: isoSchema.describe("When it is deleted, unless five newer drafts of its session replace it sooner"),
    can_continue: z.boolean().describe("False once the session has moved on, when only a fork can go on from it"),
    conflicts: z
      .array(z.string())
      .optional()
      .describe("If only edits or commands stand in the way: up to 5 paths that both they and the draft changed"),
  })
  .meta({
    id: "Draft",
    description: "What a failed or cancelled turn had done. The file routes read it by the run's id",
  });

function wireDraft({ checkpointId, savedAt, expiresAt, canContinue, conflicts }: Draft): z.infer<typeof draftSchema> {
  return {
    checkpoint_id: checkpointId,
    saved_at: savedAt.toISOString(),
    expires_at: expiresAt.toISOString(),
    can_continue: canContinue,
    conflicts,
  };
}

const shared = {
  run_id: z.string(),
  ...ownerShape,
  session_id: z.string(),
  parent_run_id: z.string().optional().describe("The team's or workflow's run that it works for"),
  waiting_on: z.string().optional().describe("The run that a PENDING run waits behind"),
  waiting_for: z
    .object({
      error_type: errorCodeSchema.describe("sandbox_unavailable for an engine, checkpoint_store_failed for a store"),
      reason: z.string().describe("What is down, and the operator's remedy"),
    })
    .optional()
    .describe("The outage that a PENDING run waits out"),
  requeued_from: z
    .string()
    .optional()
    .describe("The failed or cancelled run that this one goes on from, after a retry or a requeue"),
  followed_by: z.string().optional().describe("The run that its unread steering messages became when it ended"),
  error_type: errorCodeSchema.optional(),
  cancellation_stage: stageSchema.optional(),
  stop_reason: stopReasonSchema.optional(),
  draft: draftSchema.optional(),
  metadata: objectSchema,
  member_responses: z.array(objectSchema).optional().describe("A team's: its members' runs, each a Run"),
  step_executor_runs: z.array(objectSchema).optional().describe("A workflow's: its steps' runs, each a Run"),
  step_results: z.array(stepResultSchema).optional(),
  unfinished_steps: z
    .array(unfinishedStepSchema)
    .optional()
    .describe("A workflow's steps that were under way when it paused, failed or was cancelled"),
  ...z.object(pauseShape).partial().shape,
  workflow_step_id: z.string().optional().describe("On the run of a step"),
  status: runStatusSchema,
  content: contentSchema.optional().describe("The answer, or the error's message. Absent while PENDING"),
  messages: z.array(messageSchema),
  tools: z.array(toolSchema),
  requirements: requirementsSchema.optional(),
  approvals: z.array(approvalSchema).optional().describe("The answers that the run has been given"),
  metrics: workflowMetricsSchema.partial({ steps: true }).describe("What it used, with steps on a workflow's run"),
  kind: runKindSchema,
  rewound: z.boolean().optional().describe("The session has since been rewound to before this run"),
  attachments: attachmentsSchema.optional(),
  choices: choicesSchema.optional().describe("What it does otherwise than its component"),
  steers: z.array(steerSchema).optional().describe("The messages that it was sent while it was open, in their order"),
  plan: z
    .object({
      text: z.string().describe("In Markdown"),
      approved: z.boolean().optional().describe("Absent until it has an answer"),
      note: z.string().optional().describe("What the person wrote with their answer"),
    })
    .optional()
    .describe("The latest plan of a run with the mode plan"),
  todos: todosSchema.optional(),
  ...runFilesShape,
  ...gitResultsShape,
  ...execResultShape,
};

export const wireRunSchema = z
  .object({
    ...shared,
    user_id: z.string().optional(),
    content_type: contentTypeSchema,
    created_at: epochSchema,
    input: z.object({ input_content: z.string() }),
    model: z.string().optional(),
    events: z.array(wireEventSchema).optional().describe("Only for an agent with storeEvents"),
    queue_attempt: z.int(),
  })
  .meta({ id: "Run" });

export const runSummarySchema = z
  .object({
    ...shared,
    user_id: z.string().describe("Empty when the run has no user"),
    run_index: z
      .int()
      .describe("Its place in its session, from 1, and the cursor for the pages beside it. Numbers may be skipped"),
    run_input: z.string(),
    run_response_format: z.enum(["text", "json"]),
    output: z
      .unknown()
      .optional()
      .describe("An answer that is an array, a number or a boolean: content has it as text"),
    created_at: isoSchema,
  })
  .meta({ id: "RunSummary" });

export const acceptedRunSchema = z
  .object({ run_id: z.string(), session_id: z.string(), status: runStatusSchema })
  .meta({ id: "AcceptedRun" });

/**
 * @example
 * const { status, content } = await client.agent("coder").run({ message: "List the files" });
 */
export type WireRun = z.infer<typeof wireRunSchema>;

/**
 * @example
 * for (const { run_id, status } of await client.sessions.runs("s1")) console.log(run_id, status);
 */
export type WireRunSummary = z.infer<typeof runSummarySchema>;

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

function sharedFields(run: Run, name: string | undefined): Pick<WireRun, keyof typeof shared> {
  const { startedAt, finishedAt } = run;
  const duration = startedAt && finishedAt && (finishedAt.getTime() - startedAt.getTime()) / 1000;
  const children = run.children?.map((child) => wireRun(child)) ?? [];
  const metrics = run.componentType === "workflow" ? wireWorkflowMetrics(run.usage, run.steps) : wireMetrics(run.usage);
  const text = run.status === "PENDING" ? undefined : run.content;
  return {
    run_id: run.runId,
    ...wireOwner(run, name),
    session_id: run.sessionId,
    parent_run_id: run.parentRunId,
    waiting_on: run.waitingOn,
    waiting_for: run.waitingFor && { error_type: run.waitingFor.code, reason: run.waitingFor.message },
    requeued_from: run.requeuedFrom,
    followed_by: run.followedBy,
    error_type: run.error?.code,
    cancellation_stage: run.cancellationStage,
    stop_reason: run.stopReason,
    draft: run.draft && wireDraft(run.draft),
    metadata: wireMetadata(run.metadata),
    ...(run.componentType === "team" && { member_responses: children }),
    ...(run.componentType === "workflow" && {
      step_executor_runs: children,
      step_results: wireStepResults(run.steps ?? []),
      unfinished_steps: run.unfinishedSteps?.map(wireUnfinishedStep),
      ...(run.pendingApprovals && wirePause(run.pendingApprovals, run.createdAt)),
    }),
    workflow_step_id: run.step?.id,
    status: run.status,
    content: run.error?.message ?? (run.output === undefined ? text : run.output),
    messages: wireMessages(run),
    tools: wireTools(run),
    requirements: run.pendingApprovals && wireRequirements(run.pendingApprovals, run.createdAt),
    approvals: run.approvals?.map(wireApproval),
    metrics: { ...metrics, duration },
    kind: run.kind,
    rewound: run.rewound,
    attachments: run.attachments?.map(wireAttachment),
    choices: run.choices && wireChoices(run.choices),
    steers: run.steers?.map(wireSteer),
    plan: run.plan,
    todos: run.todos,
    push: run.push,
    sync: run.sync,
    exec: wireExec(run.exec),
    ...wireRunFiles(run),
  };
}

export function wireRun(run: Run, name = run.componentName ?? run.componentId): WireRun {
  return {
    ...sharedFields(run, name),
    user_id: run.userId,
    content_type: run.output === undefined ? "str" : "dict",
    created_at: epochSeconds(run.createdAt),
    input: { input_content: run.input },
    model: run.model,
    events: run.events?.map((event) => wireEvent(event, { name, model: run.model })),
    queue_attempt: run.attempts,
  };
}

export function wireRunSummary(run: Run): WireRunSummary {
  const { output } = run;
  // In a list, AgentOS's clients take only text or an object, and the Python one refuses the whole list otherwise.
  const isBare = Array.isArray(output) || typeof output === "number" || typeof output === "boolean";
  return {
    ...sharedFields(run, undefined),
    ...(isBare && { content: JSON.stringify(output), output }),
    user_id: run.userId ?? "",
    run_index: run.sessionSeq,
    run_input: run.input,
    run_response_format: run.output === undefined ? "text" : "json",
    created_at: run.createdAt.toISOString(),
  };
}
