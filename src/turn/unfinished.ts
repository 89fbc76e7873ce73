import { randomUUID } from "node:crypto";
import type { Conversation, StagedCheckpoint } from "../checkpoint/checkpoint.js";
import type { TurnResult } from "../harness/turn.js";
import type { Attempt } from "../queue/attempt.js";
import { cancelled } from "../queue/lease.js";
import type { RunResult } from "../queue/records.js";
import type { CurrentDraft } from "../sessions/drafts.js";
import type { Publication } from "../sessions/publish.js";
import { findHolder } from "../workspace/browse/snapshots.js";
import { writerOf } from "./capture.js";
import { findChanges } from "./changes.js";
import { commit } from "./commit.js";
import { mergeEdits } from "./draft-merge.js";
import type { SandboxedAgent } from "./sandboxed-agent.js";

/** Commits work that the agent did not finish. */

function resultOf({ nativeId, harnessVersion }: Omit<Conversation, "harness">): Partial<RunResult> {
  return { stopReason: "interrupted", metadata: { conversation: { nativeId, harnessVersion } } };
}

/** It has no content of its own, so the run's is all the text that it streamed. No schema is checked. */
export function interruptedAnswer(result: TurnResult): Partial<RunResult> {
  return { ...resultOf(result), model: result.model };
}

type Committer = Pick<SandboxedAgent, "checkpoints" | "announce">;

/** A stored savepoint or draft, to be published once more. No byte is copied. */
async function stageCopy(attempt: Attempt, { checkpoints }: Committer, storedId: string): Promise<StagedCheckpoint> {
  const checkpoint = { ...(await checkpoints.open(storedId, attempt.claim, attempt.signal)), id: randomUUID() };
  const { id, bytes, entries } = checkpoint;
  return {
    ...{ id, bytes, entries, checkpoint, baseId: storedId, writer: writerOf(attempt) },
    ...{ storedBytes: 0, skipped: [], skippedCount: 0, inlinePack: undefined, lastPack: undefined },
  };
}

/** Completes a run with `staged` as its turn's checkpoint, after the recovery point `follows`. */
async function commitAsTurn(
  attempt: Attempt,
  agent: Committer,
  { staged, follows }: { staged: StagedCheckpoint; follows: string | null },
  ending?: Partial<RunResult>,
): Promise<void> {
  const { checkpoints, announce } = agent;
  const { conversation } = staged.checkpoint;
  const scope = { attempt, agent, computer: {} };
  const before = follows ? await findHolder(checkpoints, attempt.claim.sessionId, follows) : undefined;
  const { files, outputs } = await attempt.step("changes", () => findChanges(scope, before, staged, "turn"));
  const result = { ...(conversation && resultOf(conversation)), ...ending, ...files };
  const publication: Publication = { checkpoints, staged, kind: "turn", outputs, announce, follows };
  await commit(attempt, { result }, { checkpoint: publication, outdatesWarm: true });
}

/** Completes a run with another run's draft, and the edits since. */
export async function commitDraft(attempt: Attempt, agent: Committer, draft: CurrentDraft): Promise<void> {
  const merged = await mergeEdits(attempt, agent.checkpoints, draft);
  const staged = merged ?? (await stageCopy(attempt, agent, draft.draftId));
  await commitAsTurn(attempt, agent, { staged, follows: draft.latestId });
}

/** For a run that was interrupted while it had no computer, or that ends with its plan. */
export async function commitSavepoint(
  attempt: Attempt,
  agent: SandboxedAgent,
  ending?: Partial<RunResult>,
): Promise<void> {
  if (!attempt.savepoint) throw cancelled();
  try {
    const staged = await stageCopy(attempt, agent, attempt.savepoint.checkpointId);
    await commitAsTurn(attempt, agent, { staged, follows: attempt.claim.checkpointId }, ending);
  } catch (error) {
    await agent.computers.handBack(attempt, "unstarted", error);
  }
}
