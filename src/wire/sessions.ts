import { z } from "zod";
import { idSchema } from "../core/ids.js";
import type { Session, SessionDetails } from "../core/session.js";
import type { Usage } from "../core/turn.js";
import {
  componentTypeSchema,
  flagField,
  integerField,
  isoSchema,
  objectSchema,
  pageQuerySchema,
  storedObjectSchema,
} from "./fields.js";
import { messageSchema } from "./messages.js";
import { metricsSchema, runStatusSchema, wireMetrics } from "./run-parts.js";

const owners = { agent_id: idSchema.optional(), team_id: idSchema.optional(), workflow_id: idSchema.optional() };

export const sessionRowSchema = z
  .object({
    session_id: z.string(),
    session_name: z.string().describe("Default: the start of the first message"),
    session_type: z.string(),
    ...owners,
    status: runStatusSchema.optional().describe("That of its oldest open run, or else of its last"),
    run_count: z.int(),
    parent_session_id: z.string().optional().describe("On the session of a team's member or a workflow's step"),
    user_id: z.string().optional(),
    session_state: objectSchema.optional(),
    metadata: objectSchema.optional(),
    created_at: isoSchema,
    updated_at: isoSchema,
  })
  .meta({ id: "Session" });

export const sessionDetailSchema = z
  .object({
    ...sessionRowSchema.shape,
    agent_session_id: z.string(),
    session_summary: objectSchema.optional(),
    factory_input: objectSchema.optional().describe("What its factory builds from, for a run that gives none"),
    repository: z.string().optional().describe("The URL that it began from, which push and sync reach"),
    agent_data: z.object({ agent_id: z.string(), name: z.string() }).optional(),
    team_data: z.object({ team_id: z.string(), name: z.string() }).optional(),
    workflow_data: z.object({ workflow_id: z.string(), name: z.string() }).optional(),
    workflow_name: z.string().optional(),
    session_data: z.object({ sandbox: z.object({ checkpoint_id: z.string() }) }).optional(),
    metrics: metricsSchema,
    total_tokens: z.int(),
    chat_history: z.array(messageSchema).describe("The user's messages and the final answers"),
  })
  .meta({ id: "SessionDetail" });

const nameSchema = z.string().max(4096);

/** Also takes, and has no use for, `db_id` and `table`: there is one database. */
export const sessionQuerySchema = z.object({
  type: componentTypeSchema.optional(),
  user_id: idSchema.optional().describe("Only this user's. Under user isolation, the caller replaces it"),
});

export const sessionListQuerySchema = z.object({
  ...sessionQuerySchema.shape,
  component_id: idSchema.optional(),
  status: runStatusSchema.optional(),
  parent_session_id: idSchema.optional().describe("Lists this session's children, which are otherwise left out"),
  session_name: nameSchema.optional().describe("A part of the name, in any case"),
  sort_by: z.enum(["created_at", "updated_at", "session_name"]).default("created_at"),
  ...pageQuerySchema.shape,
});

/** Up to the end of the year 9999. */
const timeField = integerField(0, 253_402_300_799).optional();

const runIndexField = integerField(0, Number.MAX_SAFE_INTEGER).optional();

/** AgentOS's Python client sends a status in any case. */
const statusField = z.preprocess((value) => (typeof value === "string" ? value.toUpperCase() : value), runStatusSchema);

export const runListQuerySchema = z.object({
  status: z
    .union([statusField, z.array(statusField)], `must be one of ${runStatusSchema.options.join(", ")}`)
    .optional()
    .describe("Only the runs with this status; it may be repeated"),
  created_after: timeField.describe("Only the runs from this time on, in seconds since 1970"),
  created_before: timeField.describe("Only the runs up to this time, in seconds since 1970"),
  limit: integerField(1, 10_000)
    .optional()
    .describe(
      "Only so many of the newest or, with after_run_index alone, of the oldest. Default: all, or 20 with page",
    ),
  page: integerField(1, 1_000_000).optional().describe("Which page of limit runs, where 1 has the newest"),
  before_run_index: runIndexField.describe("Only the runs before this run_index: a cursor that new runs do not move"),
  after_run_index: runIndexField.describe("Only the runs after this run_index"),
  outline: flagField
    .default(false)
    .describe(
      "Leaves out what makes runs large: the tool calls that do not wait for an answer, and the steps' results",
    ),
});

export type RunListQuery = z.output<typeof runListQuerySchema>;

export const sessionRunsQuerySchema = sessionQuerySchema.extend(runListQuerySchema.shape);

export const renameSchema = z.object({ session_name: nameSchema.describe("The new name, of up to 4,096 characters") });

const keptField = (what: string) =>
  storedObjectSchema
    .optional()
    .describe(`${what}, up to 256 KiB of JSON, which is stored and never shown to the agent`);

export const sessionChangesSchema = z.object({
  session_name: nameSchema.optional().describe("A name of up to 4,096 characters"),
  session_state: keptField("The client's own state"),
  metadata: keptField("The client's own metadata"),
  summary: keptField("The client's own summary"),
});

export const newSessionSchema = sessionChangesSchema.omit({ summary: true }).extend({
  session_id: idSchema.optional().describe("Default: a new UUID"),
  user_id: idSchema.optional(),
  ...owners,
});

export const deleteSessionsSchema = z.object({
  session_ids: z.array(idSchema).max(1000),
  session_types: z.array(componentTypeSchema).max(1000).optional(),
});

/**
 * @example
 * const ids = (await client.sessions.list()).data.map(({ session_id }) => session_id);
 */
export type WireSession = z.infer<typeof sessionRowSchema>;

/**
 * @example
 * const { session_name } = await client.sessions.get("s1");
 */
export type WireSessionDetail = z.infer<typeof sessionDetailSchema>;

type StoredSession = Session & SessionDetails & { factoryInput?: Record<string, unknown> };

export function wireSession(session: StoredSession): WireSession {
  return {
    session_id: session.sessionId,
    session_name: session.name ?? "",
    session_type: session.componentType,
    [`${session.componentType}_id`]: session.componentId,
    status: session.status,
    run_count: session.runs,
    parent_session_id: session.parentSessionId,
    user_id: session.userId,
    session_state: session.state,
    metadata: session.metadata,
    created_at: session.createdAt.toISOString(),
    updated_at: session.updatedAt.toISOString(),
  };
}

type Totals = Pick<WireSessionDetail, "metrics" | "total_tokens">;

/** A session's detail is these fields, then `chat_history`, and then the totals of the runs in it. */
export function wireSessionFields(
  session: StoredSession,
  component: { id: string; name: string } | undefined,
): Omit<WireSessionDetail, "chat_history" | keyof Totals> {
  const type = session.componentType;
  const origin = session.workspace?.origin;
  return {
    ...wireSession(session),
    agent_session_id: session.sessionId,
    session_summary: session.summary,
    factory_input: session.factoryInput,
    repository: origin?.type === "repository" ? origin.url : undefined,
    [`${type}_data`]: component && { [`${type}_id`]: component.id, name: component.name },
    workflow_name: type === "workflow" ? component?.name : undefined,
    session_data: session.checkpointId ? { sandbox: { checkpoint_id: session.checkpointId } } : undefined,
  };
}

export function wireSessionTotals(usage: Usage): Totals {
  const metrics = wireMetrics(usage);
  return { metrics, total_tokens: metrics.total_tokens };
}
