import { isObject } from "../core/json.js";
import type { EventBody } from "../core/run.js";
import type { RequestedCall, Usage } from "../core/turn.js";
import type { Sql } from "../db/sql.js";
import type { Claim } from "./claim.js";
import { readEvents } from "./event-log.js";
import { retractionOf } from "./progress.js";
import type { RunResult } from "./records.js";
import { EMPTY_RESULT } from "./records.js";

/** What a run stores with a savepoint, so that any replica can go on from it. */
export interface Savepoint {
  checkpointId: string;
  /** The turn ended at this call, which needs an approval. The run's result then has its progress. */
  call?: RequestedCall | undefined;
  midTurn?: MidTurn | undefined;
  /** The steers that its conversation holds. */
  steerIds?: string[] | undefined;
  /** It was taken while the run planned, so it has none of the run's files. `made`: the turn ended with its plan. */
  plan?: "underway" | "made" | undefined;
  /** It is another run's draft, and its conversation has yet to be given this run's message. */
  lacksPrompt?: boolean | undefined;
}

/** Where a turn stood when it was captured while it ran. */
export interface MidTurn {
  /** The events from this index on came after it. */
  eventCount: number;
  progress: Pick<RunResult, "content" | "tools" | "metadata" | "todos" | "steersRead" | "plan">;
  /** What the agent had said by way of an answer. */
  answer: string;
  /** The commands and subagents that no other computer will have. */
  running: string[];
  /** The call for which a live harness was about to wait. */
  waiting?: RequestedCall | undefined;
  /** For a draft that a retry goes on from: how its run ended. */
  ended?: string;
}

/** Teams and workflows save other things. */
export function savepointIn(saved: unknown): Savepoint | undefined {
  return isObject(saved) && typeof saved.checkpointId === "string" ? (saved as unknown as Savepoint) : undefined;
}

/** What a run's next attempt goes on from. */
export function keptOf({ saved, result }: { saved: unknown; result: RunResult | null }): RunResult {
  if (saved === null || !result) return EMPTY_RESULT;
  return { ...result, ...savepointIn(saved)?.midTurn?.progress, pendingApprovals: undefined };
}

export interface StoredProgress {
  saved: unknown;
  result: RunResult | null;
  lostAttempts: number;
}

export async function readProgress(sql: Sql, runId: string): Promise<StoredProgress> {
  const text = `SELECT saved, result, lost_attempts AS "lostAttempts" FROM runs WHERE id = $1`;
  return (await sql.query<StoredProgress>(text, [runId]))[0] ?? { saved: null, result: null, lostAttempts: 0 };
}

// A savepoint is progress, so the losses before it no longer count.
const STORE = `
UPDATE runs SET saved = $2, result = json_with(coalesce(result, $3), $4), worked_ms = $5, lost_attempts = 0 WHERE id = $1`;

/** What a turn has used. It is stored with a savepoint, and so outlasts the process. */
interface Spent {
  usage: Usage;
  workedMs: number;
}

/** Within the fenced transaction that publishes its checkpoint. */
export async function storeSavepoint(
  tx: Sql,
  runId: string,
  savepoint: Savepoint,
  { usage, workedMs }: Spent,
): Promise<void> {
  const values = [savepoint, EMPTY_RESULT, { usage }].map((value) => JSON.stringify(value));
  await tx.query(STORE, [runId, ...values, workedMs]);
}

/** The events that bring a reader of all that is stored back to the savepoint: its text first, and then the rest. */
export async function eventsBackTo(sql: Sql, claim: Claim, { eventCount, progress }: MidTurn): Promise<EventBody[]> {
  const kept = progress.content;
  const calls = new Set<string>();
  let shown = kept;
  for (let index = eventCount - 1, more = true; more; ) {
    const page = await readEvents(sql, claim, index);
    for (const event of page.events) {
      if (event.type === "RunContent") shown += event.content;
      if (event.type === "RunContentRetracted") shown = shown.slice(0, -event.length);
      if (event.type === "ToolCallStarted") calls.add(event.tool.id);
    }
    index += page.events.length;
    more = page.more;
  }
  for (const { id } of progress.tools) calls.delete(id);
  // A reply that was streaming at the savepoint may have been taken back since.
  const from = shown.startsWith(kept) ? kept.length : 0;
  const resumed = { attempt: claim.attempt, voidFrom: eventCount, voidToolCalls: [...calls] };
  return [
    ...(from < shown.length ? retractionOf(shown.slice(from)) : []),
    { type: "RunResumed", ...resumed, error: claim.result?.setback },
    ...(from < kept.length ? [{ type: "RunContent", content: kept } as const] : []),
  ];
}
