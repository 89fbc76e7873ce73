import { z } from "zod";
import type { Approval, AttachmentInfo, ComponentType, PendingApproval, RunFiles, RunMetadata } from "../core/run.js";
import type { Usage } from "../core/turn.js";
import { epochSchema, epochSeconds, isoSchema, objectSchema } from "./fields.js";
import { changeField } from "./files.js";
import { answersSchema, questionSchema, userInputShape, wireQuestion, wireUserInput } from "./questions.js";

/** What run objects and events have in common. */

export const runStatusSchema = z.enum(["PENDING", "RUNNING", "PAUSED", "COMPLETED", "CANCELLED", "ERROR"]);
export const runKindSchema = z.enum([
  "turn",
  "upload",
  "rewind",
  "keep",
  "push",
  "sync",
  "prepare",
  "edit",
  "exec",
  "service",
]);
export const stopReasonSchema = z
  .enum(["interrupted", "plan_denied"])
  .describe(
    "On a completed run whose work is unfinished: an interrupted turn or a kept draft, or a plan that was denied with no note",
  );

export const stageSchema = z.enum(["PENDING", "EXECUTING", "PAUSED"]);
export const contentSchema = z.unknown().describe("Text, or JSON when the run has an output schema");
export const contentTypeSchema = z.enum(["str", "dict"]);

const optionalText = z.string().optional();

/** Of these pairs, a run or an event has the one of its own kind. */
export const ownerShape = {
  agent_id: optionalText,
  agent_name: optionalText,
  team_id: optionalText,
  team_name: optionalText,
  workflow_id: optionalText,
  workflow_name: optionalText,
};

export function wireOwner(
  { componentType, componentId }: { componentType: ComponentType; componentId: string },
  name: string | undefined,
): z.infer<z.ZodObject<typeof ownerShape>> {
  return { [`${componentType}_id`]: componentId, [`${componentType}_name`]: name };
}

export function snakeKeys(object: object): Record<string, unknown> {
  const snake = (key: string): string => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [snake(key), value]));
}

/** The caller's own keys stay as they were given. */
export function wireMetadata(metadata: RunMetadata): Record<string, unknown> {
  const { sandbox, conversation, forkedFrom, preparedEnvironment, ...rest } = metadata;
  return {
    ...rest,
    sandbox: sandbox && snakeKeys(sandbox),
    conversation: conversation && snakeKeys(conversation),
    forked_from: forkedFrom && snakeKeys(forkedFrom),
    prepared_environment: preparedEnvironment && snakeKeys(preparedEnvironment),
  };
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
    requires_confirmation: z.boolean().nullable().describe("True while the call or the plan waits for an approval"),
    confirmed: z.boolean().nullable(),
    confirmation_note: z.string().nullable(),
    requires_user_input: z.boolean().nullable().describe("True while its questions wait for their answers"),
    ...userInputShape,
    answered: z.boolean().nullable().describe("True once its questions have their answers"),
    questions: z.array(questionSchema).optional().describe("What the agent asks, while it waits"),
    answers: answersSchema.optional(),
    plan: z.string().optional().describe("The plan that waits for an approval, in Markdown"),
    parent_call_id: z.string().optional(),
  })
  .meta({ id: "Tool", description: "AgentOS's other tool fields are sent too, unset" });

/** A tool is the one object whose unset fields AgentOS sends. */
const UNSET_TOOL_FIELDS = Object.fromEntries(
  `metrics child_run_id user_input_schema user_feedback_schema
   external_execution_required external_execution_silent approval_type approval_id`
    .split(/\s+/)
    .map((field) => [field, null]),
);

export function wireTool(
  { id, name, args, result, isError, parentCallId, questions, plan }: PendingApproval,
  at: Date,
  approval?: Approval | "pending",
): z.infer<typeof toolSchema> {
  const answer = approval === "pending" ? undefined : approval;
  const asked = approval === "pending" ? questions : undefined;
  return {
    tool_call_id: id,
    tool_name: name,
    tool_args: args,
    tool_call_error: isError ?? null,
    result: result ?? null,
    created_at: epochSeconds(at),
    stop_after_tool_call: false,
    requires_confirmation: approval ? !answer && !asked : null,
    confirmed: answer?.approved ?? null,
    confirmation_note: answer?.note ?? null,
    requires_user_input: asked ? true : null,
    answered: answer?.answers ? true : null,
    ...UNSET_TOOL_FIELDS,
    ...(asked && { ...wireUserInput(asked), questions: asked.map(wireQuestion) }),
    answers: answer?.answers,
    plan,
    parent_call_id: parentCallId,
  };
}

export const requirementsSchema = z
  .array(
    z
      .object({
        id: z.string(),
        created_at: isoSchema,
        tool_execution: toolSchema,
        ...userInputShape,
        member_agent_id: optionalText.describe("The member that asks"),
        member_run_id: optionalText,
      })
      .meta({ id: "Requirement" }),
  )
  .describe("The calls that wait for an answer");

export function wireRequirements(calls: PendingApproval[], at: Date): z.infer<typeof requirementsSchema> {
  return calls.map((call) => ({
    id: call.id,
    created_at: at.toISOString(),
    tool_execution: wireTool(call, at, "pending"),
    ...(call.questions && wireUserInput(call.questions)),
    member_agent_id: call.askedBy?.componentId,
    member_run_id: call.askedBy?.runId,
  }));
}

export const approvalSchema = z
  .object({
    tool_call_id: z.string(),
    confirmed: z.boolean(),
    confirmation_note: z.string().max(10_000).nullish(),
    answers: answersSchema.optional(),
  })
  .meta({ id: "Approval" });

export function wireApproval({ callId, approved, note, answers }: Approval): z.infer<typeof approvalSchema> {
  return { tool_call_id: callId, confirmed: approved, confirmation_note: note, answers };
}

export const attachmentsSchema = z.array(z.object({ name: z.string(), media_type: z.string(), size_bytes: z.int() }));

export function wireAttachment({
  name,
  mediaType,
  sizeBytes,
}: AttachmentInfo): z.infer<typeof attachmentsSchema>[number] {
  return { name, media_type: mediaType, size_bytes: sizeBytes };
}

export const todosSchema = z.array(
  z
    .object({
      text: z.string().describe("What is to be done"),
      status: z.enum(["pending", "in_progress", "completed"]),
    })
    .meta({ id: "Todo" }),
);

export const runFilesShape = {
  changed_files: z
    .array(z.object({ path: z.string(), change: changeField }))
    .optional()
    .describe("Cut when it is long"),
  changed_file_count: z.int().optional(),
  outputs: z
    .array(
      z.object({
        path: z.string(),
        media_type: z.string(),
        size_bytes: z.int(),
        url: z.string().optional(),
        expires_at: epochSchema.optional(),
      }),
    )
    .optional()
    .describe("The files that the turn wrote under /workspace/outputs"),
};

export function wireRunFiles(files: RunFiles): z.infer<z.ZodObject<typeof runFilesShape>> {
  return {
    changed_files: files.changedFiles,
    changed_file_count: files.changedFileCount,
    outputs: files.outputs?.map(({ path, mediaType, sizeBytes }) => ({
      path,
      media_type: mediaType,
      size_bytes: sizeBytes,
    })),
  };
}
