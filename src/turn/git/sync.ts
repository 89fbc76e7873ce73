import type { StagedCheckpoint } from "../../checkpoint/checkpoint.js";
import type { SyncResult } from "../../core/git.js";
import type { SyncOperation } from "../../core/workspace.js";
import { fromLatin1 } from "../../guest/protocol/entries.js";
import { baseCommitOf } from "./base-commit.js";
import { gitFailed } from "./computer-git.js";
import { droppedCommits, rewritten } from "./dropped-commits.js";
import { GitRefusal, listed } from "./errors.js";
import { captureCommit, currentBase } from "./move-base.js";
import { submodulesOfUpstream } from "./new-submodules.js";
import { overwrittenFiles } from "./overwritten-files.js";
import { ScratchRepository, unmergedPaths } from "./scratch.js";
import { ownEmailsOf, type SessionRepository } from "./session-repository.js";
import { submodulesOf, withCleanSubmodules } from "./submodule-work.js";
import { updateSubmodules } from "./submodules.js";
import { switchTo, writeFiles } from "./switch.js";
import { type FetchedRef, fetchForSync, keepFetched, type SyncTarget } from "./sync-fetch.js";
import { ownCommitIn, unfinishedPushes } from "./unfinished-pushes.js";
import {
  type Authorship,
  advanceTo,
  commitOfWork,
  makeCommit,
  positionOf,
  readWork,
  type SessionWork,
} from "./work.js";

/** What a sync is going to do. Finding that out changes nothing. */
interface SyncPlan {
  work: SessionWork;
  fetched: FetchedRef;
  /** The commit with the session's work. Absent if it has none at all. */
  own: string | undefined;
  /** Absent if there are conflicts. */
  merged: string | undefined;
  /** Absent if the base stays. */
  base: string | undefined;
}

export interface SyncOutcome {
  sync: SyncResult;
  base: StagedCheckpoint | undefined;
}

const mergeMessage = ({ ref }: SyncTarget): string => `Merge ${ref}`;

async function merge(
  scratch: ScratchRepository,
  own: string | undefined,
  theirs: string,
  { message, by }: { message: string; by: Authorship },
): Promise<{ merged?: string; conflicts: string[] }> {
  const { git } = scratch;
  if (!own || (await git.contains(theirs, own))) return { merged: theirs, conflicts: [] };
  if (await git.contains(own, theirs)) return { merged: own, conflicts: [] };
  const { tree, conflicts } = await scratch.merge(own, theirs);
  return { merged: tree && (await makeCommit(git, tree, [own, theirs], message, by)), conflicts };
}

function conflictWith(sync: SyncResult): GitRefusal {
  const refusal = new GitRefusal(
    "merge_conflict",
    `The session's work conflicts with "${sync.ref}" in ${listed(sync.conflicts)}, so nothing was changed. Sync again with keepConflicts, and have the next turn resolve them.`,
  );
  return Object.assign(refusal, { sync });
}

function wouldOverwrite(sync: SyncResult): GitRefusal {
  const refusal = new GitRefusal(
    "merge_conflict",
    `"${sync.ref}" would overwrite files that git does not track here, so nothing was changed: ${listed(sync.conflicts)}. Have a turn move or delete them, or stage them with git add -f to merge them, and sync again.`,
  );
  return Object.assign(refusal, { sync });
}

async function planSync(
  scratch: ScratchRepository,
  repository: SessionRepository,
  target: SyncTarget,
  { keepConflicts }: SyncOperation,
): Promise<SyncPlan> {
  const { git, origin, identity } = repository;
  const work = await readWork(scratch, await positionOf(scratch));
  const pushes = await unfinishedPushes(git.turn.attempt);
  const fetched = await fetchForSync(scratch, origin, target, { heads: work.heads, pushes });
  const { commit } = fetched;
  const name = target.branch ?? target.ref;
  const dropped = await droppedCommits(scratch, repository, { name, tip: commit }, work.heads);
  if (dropped.length > 0) throw new GitRefusal("git_failed", rewritten(name, dropped, "nothing was changed"));
  const oldBase = await currentBase(git);
  const [head] = work.heads;
  // A session that began with an empty repository has a first commit of its own.
  if (oldBase && head && !(await scratch.git.ask(["merge-base", head, commit])))
    throw new GitRefusal(
      "git_failed",
      `"${target.ref}" has no history in common with the session. Sync with another ref.`,
    );

  const by = { identity, date: Math.floor(Date.now() / 1000) };
  const follows = await ownCommitIn(scratch.git, commit, work.heads, pushes);
  const own = await commitOfWork(scratch, work, { by, follows });
  const { merged, conflicts } = await merge(scratch, own, commit, { message: mergeMessage(target), by });
  const overwritten = await overwrittenFiles(scratch, { own, theirs: commit, merged });
  if (overwritten.length > 0) throw wouldOverwrite(resultOf(target, commit, overwritten));
  if (!merged && !keepConflicts) throw conflictWith(resultOf(target, commit, conflicts));

  const base = await baseCommitOf(scratch, {
    tips: own ? [own, commit] : [commit],
    upstream: oldBase ? [oldBase, ...fetched.upstream] : fetched.upstream,
    ownEmails: await ownEmailsOf(repository),
  });
  return { work, fetched, own, merged, base: base === oldBase ? undefined : base };
}

/** Enough for a person or a model to go on with. `git status` has the rest. */
const MAX_CONFLICTS = 1000;

function resultOf({ ref }: SyncTarget, commit: string, conflicts: string[]): SyncResult {
  return { ref, commit, conflicts: conflicts.slice(0, MAX_CONFLICTS).map((path) => fromLatin1(path.slice(0, 4096))) };
}

/** Leaves the merge under way in the workspace, and gives its conflicts. */
async function mergeInPlace(
  { git }: SessionRepository,
  { work, fetched }: SyncPlan,
  target: SyncTarget,
): Promise<string[]> {
  const env = {
    GIT_CONFIG_COUNT: "1",
    GIT_CONFIG_KEY_0: `branch.${work.branch ?? "HEAD"}.mergeOptions`,
    GIT_CONFIG_VALUE_0: "",
  };
  const flags = ["--no-commit", "--no-ff", "--no-autostash", "--no-verify-signatures", "--allow-unrelated-histories"];
  const merge = ["merge", ...flags, "-m", mergeMessage(target), fetched.commit];
  const { ok, complaint } = await writeFiles(git.with({ env }), merge);
  const conflicts = await unmergedPaths(git);
  if (!ok && conflicts.length === 0) throw gitFailed("git merge", complaint);
  return conflicts;
}

/** Brings the workspace, whose work is committed, to the merge, and captures the new base on the way. */
async function carryOut(repository: SessionRepository, plan: SyncPlan, target: SyncTarget): Promise<SyncOutcome> {
  const { git, origin } = repository;
  const { work, fetched, own, merged } = plan;
  const refusalOfNew = submodulesOfUpstream(git.turn, origin.url, target.defaultBranch);
  const declared = { url: origin.url, declaredIn: [fetched.commit, ...fetched.upstream], refusalOfNew };
  const moving = async <Result>(move: () => Promise<Result>): Promise<Result> => {
    const before = await submodulesOf(git);
    const result = await move();
    await updateSubmodules(git, { ...declared, before });
    return result;
  };
  const head = merged ?? (own as string);
  const goHome = (): Promise<void> =>
    moving(() => switchTo(git, head, work.branch ? ["-B", work.branch] : ["--detach"]));
  await goHome();
  const base = plan.base
    ? await captureCommit(git, plan.base, {
        // None is removed, since the session still has it.
        arrive: () => updateSubmodules(git, declared),
        leave: goHome,
      })
    : undefined;
  const conflicts = merged ? [] : await moving(() => mergeInPlace(repository, plan, target));
  return { sync: resultOf(target, fetched.commit, conflicts), base };
}

/** Merges a ref of the server's into the session's work, and finds the base that keeps the diff the session's own. */
export async function sync(
  repository: SessionRepository,
  target: SyncTarget,
  operation: SyncOperation,
): Promise<SyncOutcome> {
  const { git } = repository;
  const { plan, isIdle } = await ScratchRepository.during(git, async (scratch) => {
    const plan = await planSync(scratch, repository, target, operation);
    const { work, own, merged, base } = plan;
    // With nothing to bring in, what is uncommitted can wait for a push and its message.
    const isIdle = !base && merged === own && (await containsFetched(scratch, plan));
    await keepFetched(scratch, plan.fetched);
    if (own && !isIdle) await advanceTo(scratch, work, own);
    return { plan, isIdle };
  });
  if (isIdle) return { sync: resultOf(target, plan.fetched.commit, []), base: undefined };
  return withCleanSubmodules(git, () => carryOut(repository, plan, target));
}

async function containsFetched({ git }: ScratchRepository, { work: { heads }, fetched }: SyncPlan): Promise<boolean> {
  return heads[0] !== undefined && git.contains(heads[0], fetched.commit);
}
