import { z } from "zod";
import { idSchema } from "../ids.js";
import type { Run, RunStatus } from "../run.js";
import { addUsage, NO_USAGE } from "../usage.js";
import {
  componentTypeSchema,
  integerField,
  isoSchema,
  objectSchema,
  pageQuerySchema,
  storedObjectSchema,
} from "./fields.js";
import { messageSchema, wireMessages } from "./run.js";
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
const timeField = integerField(0, 253_402_300_799).optional().describe("Seconds since 1970");

export const sessionRunsQuerySchema = sessionQuerySchema.extend({
  created_after: timeField,
  created_before: timeField,
  limit: integerField(1, 10_000).optional().describe("Only so many of the newest"),
});

export const renameSchema = z.object({ session_name: nameSchema });

export const sessionChangesSchema = z.object({
  session_name: nameSchema.optional(),
  session_state: storedObjectSchema.optional(),
  metadata: storedObjectSchema.optional(),
  summary: storedObjectSchema.optional(),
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

interface StoredSession {
  sessionId: string;
  componentType: string;
  componentId?: string;
  runs: number;
  status?: RunStatus;
  parentSessionId?: string;
  userId?: string;
  name?: string;
  state?: Record<string, unknown>;
  metadata?: Record<string, unknown>;
  summary?: Record<string, unknown>;
  checkpointId?: string;
  createdAt: Date;
  updatedAt: Date;
}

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

export function wireSessionDetail(
  session: StoredSession,
  runs: Run[],
  component: { id: string; name: string } | undefined,
): WireSessionDetail {
  const type = session.componentType;
  const metrics = wireMetrics(runs.reduce((sum, { usage }) => addUsage(sum, usage), NO_USAGE));
  return {
    ...wireSession(session),
    agent_session_id: session.sessionId,
    session_summary: session.summary,
    [`${type}_data`]: component && { [`${type}_id`]: component.id, name: component.name },
    workflow_name: type === "workflow" ? component?.name : undefined,
    session_data: session.checkpointId ? { sandbox: { checkpoint_id: session.checkpointId } } : undefined,
    metrics,
    total_tokens: metrics.total_tokens,
    chat_history: runs.flatMap(wireMessages).filter(({ role, tool_calls }) => role !== "tool" && !tool_calls),
  };
}
