import type { StagedCheckpoint } from "../checkpoint/checkpoint.js";
import type { WarmTerms } from "../computers/records.js";
import type { Attempt } from "../queue/attempt.js";
import type { RunResult } from "../queue/records.js";
import { capture, commitCapture } from "./capture.js";
import { findChanges } from "./changes.js";
import { acquireComputer, rollBack } from "./computer.js";
import { HoldGuard } from "./hold-guard.js";
import type { SandboxedAgent, SandboxTurn } from "./sandboxed-agent.js";
import { prepareWorkspace } from "./workspace.js";

/**
 * Gives `work` the session's computer, ready for use, in a run with no harness. `work` commits, and gives the terms on
 * which the computer stays. If it throws, the computer is destroyed.
 */
export async function withComputer(
  attempt: Attempt,
  agent: SandboxedAgent,
  work: (turn: SandboxTurn) => Promise<WarmTerms | undefined>,
): Promise<void> {
  const turn = await acquireComputer(attempt, agent);
  const guard = new HoldGuard(turn);
  try {
    await prepareWorkspace(turn);
    const warm = await work(turn);
    await guard.stop();
    await agent.computers.release(turn.computer, warm);
  } catch (error) {
    await rollBack(turn, error);
  } finally {
    await guard.stop();
  }
}

/** Commits the computer's files as a checkpoint of this kind. `result` is what the run's result has besides. */
export async function commitFiles(
  turn: SandboxTurn,
  kind: "upload" | "push" | "sync" | "edit" | "exec",
  result: Partial<RunResult>,
  base?: StagedCheckpoint,
): Promise<WarmTerms | undefined> {
  const { attempt, computer } = turn;
  const staged = await attempt.step("capture", () => capture(turn, computer.checkpoint?.conversation));
  const changes = await attempt.step("changes", () => findChanges(turn, computer.checkpoint, staged, kind, base));
  return commitCapture(turn, { kind, answer: { content: "", ...result }, staged, base, changes });
}

/** A run that commits whatever `work` leaves. */
export function runInComputer(
  attempt: Attempt,
  agent: SandboxedAgent,
  kind: "upload" | "edit" | "exec",
  work: (turn: SandboxTurn) => Promise<Partial<RunResult>>,
): Promise<void> {
  return withComputer(attempt, agent, async (turn) => commitFiles(turn, kind, await work(turn)));
}
