import type { Attempt } from "../queue/attempt.js";
import type { RunResult } from "../queue/records.js";
import { capture, commitCapture } from "./capture.js";
import { findChanges } from "./changes.js";
import { acquireComputer, rollBack } from "./computer.js";
import { HoldGuard } from "./hold-guard.js";
import type { SandboxedAgent, SandboxTurn } from "./sandboxed-agent.js";
import { prepareWorkspace } from "./workspace.js";

/**
 * A run that does `work` in the session's computer, with no harness, and commits what that leaves as a checkpoint of
 * this kind. `work` gives what the run's result has besides. If it throws, the computer is destroyed.
 */
export async function runInComputer(
  attempt: Attempt,
  agent: SandboxedAgent,
  kind: "upload" | "edit" | "exec",
  work: (turn: SandboxTurn) => Promise<Partial<RunResult>>,
): Promise<void> {
  const turn = await acquireComputer(attempt, agent);
  const guard = new HoldGuard(turn);
  try {
    await prepareWorkspace(turn);
    const answer = { content: "", ...(await work(turn)) };
    const staged = await attempt.step("capture", () => capture(turn, turn.computer.checkpoint?.conversation));
    const changes = await attempt.step("changes", () => findChanges(turn, turn.computer.checkpoint, staged, kind));
    const warm = await commitCapture(turn, { kind, answer, staged, changes });
    await guard.stop();
    await agent.computers.release(turn.computer, warm);
  } catch (error) {
    await rollBack(turn, error);
  } finally {
    await guard.stop();
  }
}
