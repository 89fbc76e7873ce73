import type { z } from "zod";
import type { agentSchema, infoSchema, teamSchema, workflowSchema } from "../protocol/wire/discovery.js";
import type { WirePage } from "../protocol/wire/fields.js";
import type { queueStatsSchema, ticketSchema } from "../protocol/wire/queue.js";
import type { acceptedRunSchema } from "../protocol/wire/run.js";
import type { approvalSchema, toolSchema } from "../protocol/wire/run-parts.js";

// Only types cross from the wire's schemas, so the client loads no zod.

export type { ComponentType } from "../protocol/run.js";
export type { WireEvent as RunEvent } from "../protocol/wire/events.js";
export type {
  WireChangeList as ChangeList,
  WireCheckpoint as Checkpoint,
  WireDirectory as Directory,
  WireFileContent as FileContent,
  WireFileEntry as FileEntry,
  WireFileList as FileList,
  WireSearchResult as SearchResult,
  WireTimeline as Timeline,
} from "../protocol/wire/files.js";
export type { WireRun as Run, WireRunSummary as RunSummary } from "../protocol/wire/run.js";
export type { WireSession as Session, WireSessionDetail as SessionDetail } from "../protocol/wire/sessions.js";

export type Page<Row> = WirePage<Row>;
export type ServerInfo = z.output<typeof infoSchema>;
export type AgentInfo = z.output<typeof agentSchema>;
export type TeamInfo = z.output<typeof teamSchema>;
export type WorkflowInfo = z.output<typeof workflowSchema>;
export type AcceptedRun = z.output<typeof acceptedRunSchema>;
export type Tool = z.output<typeof toolSchema>;
export type Approval = z.output<typeof approvalSchema>;
export type Ticket = z.output<typeof ticketSchema>;
export type QueueStats = z.output<typeof queueStatsSchema>;

/** A route's fields, any of which may be left to its default. */
export type Fields<Schema extends z.ZodType> = Partial<z.output<Schema>>;

/** Names a run. A run, an accepted run and an event will each do. */
export interface RunRef {
  run_id: string;
  session_id: string;
}

export interface CallOptions {
  /** Ends the call, with the signal's reason. A run goes on: only `cancel` stops it. */
  signal?: AbortSignal | undefined;
  /** Replaces the client's. */
  retrySeconds?: number | undefined;
}

export interface SubmitOptions extends CallOptions {
  /** Give one to get the same run from another call or process. Default: a new one, for this call's retries. */
  idempotencyKey?: string | undefined;
}
