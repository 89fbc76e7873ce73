import type { PushResult } from "../../core/git.js";
import type { PushOperation } from "../../core/workspace.js";
import { withGit } from "../git-route.js";
import { droppedCommits, namedCommits, rewritten, type ServerRef } from "./dropped-commits.js";
import { GitRefusal } from "./errors.js";
import { refspecOf, Upstream } from "./remote.js";
import { ScratchRepository } from "./scratch.js";
import type { SessionRepository } from "./session-repository.js";
import { checkSubmodules } from "./submodule-work.js";
import { ownCommitIn, type RecordedPush, recordPush, unfinishedPushes } from "./unfinished-pushes.js";
import { advanceTo, commitOfWork, positionOf, readWork } from "./work.js";

/** Git's own words in the log of a branch that it has pushed to. */
export const PUSH_LOG_ENTRY = "update by push";

function behind(branch: string): GitRefusal {
  return new GitRefusal(
    "push_rejected",
    `The branch "${branch}" has commits that this session lacks, so nothing was pushed. Sync with "${branch}" and push again, or push to another branch.`,
  );
}

/** The ref is open for this one command, which reads none of the agent's settings. */
async function send({ git }: ScratchRepository, upstream: Upstream, commit: string, branch: string): Promise<void> {
  const ref = `refs/heads/${branch}`;
  const args = ["push", "--porcelain", "--no-verify", "--no-follow-tags", "--no-recurse-submodules"];
  // Nothing that one of the agent's filters has started may be there to use it.
  await git.turn.computer.guest.trim(git.turn.attempt.signal);
  const { ok, output, complaint } = await withGit(git.turn, { push: { ref }, lfsEnv: { PATH: git.imagePath } }, () =>
    git.attempt([...args, "--", upstream.url, `${commit}:${ref}`]),
  );
  if (ok) return;
  const [, verdict, reason] = /^!\t\S+\t\[(rejected|remote rejected)\] ?(.*)$/m.exec(output) ?? [];
  if (!verdict) throw upstream.unavailable(complaint);
  // Somebody else was faster, as git or the server finds.
  if (verdict === "rejected" || /is at \w+ but expected|reference already exists/.test(complaint)) throw behind(branch);
  throw new GitRefusal(
    "push_rejected",
    `${upstream.url} refused the push to "${branch}" ${reason?.slice(0, 500)}: ${complaint}. Check the branch's protection and the token's rights, or push to another branch.`,
  );
}

/** What an unfinished push has left on the branch. Refuses at once a branch that is ahead for any other reason. */
async function leftOn(
  { git }: ScratchRepository,
  upstream: Upstream,
  { branch, tip, heads, pushes }: { branch: string; tip: string; heads: string[]; pushes: RecordedPush[] },
): Promise<string | undefined> {
  for (const head of heads) if (await git.contains(head, tip)) return undefined;
  if (pushes.length === 0) throw behind(branch);
  await upstream.fetch([refspecOf(branch)]);
  return ownCommitIn(git, tip, heads, pushes);
}

/** A branch that is gone was most likely merged, so it can be made again, with the warning that this gives. */
async function checkDropped(
  scratch: ScratchRepository,
  repository: SessionRepository,
  ref: ServerRef,
  commit: string,
): Promise<string | undefined> {
  const dropped = await droppedCommits(scratch, repository, ref, [commit]);
  if (dropped.length === 0) return undefined;
  if (ref.tip) throw new GitRefusal("push_rejected", rewritten(ref.name, dropped, "nothing was pushed"));
  return `The branch "${ref.name}" had been deleted. The push made it again, with commits by others that the default branch lacks: ${namedCommits(dropped)}`;
}

/** Commits what is uncommitted, and moves the branch on the server forward to that. */
export function push(repository: SessionRepository, { branch, message }: PushOperation): Promise<PushResult> {
  const { git, origin, identity } = repository;
  const { attempt } = git.turn;
  return ScratchRepository.during(git, async (scratch) => {
    const upstream = new Upstream(scratch, origin.url);
    const position = await positionOf(scratch);
    const pushes = await unfinishedPushes(attempt);
    const lost = pushes.find(({ runId }) => runId === attempt.claim.runId);
    const tip = await upstream.tipOf(branch);
    const follows = tip && (await leftOn(scratch, upstream, { branch, tip, heads: position.heads, pushes }));
    const work = await readWork(scratch, position);
    await checkSubmodules(git);
    const date = lost?.date ?? Math.floor(Date.now() / 1000);
    const commit = await commitOfWork(scratch, work, { by: { identity, date }, message, follows });
    if (!commit) throw new GitRefusal("git_failed", "The session has no commit and no file to push. Run a turn first.");

    // Others may have built on it since.
    const hasArrived = tip !== undefined && lost?.commit === commit && (await scratch.git.contains(tip, commit));
    const hasToSend = tip !== commit && !hasArrived;
    if (hasToSend && tip && !(await scratch.git.contains(commit, tip))) throw behind(branch);
    const warning = hasToSend && (await checkDropped(scratch, repository, { name: branch, tip }, commit));
    // The upload of LFS objects looks for the commit there. If the server refuses it, no ref leads to it.
    await scratch.keepObjects();
    if (hasToSend) {
      await recordPush(attempt, { branch, commit, date });
      await send(scratch, upstream, commit, branch);
    }
    if (warning) attempt.report.warn(warning);
    await advanceTo(scratch, work, commit);
    await scratch.track(branch, commit, PUSH_LOG_ENTRY);
    return { branch, commit, changed: tip !== commit || hasArrived };
  });
}
