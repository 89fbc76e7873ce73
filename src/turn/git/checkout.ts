import { fromLatin1 } from "../../guest/protocol/entries.js";
import { withGit } from "../git-route.js";
import type { SandboxTurn } from "../sandboxed-agent.js";
import { ComputerGit } from "./computer-git.js";
import { submodulesOfCommit } from "./new-submodules.js";
import { FETCHED_REF, type Lineage, refspecOf, Upstream } from "./remote.js";
import { ScratchRepository, trackingRef } from "./scratch.js";
import { originOf } from "./session-repository.js";
import { submodulesOf } from "./submodule-work.js";
import { updateSubmodules } from "./submodules.js";
import { switchTo } from "./switch.js";

export interface CheckoutTarget {
  commit: string;
  /** Absent for a tag or a commit. */
  branch?: string | undefined;
  /** What the session asked for. */
  ref?: string | undefined;
  defaultBranch?: string | undefined;
  depth?: number | undefined;
  /** Discards changes to tracked files. Without it no file changes, so the commit must be the environment's own. */
  force: boolean;
}

/** Fetches what the commit needs. Gives the branches of `origin` that a clone would have, with their commits. */
async function fetchTarget(
  scratch: ScratchRepository,
  url: string,
  target: CheckoutTarget,
): Promise<Map<string, string>> {
  const { git, real } = scratch;
  const { commit, branch, ref = "HEAD", defaultBranch, depth } = target;
  const server = new Upstream(scratch, url, depth);
  const beside = branch && defaultBranch !== branch ? defaultBranch : undefined;
  const refspecs = [branch ? refspecOf(branch) : `+${ref}:${FETCHED_REF}`, ...(beside ? [refspecOf(beside)] : [])];
  await server.fetchCommit(commit, refspecs, { refsFirst: true });

  const tips = new Map(branch ? [[branch, commit]] : []);
  const besideTip = beside && (await git.commitOf(trackingRef(beside)));
  if (beside && besideTip) tips.set(beside, besideTip);
  // As far as a clone goes: to the default branch, and to the history in hand, which has the latest tag.
  const others = depth === undefined ? [await real.commitOf("HEAD"), besideTip] : [];
  const pairs = others.flatMap((other): Lineage[] => (other ? [[other, commit]] : []));
  await server.deepen(refspecs, () => server.meet(pairs), { bounded: true });
  await scratch.keepObjects();
  await scratch.keepTags([commit, ...tips.values()]);
  return tips;
}

/** With HEAD detached at the commit: replaces the branches, local and of `origin`, with those of a fresh clone. */
async function nameAsClone(
  git: ComputerGit,
  { commit, branch, defaultBranch }: CheckoutTarget,
  tips: Map<string, string>,
): Promise<void> {
  const old = await git.list(["for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes/origin"]);
  await git.run(["update-ref", "--no-deref", "--stdin"], { input: old.map((ref) => `delete ${ref}\n`).join("") });
  for (const ref of old.filter((name) => name.startsWith("refs/heads/")))
    await git.attempt(["config", "--remove-section", `branch.${fromLatin1(ref).slice("refs/heads/".length)}`]);
  if (!branch) return;
  for (const [name, tip] of tips) await git.run(["update-ref", trackingRef(name), tip]);
  if (defaultBranch && tips.has(defaultBranch))
    await git.run(["symbolic-ref", trackingRef("HEAD"), trackingRef(defaultBranch)]);
  await git.run(["update-ref", `refs/heads/${branch}`, commit]);
  await git.run(["symbolic-ref", "HEAD", `refs/heads/${branch}`]);
  await git.run(["config", `branch.${branch}.remote`, "origin"]);
  await git.run(["config", `branch.${branch}.merge`, `refs/heads/${branch}`]);
}

/**
 * Moves a computer that was restored from an environment to another commit, or to another name for its own. Untracked and
 * ignored files stay. New submodules are added to the claim's workspace, which the caller stores.
 */
export function checkOut(turn: SandboxTurn, target: CheckoutTarget): Promise<void> {
  const { commit, force } = target;
  const { url } = originOf(turn.attempt);
  return withGit(turn, { push: "none" }, async () => {
    const git = await ComputerGit.open(turn);
    const tips = await ScratchRepository.during(git, (scratch) => fetchTarget(scratch, url, target));
    const before = await submodulesOf(git);
    if (force) await switchTo(git, commit, ["--detach", "--force"]);
    else await git.run(["update-ref", "--no-deref", "HEAD", commit]);
    await nameAsClone(git, target, tips);
    // A clone has no reflog, and a sync would take the commits in this one for the session's own.
    await git.sh('rm -rf "$1/logs"', [await git.gitDir()]);
    await updateSubmodules(git, {
      url,
      declaredIn: [commit],
      refusalOfNew: submodulesOfCommit(turn, commit),
      before,
      force,
    });
  });
}
