import { randomUUID } from "node:crypto";
import type { Conversation, StagedCheckpoint } from "../checkpoint/checkpoint.js";
import type { TurnResult } from "../harness/turn.js";
import type { Attempt } from "../queue/attempt.js";
import { cancelled } from "../queue/lease.js";
import type { RunResult } from "../queue/records.js";
import type { Publication } from "../sessions/publish.js";
import { writerOf } from "./capture.js";
import { findChanges, recoveryPointOf } from "./changes.js";
import { commit } from "./commit.js";
import type { SandboxedAgent } from "./sandboxed-agent.js";

/** Commits work that the agent did not finish. */

function resultOf({ nativeId, harnessVersion }: Omit<Conversation, "harness">): Partial<RunResult> {
  return { stopReason: "interrupted", metadata: { conversation: { nativeId, harnessVersion } } };
}

/** It has no content of its own, so the run's is all the text that it streamed. No schema is checked. */
export function interruptedAnswer(result: TurnResult): Partial<RunResult> {
  return { ...resultOf(result), model: result.model };
}

/** Completes a run with a stored savepoint or draft as its turn's checkpoint. No byte is copied. */
export async function commitUnfinished(
  attempt: Attempt,
  agent: Pick<SandboxedAgent, "checkpoints" | "announce">,
  checkpointId: string,
  ending?: Partial<RunResult>,
): Promise<void> {
  const { checkpoints, announce } = agent;
  const checkpoint = { ...(await checkpoints.open(checkpointId, attempt.claim, attempt.signal)), id: randomUUID() };
  const { id, bytes, entries, conversation } = checkpoint;
  const staged: StagedCheckpoint = {
    ...{ id, bytes, entries, checkpoint, baseId: checkpointId, writer: writerOf(attempt) },
    ...{ storedBytes: 0, skipped: [], skippedCount: 0, inlinePack: undefined, lastPack: undefined },
  };
  const scope = { attempt, agent, computer: {} };
  const before = await recoveryPointOf(scope);
  const { files, outputs } = await attempt.step("changes", () => findChanges(scope, before, staged, "turn"));
  const result = { ...(conversation && resultOf(conversation)), ...ending, ...files };
  const publication: Publication = { checkpoints, staged, kind: "turn", outputs, announce };
  await commit(attempt, { result }, { checkpoint: publication, outdatesWarm: true });
}

/** For a run that was interrupted while it had no computer, or that ends with its plan. */
export async function commitSavepoint(
  attempt: Attempt,
  agent: SandboxedAgent,
  ending?: Partial<RunResult>,
): Promise<void> {
  if (!attempt.savepoint) throw cancelled();
  await commitUnfinished(attempt, agent, attempt.savepoint.checkpointId, ending).catch((error: unknown) =>
    agent.computers.handBack(attempt, "unstarted", error),
  );
}
