import type { StagedCheckpoint } from "../../checkpoint/checkpoint.js";
import type { WarmTerms } from "../../computers/records.js";
import { toFailure } from "../../core/errors.js";
import type { PushResult, SyncResult } from "../../core/git.js";
import type { PushOperation, SyncOperation } from "../../core/workspace.js";
import type { Attempt } from "../../queue/attempt.js";
import { saveWorkspace } from "../../sessions/records.js";
import { commit } from "../commit.js";
import { commitFiles, withComputer } from "../computer-run.js";
import { withGit } from "../git-route.js";
import type { SandboxedAgent, SandboxTurn } from "../sandboxed-agent.js";
import { GitRefusal } from "./errors.js";
import { push } from "./push.js";
import { openRepository, originOf, type SessionRepository } from "./session-repository.js";
import { sync } from "./sync.js";
import { resolveTarget } from "./sync-fetch.js";

interface GitOutcome {
  push?: PushResult;
  sync?: SyncResult;
  base?: StagedCheckpoint | undefined;
}

type GitWork = (repository: SessionRepository) => Promise<GitOutcome>;

/** Does all that needs no computer, so that what fails here does not cost the session its warm one. */
async function workFor(
  attempt: Attempt,
  agent: SandboxedAgent,
  operation: PushOperation | SyncOperation,
): Promise<GitWork> {
  originOf(attempt);
  if (operation.kind === "push") return async (repository) => ({ push: await push(repository, operation) });
  const target = await attempt.step("resolve", () => resolveTarget({ attempt, agent }, operation));
  return async (repository) => {
    const { sessionId, workspace: before } = attempt.claim;
    const outcome = await sync(repository, target, operation);
    // It has new submodules.
    const { workspace } = attempt.claim;
    if (workspace && workspace !== before) await attempt.write((tx) => saveWorkspace(tx, sessionId, workspace));
    return outcome;
  };
}

/** Fails the run, and keeps its computer, which still holds the recovery point. */
async function refuse({ attempt, agent, computer }: SandboxTurn, refusal: GitRefusal): Promise<WarmTerms | undefined> {
  const warm = agent.computers.warmTerms(computer, computer.checkpoint?.bytes ?? 0);
  const result = { content: "", error: toFailure(refusal), sync: refusal.sync };
  return (await commit(attempt, { result }, { warm })).isWarm ? warm : undefined;
}

/** A push or a sync. Either can be repeated, so a lost attempt is followed by another even if the computer has a network. */
export async function runGit(
  attempt: Attempt,
  agent: SandboxedAgent,
  operation: PushOperation | SyncOperation,
): Promise<void> {
  const work = await workFor(attempt, agent, operation);
  const identity = await agent.gitIdentity(attempt.context);
  await withComputer(attempt, agent, async (turn) => {
    // Services and terminals share git's user, and so would have its way to the repository, with the operator's token.
    await turn.computer.guest.awake({ awake: false }, attempt.signal);
    const outcome = await attempt
      .step(operation.kind, () =>
        withGit(turn, { push: "none" }, async () => work(await openRepository(turn, identity))),
      )
      .catch((error: unknown) => (error instanceof GitRefusal ? error : Promise.reject(error)));
    await turn.computer.guest.awake({ awake: true }, attempt.signal);
    if (outcome instanceof GitRefusal) return refuse(turn, outcome);
    const { base, ...result } = outcome;
    return commitFiles(turn, operation.kind, result, base);
  });
}
