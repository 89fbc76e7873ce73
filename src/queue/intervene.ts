import { type Failure, TurnholdError, toFailure } from "../core/errors.js";
import type { Approval, EventBody } from "../core/run.js";
import { isFinal } from "../core/run.js";
import type { StepResult } from "../core/step.js";
import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import { answersTo } from "./answers.js";
import { deniedSteps, storeDeniedSteps } from "./denials.js";
import { end, type LockedRun, lockRun, lockRunById, resultSoFar } from "./finish.js";
import { dropLivePause, hold, holdLive } from "./hold.js";
import { approvalLost } from "./live-pause.js";
import { type AnsweredCall, CHILD, type RunPlace, type RunResult, runNotFound } from "./records.js";
import { readProgress, savepointIn } from "./savepoint.js";

/** What is done to a run by someone other than its worker. */

function withRun<Result>(
  db: Database,
  runId: string,
  work: (tx: Sql, run: LockedRun | undefined) => Promise<Result>,
): Promise<Result> {
  return db.transaction(async (tx) => work(tx, await lockRunById(tx, runId)));
}

/**
 * Settles a waiting or paused run at once. A running one is only flagged: its worker has a turn to stop first, and
 * knows what the turn has used. The commit reads the flag under the same lock, so a run is cancelled or completed.
 */
export function requestCancel(db: Database, runId: string): Promise<void> {
  return withRun(db, runId, async (tx, run) => {
    if (run?.status === "PENDING" || run?.status === "PAUSED") return end(tx, run, { cancellationStage: run.status });
    if (run?.status !== "RUNNING") return;
    await tx.query(
      `UPDATE runs SET cancel_requested = true WHERE id = $1 RETURNING pg_notify(current_schema(), 'cancel ' || id)`,
      [runId],
    );
  });
}

/**
 * Has a run end with its work kept. A running one is flagged, and its worker does the rest. One that is at rest with a
 * savepoint is made ready, so that its next attempt commits that. Any other has nothing to keep, and is cancelled.
 */
export function requestInterrupt(db: Database, runId: string): Promise<void> {
  return withRun(db, runId, async (tx, run) => {
    if (!run || isFinal(run.status)) return;
    if (run.status === "PENDING" || run.status === "PAUSED") {
      // Nobody would claim the child of a paused parent.
      const canCommit =
        savepointIn((await readProgress(tx, runId)).saved) && !(run.parentRunId && run.status === "PAUSED");
      if (!canCommit) return end(tx, run, { cancellationStage: run.status });
      if (run.status === "PAUSED") await deliver(tx, await replyTo(tx, run, undefined));
      else await tx.query(READY_NOW, [run.laneId, runId]);
    }
    await tx.query(
      `UPDATE runs SET interrupt_requested = true WHERE id = $1 RETURNING pg_notify(current_schema(), 'interrupt ' || id)`,
      [runId],
    );
  });
}

const READY_NOW = `
UPDATE lanes SET ready_at = least(ready_at, now()) WHERE id = $1 AND head_run_id = $2
RETURNING pg_notify(current_schema(), 'ready')`;

/** What one `continue` means for a paused run, and for its paused descendants. */
interface Reply {
  run: LockedRun;
  change: { answers: AnsweredCall[]; carried: RunResult; event: EventBody };
  children: Reply[];
  denied: StepResult[];
  cancels: boolean;
}

/** Keeps the answers to a run's own calls, and hands the others down to the children that asked. It only locks and reads. */
async function replyTo(tx: Sql, run: LockedRun, approvals: Approval[] | undefined): Promise<Reply> {
  const { pendingApprovals = [], delegated = [], ...result } = await resultSoFar(tx, run);
  const given = approvals ?? [];
  const answers = approvals ? answersTo(pendingApprovals, approvals) : [];
  const children: Reply[] = [];
  for (const childRunId of new Set(given.length > 0 ? delegated.map((call) => call.childRunId) : [])) {
    const theirs = delegated
      .filter((call) => call.childRunId === childRunId)
      .flatMap(({ id, childCallId }) =>
        given.filter(({ callId }) => callId === id).map((approval) => ({ ...approval, callId: childCallId })),
      );
    const child = await lockRunById(tx, childRunId);
    // One that has expired or been cancelled since is found so by the next attempt.
    if (child?.status === "PAUSED") children.push(await replyTo(tx, child, theirs));
  }
  const denied = await deniedSteps(tx, run.runId, given);
  const cancels = denied !== undefined && (denied.length > 0 || children.some((child) => child.cancels));
  // A run that goes on finds its open steps again.
  const unfinishedSteps = cancels
    ? result.unfinishedSteps?.filter(({ id }) => !denied.some((step) => step.id === id))
    : undefined;
  const own = answers.filter(({ callId }) => !delegated.some(({ id }) => id === callId));
  const onPlan = own.find(({ call }) => call.plan !== undefined);
  const plan = onPlan && result.plan ? { ...result.plan, approved: onPlan.approved, note: onPlan.note } : result.plan;
  const change = {
    answers: own,
    carried: { ...result, plan, unfinishedSteps, approvals: [...(result.approvals ?? []), ...given] },
    event: { type: "RunContinued", approvals: given } as const,
  };
  return { run, change, children, denied: denied ?? [], cancels };
}

/** A denial cancels here, and not in the next attempt, by when what was approved with it could have begun. */
async function deliver(tx: Sql, { run, change, children, denied, cancels }: Reply): Promise<void> {
  // The other children of a cancelled run get no answer, and end with it.
  for (const child of children) if (!cancels || child.cancels) await deliver(tx, child);
  await (run.leased ? holdLive(tx, run, change) : hold(tx, run, { reason: "continued", ...change }));
  const continued = cancels && (await lockRun(tx, run));
  if (!continued) return;
  await storeDeniedSteps(tx, continued, denied);
  await end(tx, continued, { cancellationStage: "PAUSED" });
}

/**
 * Lets a paused run go on, in the place that it has held. Resolves with the index of its `RunContinued` event.
 * `answeredBefore` names the pause that was seen, since a model or a guest may use a call's id again for another call.
 */
export function continueRun(
  db: Database,
  runId: string,
  approvals: Approval[],
  answeredBefore?: number,
): Promise<number> {
  return withRun(db, runId, async (tx, run) => {
    if (!run) throw runNotFound(runId);
    if (run.status !== "PAUSED") throw new TurnholdError("run_busy", `Run ${runId} is ${run.status}, not paused.`);
    if (run.parentRunId)
      throw new TurnholdError("run_busy", `Run ${runId} works for run ${run.parentRunId}. Give that one the answer.`);
    if (answeredBefore !== undefined && answeredBefore !== ((await resultSoFar(tx, run)).approvals?.length ?? 0))
      throw new TurnholdError("run_busy", `Run ${runId} has had that answer, and waits for another. Read it again.`);
    await deliver(tx, await replyTo(tx, run, approvals));
    return run.eventCount;
  });
}

const STALE = `
SELECT id FROM runs p WHERE status = 'PAUSED' AND paused_children IS NOT NULL AND ($1::uuid IS NULL OR id = $1)
  AND EXISTS (SELECT FROM unnest(paused_children) child (id)
    WHERE NOT EXISTS (SELECT FROM runs c WHERE c.id = child.id AND c.status = 'PAUSED'))`;

const DESERTED = `
SELECT r.id, l.fence FROM lanes l JOIN runs r ON r.id = l.head_run_id
WHERE l.ready_at < now() AND l.owner IS NOT NULL AND r.status = 'PAUSED' AND r.parent_run_id IS NOT NULL`;

/** Has a paused parent go on, with no answers, when a child that it waits for has expired, died or been cancelled. */
export async function wakeParents(db: Database): Promise<void> {
  // Nobody attends the child of a paused parent, so nobody else would notice that its live harness is gone.
  for (const { id, fence } of await db.query<{ id: string; fence: number }>(DESERTED)) {
    await withRun(db, id, async (tx, run) => {
      if (run?.fence !== fence || run.status !== "PAUSED") return;
      if (savepointIn((await readProgress(tx, id)).saved)) await dropLivePause(tx, run);
      else await end(tx, run, { error: toFailure(approvalLost()) });
    });
  }
  // A parent that has been woken makes its own parent stale in turn.
  for (;;) {
    const stale = await db.query<{ id: string }>(STALE, [undefined]);
    if (stale.length === 0) return;
    for (const { id } of stale) {
      await withRun(db, id, async (tx, run) => {
        if (run && (await tx.query(STALE, [id])).length > 0) await deliver(tx, await replyTo(tx, run, undefined));
      });
    }
  }
}

/**
 * Ends the runs that have been free to claim for this long with no worker showing any interest, and at once those that
 * are cancelled and whose lease has lapsed. A child goes with its parent, unless it waits out an outage.
 */
export async function failUnclaimed(db: Database, seconds: number): Promise<void> {
  const overdue = await db.query<RunPlace & { fence: number; component: string; waitingFor: Failure | null }>(
    `SELECT head_run_id AS "runId", session_id AS "sessionId", id AS "laneId", fence, waiting_for AS "waitingFor",
       (SELECT component_type || '/' || component_id FROM sessions s WHERE s.id = session_id) AS component FROM lanes
     WHERE ready_at < now() AND (component <> '${CHILD}' OR waiting_for IS NOT NULL) AND (
       greatest(ready_at, wanted_at) < now() - make_interval(secs => $1)
       OR owner IS NOT NULL AND (SELECT cancel_requested FROM runs WHERE id = head_run_id)) LIMIT 100`,
    [seconds],
  );
  for (const lane of overdue) {
    const { waitingFor } = lane;
    const error: Failure = waitingFor
      ? { ...waitingFor, message: `${waitingFor.message} The run waited ${seconds} s for it.` }
      : {
          code: "run_unclaimed",
          message: `No process that runs ${lane.component} took this run within ${seconds} s. Start one, and submit it again.`,
        };
    await db.transaction(async (tx) => {
      const run = await lockRun(tx, lane);
      if (run?.fence === lane.fence)
        await end(tx, run, run.cancelRequested ? { cancellationStage: "EXECUTING" } : { error });
    });
  }
}
