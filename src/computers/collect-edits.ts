import { setTimeout as sleep } from "node:timers/promises";
import { abortable } from "../core/abort.js";
import { hasCode, messageOf } from "../core/errors.js";
import type { Sql } from "../db/sql.js";
import type { Attempt } from "../queue/attempt.js";
import { readProgress, savepointIn } from "../queue/savepoint.js";
import { askOwner, hurryOwner, locateComputer, type Whereabouts } from "./awake-records.js";

const FIRST_WAIT_MS = 10;
const LONGEST_WAIT_MS = 250;

/** Commits the edits of the computer with this id, and keeps it for the run. False if the run cannot have it. */
export type KeepForRun = (computerId: string | null) => Promise<boolean>;

async function isReserved(
  attempt: Attempt,
  reserve: KeepForRun | undefined,
  computerId: string | null,
): Promise<boolean> {
  try {
    return (await reserve?.(computerId)) ?? false;
  } catch (error) {
    if (hasCode(error, "computer_lost", "out_of_memory", "guest_misbehaved", "session_moved_on")) return true;
    // The run may be the very one that makes room.
    if (!hasCode(error, "checkpoint_too_large")) throw error;
    attempt.report.warn(`Changes from before this run could not be committed, and are part of it. ${messageOf(error)}`);
    return true;
  }
}

/** Asks the owner of an awake computer to commit its edits and remove it, unless it `isKept`. Gives how things are then. */
export async function untilGivenUp(
  sql: Sql,
  sessionId: string,
  isKept: (where: Whereabouts) => Promise<boolean>,
  signal: AbortSignal,
): Promise<Whereabouts | undefined> {
  for (let waitMs = FIRST_WAIT_MS; ; waitMs = Math.min(2 * waitMs, LONGEST_WAIT_MS)) {
    const where = await locateComputer(sql, sessionId);
    if (where?.isOwnerAway) await hurryOwner(sql, sessionId);
    else if (!where?.isAwake) return where;
    else if (await isKept(where)) return locateComputer(sql, sessionId);
    else await askOwner(sql, where.computerId as string);
    await abortable(sleep(waitMs), signal);
  }
}

/**
 * Has the edits of the session's awake computer committed, and brings the claim up to date. A computer that
 * is not reserved is given up by its owner. No other can wake meanwhile, since the attempt has the lane.
 */
export async function collectEdits(attempt: Attempt, reserve?: KeepForRun): Promise<void> {
  const { db, claim, signal } = attempt;
  if (!claim.hasEdits) return;
  await attempt.step("edits", async () => {
    const isKept = async ({ owner, computerId }: Whereabouts): Promise<boolean> =>
      owner === db.replicaId && isReserved(attempt, reserve, computerId);
    const where = await untilGivenUp(db, claim.sessionId, isKept, signal);
    claim.checkpointId = where?.recoveryPoint ?? null;
    if (!attempt.savepoint || attempt.savepoint.checkpointId === where?.point) return;
    claim.saved = (await readProgress(db, claim.runId)).saved;
    attempt.savepoint = savepointIn(claim.saved);
  });
}
