import { setTimeout as sleep } from "node:timers/promises";
import { releasePacks } from "../checkpoint/collect.js";
import { lastTrafficAt, MOST_UNSAVED_MS } from "../computers/awake-timing.js";
import { hasResidents } from "../computers/session-computer.js";
import type { HoldCall } from "../guest/protocol/messages.js";
import { leaseLost } from "../queue/lease.js";
import { joinSavepoint } from "../sessions/join-savepoint.js";
import { capture } from "./capture.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

const TICK_MS = 500;

/** Adds what has been written to the savepoint of a live pause. False if the computer does not stand for one. */
export async function joinPause(turn: SandboxTurn, moment: HoldCall["moment"], signal: AbortSignal): Promise<boolean> {
  const { attempt, agent, computer } = turn;
  const { savepoint, claim } = attempt;
  const { guest, checkpoint } = computer;
  if (!checkpoint || checkpoint.id !== savepoint?.checkpointId) return false;
  if (!(await guest.activity({ baseRoot: checkpoint.root }, signal)).changed) return true;
  await guest.hold({ moment }, signal);
  const staged = await capture(turn, checkpoint.conversation, { withTmp: true, signal });
  await attempt.writeDespiteOutage(async (tx) => {
    if (!(await joinSavepoint(tx, agent.checkpoints, staged, claim.runId))) throw leaseLost();
    if (staged.storedBytes > 0) await releasePacks(tx, staged);
  });
  attempt.savepoint = { ...savepoint, checkpointId: staged.id };
  computer.checkpoint = staged.checkpoint;
  return true;
}

/**
 * While a live harness waits for an answer, keeps its savepoint up with what services and terminals write. Resolves once
 * `answered` has aborted and nothing is being saved.
 */
export async function savePausedWrites(
  turn: SandboxTurn,
  answered: AbortSignal,
  onFailure: (error: unknown) => void,
): Promise<void> {
  const { attempt, computer } = turn;
  let lookedAt = performance.now();
  while (await sleep(TICK_MS, !attempt.isPlanning, { signal: answered }).catch(() => false)) {
    // Sooner than an edit would be, since a cancel ends a paused run at once and leaves no time for a last save.
    const isDue = lastTrafficAt(computer.streams) > lookedAt || performance.now() > lookedAt + MOST_UNSAVED_MS;
    if (!hasResidents(computer) || !isDue) continue;
    lookedAt = performance.now();
    await joinPause(turn, "other", attempt.signal).catch(onFailure);
  }
}
