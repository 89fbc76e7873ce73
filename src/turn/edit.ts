import type { StagedCheckpoint } from "../checkpoint/checkpoint.js";
import { lockAwake } from "../computers/awake-records.js";
import type { SessionComputer } from "../computers/session-computer.js";
import { TurnholdError, toFailure } from "../core/errors.js";
import type { Sql } from "../db/sql.js";
import type { Attempt } from "../queue/attempt.js";
import { beginEdit, deleteEdit } from "../queue/edit-run.js";
import { joinSavepoint } from "../sessions/join-savepoint.js";
import { capture, commitCapture } from "./capture.js";
import { findChanges } from "./changes.js";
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
  await attempt.write(async (tx) => {
    const isJoined = await joinSavepoint(tx, agent.checkpoints, staged, runId);
    if (!isJoined || !(await lockAwake(tx, computer.handle.id))) throw movedOn(computer);
    await deleteEdit(tx, attempt.claim);
  });
  computer.checkpoint = staged.checkpoint;
}

async function runEdit(turn: SandboxTurn): Promise<void> {
  const { attempt, computer } = turn;
  const { checkpoint: before, savepointOf } = computer;
  const withTmp = savepointOf !== undefined;
  const staged = await attempt.step("capture", () => capture(turn, before?.conversation, { withTmp }));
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
