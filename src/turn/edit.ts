import type { StagedCheckpoint } from "../checkpoint/checkpoint.js";
import { lockAwake } from "../computers/awake-records.js";
import type { SessionComputer } from "../computers/session-computer.js";
import { hasCode, TurnholdError, toFailure } from "../core/errors.js";
import type { Sql } from "../db/sql.js";
import type { Attempt } from "../queue/attempt.js";
import { beginEdit, deleteEdit } from "../queue/edit-run.js";
import { isPublished, joinSavepoint } from "../sessions/join-savepoint.js";
import { capture, commitCapture } from "./capture.js";
import { findChanges } from "./changes.js";
import { warnOfEviction } from "./eviction.js";
import type { SandboxedAgent, SandboxTurn } from "./sandboxed-agent.js";

/** Commits what services and terminals have written while no run had the computer. */

function movedOn({ sessionId }: SessionComputer): TurnholdError {
  return new TurnholdError("session_moved_on", `Session "${sessionId}" has gone on without this computer.`);
}

/** The recovery point stays, so a cancel of the open run still rolls all of it back. */
async function joinRun(
  { attempt, agent, computer }: SandboxTurn,
  staged: StagedCheckpoint,
  runId: string,
): Promise<void> {
  const join = async (tx: Sql): Promise<void> => {
    const isJoined = await joinSavepoint(tx, agent.checkpoints, staged, runId);
    if (!isJoined || !(await lockAwake(tx, computer.handle.id))) throw movedOn(computer);
    await deleteEdit(tx, attempt.claim);
  };
  await attempt.writeDespiteOutage(join).catch(async (error: unknown) => {
    // A try whose answer was lost has deleted the edit, and with it the lease.
    if (!(await isPublished(attempt.db, staged))) throw error;
  });
  computer.checkpoint = staged.checkpoint;
}

/** Caches are emptied only if they are in the way, since an install may be using them. */
async function captureEdits(turn: SandboxTurn): Promise<StagedCheckpoint> {
  const { attempt, computer } = turn;
  const read = (): Promise<StagedCheckpoint> =>
    capture(turn, computer.checkpoint?.conversation, { withTmp: computer.savepointOf !== undefined });
  return read().catch(async (error: unknown) => {
    if (!hasCode(error, "checkpoint_too_large")) throw error;
    const { eviction } = await computer.guest.trim(attempt.signal).catch(() => Promise.reject(error));
    if (!eviction?.caches.length) throw error;
    warnOfEviction(attempt, eviction);
    return read();
  });
}

async function runEdit(turn: SandboxTurn): Promise<void> {
  const { attempt, computer } = turn;
  const { checkpoint: before, savepointOf } = computer;
  const staged = await attempt.step("capture", () => captureEdits(turn));
  if (staged.checkpoint.root === before?.root) return;
  if (savepointOf) return joinRun(turn, staged, savepointOf);
  const changes = await attempt.step("changes", () => findChanges(turn, before, staged, "edit"));
  if (!before && changes.files.changedFileCount === 0) return;
  const precondition = async (tx: Sql): Promise<void> => {
    if ((await lockAwake(tx, computer.handle.id))?.point !== (before?.id ?? null)) throw movedOn(computer);
  };
  await commitCapture(turn, { kind: "edit", answer: { content: "" }, staged, changes, precondition });
}

/** A failure leaves no run behind, and the computer as it is. */
export async function commitEdits(agent: SandboxedAgent, computer: SessionComputer): Promise<void> {
  const { queue, executor } = agent;
  const db = queue.db.forTurns;
  const claim = await beginEdit(db, computer.sessionId, queue.settings);
  let failure: { error: unknown } | undefined = { error: new TurnholdError("closed", "The process is stopping.") };
  let isCommitted = false;
  const execute = async (attempt: Attempt): Promise<void> => {
    failure = await runEdit({ attempt, agent, computer }).then(
      () => undefined,
      (error: unknown) => ({ error }),
    );
    isCommitted = attempt.ended.outcome === "completed";
    attempt.ended = failure ? { outcome: "failed", code: toFailure(failure.error).code } : { outcome: "completed" };
    await attempt.report.close();
  };
  await queue.worker.execute(claim, {
    component: executor.component,
    policy: executor.policy,
    contained: true,
    execute,
  });
  if (!isCommitted) await db.transaction((tx) => deleteEdit(tx, claim));
  if (failure) throw failure.error;
}
