import type { Attempt } from "../../queue/attempt.js";
import { commit } from "../commit.js";
import { acquireComputer, rollBack } from "../computer.js";
import { HoldGuard } from "../hold-guard.js";
import type { SandboxedAgent } from "../sandboxed-agent.js";
import { beginSession } from "../workspace.js";

/** Builds an environment: a session's start, with no turn and no service after it. */
export async function runBuild(attempt: Attempt, agent: SandboxedAgent): Promise<void> {
  const turn = await acquireComputer(attempt, { ...agent, announce: false });
  const guard = new HoldGuard(turn);
  try {
    await beginSession(turn);
    await commit(attempt, { result: { content: "" } });
    await guard.stop();
    await agent.computers.release(turn.computer);
  } catch (error) {
    await rollBack(turn, error);
  } finally {
    await guard.stop();
  }
}
