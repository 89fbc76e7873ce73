import type { WarmTerms } from "../computers/records.js";
import type { Attempt } from "../queue/attempt.js";
import { stageAttachments } from "./attachments.js";
import { capture, commitCapture, conversationOf, pauseAt, pauseWithPlan } from "./capture.js";
import { findChanges, recoveryPointOf } from "./changes.js";
import { acquireComputer, markIfNetworked, releaseComputer, rollBack } from "./computer.js";
import { runHarness } from "./harness.js";
import { HoldGuard } from "./hold-guard.js";
import { acceptAnswer, type OutputCheck } from "./output-check.js";
import { OutsideEffects } from "./outside.js";
import { deniedPlan } from "./plan.js";
import { adoptDraft, announceResume, earlierOutsideCalls } from "./resume.js";
import type { SandboxedAgent } from "./sandboxed-agent.js";
import { Savepoints } from "./savepoints.js";
import { commitSavepoint, interruptedAnswer } from "./unfinished.js";
import { prepareWorkspace } from "./workspace.js";

/** One turn in a sandbox, from the worker's claim, which is `attempt`, to the commit. */
export async function runTurn(attempt: Attempt, agent: SandboxedAgent, output: OutputCheck | undefined): Promise<void> {
  await announceResume(attempt);
  if (attempt.claim.interruptRequested) return commitSavepoint(attempt, agent);
  const denied = deniedPlan(attempt);
  if (denied) return commitSavepoint(attempt, agent, denied);
  const access = await agent.modelAccess(attempt.context);
  await adoptDraft(attempt, agent);
  const earlierCalls = await earlierOutsideCalls(attempt);
  const turn = await acquireComputer(attempt, agent);
  const guard = new HoldGuard(turn);
  const outside = new OutsideEffects(turn, earlierCalls);
  const savepoints = new Savepoints(turn, outside);
  const release = (warm: WarmTerms | undefined): Promise<void> => guard.stop().then(() => releaseComputer(turn, warm));
  try {
    await prepareWorkspace(turn);
    const before = await recoveryPointOf(turn);
    if (agent.credentials === "direct") await markIfNetworked(turn);
    const attachments = await stageAttachments(turn);
    const { result, memoryBytes } = await runHarness({ ...turn, outside, savepoints }, access, attachments);
    const conversation = conversationOf(turn, result);
    if (result.deferred) return await release(await pauseAt(turn, result.deferred, conversation));
    if (attempt.isPlanning && !result.interrupted)
      return await release(await pauseWithPlan(turn, result.content, conversation));
    const answer = result.interrupted ? interruptedAnswer(result) : await acceptAnswer(result, output);
    const staged = await attempt.step("capture", () => capture(turn, conversation));
    const changes = await attempt.step("changes", () => findChanges(turn, before, staged, "turn"));
    await release(await commitCapture(turn, { kind: "turn", answer, staged, changes, memoryBytes }));
  } catch (error) {
    await rollBack(turn, error, await savepoints.takeLast(error));
  } finally {
    await guard.stop();
  }
}
