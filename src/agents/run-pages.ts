import { z } from "zod";
import { idSchema } from "../core/ids.js";
import { parse } from "../core/parse.js";
import type { Run, RunStatus } from "../core/run.js";
import type { Sql } from "../db/sql.js";
import { type ComponentKey, readRun } from "../queue/records.js";
import { DEFAULT_RUNS_PER_PAGE, findRunRange, runsInRange } from "../sessions/run-list.js";
import { runStatusSchema } from "../wire/run-parts.js";
import { requireOwnSession } from "./files/host.js";

/**
 * @example
 * const { runs, hasOlder } = await coder.listRuns("s1", { limit: 10 });
 * if (hasOlder) await coder.listRuns("s1", { limit: 10, before: runs[0].sessionSeq });
 */
export interface ListRunsOptions {
  /** The newest so many or, with `after` alone, the oldest. Default 20. */
  limit?: number | undefined;
  /** Counts from 1 at that same end. */
  page?: number | undefined;
  /** Only the runs before, or after, this `sessionSeq`. Unlike a page's number, it is not moved by new runs. */
  before?: number | undefined;
  after?: number | undefined;
  status?: RunStatus | undefined;
  /** Only if the session is this user's. */
  userId?: string | undefined;
}

/**
 * @example
 * const { runs, total }: RunPage = await coder.listRuns("s1");
 */
export interface RunPage {
  /** The oldest first. */
  runs: Run[];
  /** How many match, on all pages. */
  total: number;
  hasOlder: boolean;
  hasNewer: boolean;
}

const optionsSchema = z.strictObject({
  limit: z.int().min(1).max(10_000).default(DEFAULT_RUNS_PER_PAGE),
  page: z.int().min(1).max(1_000_000).optional(),
  before: z.int().min(0).optional(),
  after: z.int().min(0).optional(),
  status: runStatusSchema.optional(),
  userId: idSchema.optional(),
});

/** @internal */
export async function pageOfRuns(
  sql: Sql,
  component: ComponentKey,
  given: unknown,
  options: unknown,
): Promise<RunPage> {
  const sessionId = parse(idSchema, given, "invalid_request", "The session id");
  const { status, userId, ...paging } = parse(optionsSchema, options, "invalid_request", "The options of listRuns");
  const session = await requireOwnSession(sql, sessionId, component, userId);
  const range = await findRunRange(sql, { sessionId, userId: session.userId, statuses: status && [status] }, paging);
  const runs: Run[] = [];
  for await (const found of runsInRange(sql, range)) {
    const run = await readRun(sql, found.id);
    if (run) runs.push(run);
  }
  return { runs, total: range.total, hasOlder: range.hasOlder, hasNewer: range.hasNewer };
}
