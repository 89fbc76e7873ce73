import { setTimeout as sleep } from "node:timers/promises";
import { releasePacks } from "../checkpoint/collect.js";
import { isSaveDue } from "../computers/awake-timing.js";
import { hasResidents } from "../computers/session-computer.js";
import { joinSavepoint } from "../sessions/join-savepoint.js";
import { capture } from "./capture.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

const TICK_MS = 500;

async function save(turn: SandboxTurn): Promise<void> {
  const { attempt, agent, computer } = turn;
  const { signal, savepoint, claim } = attempt;
  const { guest, checkpoint } = computer;
  if (!checkpoint || checkpoint.id !== savepoint?.checkpointId) return;
  if (!(await guest.activity({ baseRoot: checkpoint.root }, signal)).changed) return;
  await guest.hold({ moment: "other" }, signal);
  const staged = await capture(turn, checkpoint.conversation, { withTmp: true });
  await attempt.write(async (tx) => {
    await joinSavepoint(tx, agent.checkpoints, staged, claim.runId);
    if (staged.storedBytes > 0) await releasePacks(tx, staged);
  });
  attempt.savepoint = { ...savepoint, checkpointId: staged.id };
  computer.checkpoint = staged.checkpoint;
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
  const times = { lookedAt: performance.now(), editedAt: Number.NEGATIVE_INFINITY };
  while (await sleep(TICK_MS, !attempt.isPlanning, { signal: answered }).catch(() => false)) {
    const now = performance.now();
    if (!hasResidents(computer) || !isSaveDue(computer.streams, times, now)) continue;
    const before = computer.checkpoint;
    await save(turn).catch(onFailure);
    times.lookedAt = now;
    if (computer.checkpoint !== before) times.editedAt = now;
  }
}
