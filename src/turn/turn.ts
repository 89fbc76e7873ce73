import type { Attempt } from "../queue/attempt.js";
import { capture, commitCapture, pauseAt } from "./capture.js";
import { findChanges } from "./changes.js";
import { acquireComputer, markIfNetworked, rollBack } from "./computer.js";
import { conversationOf, runHarness } from "./harness.js";
import { HoldGuard } from "./hold-guard.js";
import { acceptAnswer, type OutputCheck } from "./output-check.js";
import type { SandboxedAgent } from "./sandboxed-agent.js";
import { prepareWorkspace, stageAttachments } from "./workspace.js";

/** One turn in a sandbox, from the worker's claim, which is `attempt`, to the commit. */
export async function runTurn(attempt: Attempt, agent: SandboxedAgent, output: OutputCheck | undefined): Promise<void> {
  const access = await agent.modelAccess(attempt.context);
  const turn = await acquireComputer(attempt, agent);
  const guard = new HoldGuard(turn);
  try {
    await prepareWorkspace(turn);
    await markIfNetworked(turn);
    const attachments = await stageAttachments(turn);
    const { result, memoryBytes } = await runHarness(turn, access, attachments);
    const conversation = conversationOf(turn, result);
    if (result.deferred) return await pauseAt(turn, result.deferred, conversation);
    const answer = await acceptAnswer(result, output);
    const staged = await attempt.step("capture", () => capture(turn, conversation));
    const changes = await attempt.step("changes", () => findChanges(turn, staged, "turn"));
    const warm = await commitCapture(turn, { kind: "turn", answer, staged, changes, memoryBytes });
    await guard.stop();
    await agent.computers.release(turn.computer, warm);
  } catch (error) {
    await rollBack(turn, error);
  } finally {
    await guard.stop();
  }
}
