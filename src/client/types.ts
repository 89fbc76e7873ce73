import type { z } from "zod";
import type { agentSchema, infoSchema, teamSchema, workflowSchema } from "../wire/discovery.js";
import type { WirePage } from "../wire/fields.js";
import type { jobSchema, queueStatsSchema } from "../wire/queue.js";
import type { acceptedRunSchema } from "../wire/run.js";
import type { approvalSchema, toolSchema } from "../wire/run-parts.js";

// Only types cross from the wire's schemas, so the client loads no zod.

export type { ComponentType } from "../core/run.js";
export type { Todo } from "../core/turn.js";
export type { WireChoices as RunChoices, WireOfferedChoices as OfferedChoices } from "../wire/choices.js";
export type { WireEnvironment as Environment } from "../wire/environments.js";
export type { WireEvent as RunEvent } from "../wire/event-schemas.js";
export type {
  WireChangeList as ChangeList,
  WireCheckpoint as Checkpoint,
  WireDirectory as Directory,
  WireFileContent as FileContent,
  WireFileEntry as FileEntry,
  WireFileList as FileList,
  WireSearchResult as SearchResult,
  WireTimeline as Timeline,
} from "../wire/files.js";
export type { WireQuestion as Question } from "../wire/questions.js";
export type { WireRun as Run, WireRunSummary as RunSummary } from "../wire/run.js";
export type { WireSession as Session, WireSessionDetail as SessionDetail } from "../wire/sessions.js";
export type { WireSteer as Steer, WireSteerReceipt as SteerReceipt } from "../wire/steers.js";

/**
 * @example
 * const { data, meta } = await client.sessions.list();
 */
export type Page<Row> = WirePage<Row>;

/**
 * @example
 * const info: ServerInfo = await client.info();
 */
export type ServerInfo = z.output<typeof infoSchema>;

/**
 * @example
 * const agents: AgentInfo[] = await client.agents();
 */
export type AgentInfo = z.output<typeof agentSchema>;

/**
 * @example
 * const teams: TeamInfo[] = await client.teams();
 */
export type TeamInfo = z.output<typeof teamSchema>;

/**
 * @example
 * const workflows: WorkflowInfo[] = await client.workflows();
 */
export type WorkflowInfo = z.output<typeof workflowSchema>;

/**
 * @example
 * const { run_id, session_id } = await client.agent("coder").submit({ message: "Upgrade the linter" });
 */
export type AcceptedRun = z.output<typeof acceptedRunSchema>;

/**
 * A call that a model made, and what came of it.
 *
 * @example
 * const { tools } = await client.agent("coder").get(accepted);
 */
export type WireToolCall = z.output<typeof toolSchema>;

/**
 * @example
 * await client.agent("coder").continue(accepted, [{ tool_call_id: callId, confirmed: true }]);
 */
export type WireApproval = z.output<typeof approvalSchema>;

/**
 * The answers to a call that has `questions`, by each question's id: an option's label, several, or the user's own words.
 *
 * @example
 * await client.agent("coder").continue(accepted, [{ tool_call_id: callId, answers: { "1": "Postgres" } }]);
 */
export interface WireQuestionAnswers {
  tool_call_id: string;
  answers: Record<string, string | readonly string[]>;
  confirmation_note?: string | undefined;
}

/**
 * @example
 * const job: WireJob = await client.queue.get(accepted.run_id);
 */
export type WireJob = z.output<typeof jobSchema>;

/**
 * @example
 * const stats: QueueStats = await client.queue.stats();
 */
export type QueueStats = z.output<typeof queueStatsSchema>;

/** A route's fields, any of which may be left to its default. */
export type Fields<Schema extends z.ZodType> = Partial<z.output<Schema>>;

/**
 * Names a run. A run, an accepted run and an event will each do.
 *
 * @example
 * await client.agent("coder").wait({ run_id: accepted.run_id, session_id: "s1" });
 */
export interface RunRef {
  run_id: string;
  session_id: string;
}

/**
 * @example
 * await client.agents({ signal: AbortSignal.timeout(5000), retrySeconds: 0 });
 */
export interface CallOptions {
  /** Ends the call, with the signal's reason. A run goes on: only `interrupt` or `cancel` stops it. */
  signal?: AbortSignal | undefined;
  /** Replaces the client's. */
  retrySeconds?: number | undefined;
}

/**
 * @example
 * for await (const event of client.agent("coder").resume(accepted, { lastEventIndex: 41 })) console.log(event.event);
 */
export interface FollowOptions extends CallOptions {
  /** The `event_index` of the last event that was seen. Default: none was. */
  lastEventIndex?: number | undefined;
}

/**
 * @example
 * await client.agent("coder").submit({ message: "Upgrade the linter" }, { idempotencyKey: "ticket-7" });
 */
export interface SubmitOptions extends CallOptions {
  /** Give one to get the same run from another call or process. Default: a new one, for this call's retries. */
  idempotencyKey?: string | undefined;
}
