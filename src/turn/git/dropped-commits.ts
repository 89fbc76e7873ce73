import { hasCode } from "../../core/errors.js";
import { pastGitRuns } from "../../sessions/git-runs.js";
import { AUTHORSHIP, ownCommitTest } from "./made-here.js";
import { type Lineage, Upstream } from "./remote.js";
import { type ScratchRepository, trackingRef } from "./scratch.js";
import { ownEmailsOf, type SessionRepository } from "./session-repository.js";

/** Somebody may have forced a commit off a branch for what it holds, and a merge or a push must not bring it back unasked. */

const MAX_SEEN = 200;
const MAX_NAMED = 5;
const DEFAULT_REF = "refs/scratch/default";

/** A ref on the server. */
export interface ServerRef {
  /** A branch's name, or any other ref as it was given. */
  name: string;
  /** Absent if it has been deleted. */
  tip: string | undefined;
}

export const branchNameOf = (ref: string): string => ref.replace(/^refs\/heads\//, "");

/** What the ref has had: at the session's start, at its pushes and syncs, and when the agent fetched it. */
async function seenOn(
  { git, real }: ScratchRepository,
  { origin }: SessionRepository,
  name: string,
): Promise<string[]> {
  const { db, claim } = git.turn.attempt;
  const past = (await pastGitRuns(db, claim.sessionId)).filter(({ ref }) => branchNameOf(ref) === name);
  const beganThere = name === (claim.workspace?.branch ?? origin.ref);
  const log = await real.ask([
    "log",
    "--walk-reflogs",
    `--max-count=${MAX_SEEN}`,
    "--format=%H",
    trackingRef(name),
    "--",
  ]);
  return git.commitsAmong([
    ...past.slice(0, MAX_SEEN).map(({ commit }) => commit),
    beganThere ? claim.workspace?.commit : undefined,
    await real.commitOf(trackingRef(name)),
    ...(log?.split("\n") ?? []),
  ]);
}

/** The history of these commits, but for what the default branch has now. */
async function notOnDefault(
  scratch: ScratchRepository,
  { origin }: SessionRepository,
  commits: string[],
): Promise<string[]> {
  const { git } = scratch;
  const server = new Upstream(scratch, origin.url, origin.depth);
  const refspecs = [`+HEAD:${DEFAULT_REF}`];
  // Not every server has a default branch.
  await server.fetch(refspecs).catch((error: unknown) => hasCode(error, "source_unavailable") || Promise.reject(error));
  const tip = await git.commitOf(DEFAULT_REF);
  if (!tip) return git.list(["rev-list", ...commits, "--"]);
  const pairs = commits.map((commit): Lineage => [commit, tip]);
  await server.deepen(refspecs, () => server.meet(pairs), { bounded: true });
  return git.list(["rev-list", ...commits, "--not", tip, "--"]);
}

/**
 * Other people's commits that `heads` have, and that the ref once had and now lacks. One that has only been rebased
 * does not count, and nor does one on the default branch. The ref's tip must have been fetched.
 */
export async function droppedCommits(
  scratch: ScratchRepository,
  repository: SessionRepository,
  { name, tip }: ServerRef,
  heads: string[],
): Promise<string[]> {
  const { git } = scratch;
  const seen = (await seenOn(scratch, repository, name)).filter((commit) => commit !== tip);
  const shared: string[] = [];
  for (const head of seen.length > 0 ? heads : [])
    shared.push(...((await git.ask(["merge-base", "--all", head, ...seen]))?.split("\n") ?? []));
  const kept = tip ? [tip] : [];
  if (shared.length === 0 || !(await git.run(["rev-list", "--max-count=1", ...shared, "--not", ...kept, "--"])))
    return [];

  const isOwn = await ownCommitTest(scratch.real, await ownEmailsOf(repository));
  const lacking = new Set<string>();
  for (const commit of shared) {
    const range = tip ? ["--cherry-pick", "--right-only", `${tip}...${commit}`] : [commit];
    for (const line of await git.list(["log", "--no-merges", `--format=%H ${AUTHORSHIP}`, ...range, "--"])) {
      const [, id = "", authorship = ""] = /^(\w+) (.*)$/s.exec(line) ?? [];
      if (!isOwn(authorship)) lacking.add(id);
    }
  }
  if (lacking.size === 0) return [];
  const unmerged = await notOnDefault(scratch, repository, shared);
  return unmerged.filter((id) => lacking.has(id));
}

/** For a message. */
export function namedCommits(ids: string[]): string {
  const more = ids.length > MAX_NAMED ? ` and ${ids.length - MAX_NAMED} more` : "";
  return (
    ids
      .slice(0, MAX_NAMED)
      .map((id) => id.slice(0, 12))
      .join(", ") + more
  );
}

/** The cause and the remedy, for a refusal. */
export function rewritten(name: string, dropped: string[], outcome: string): string {
  return `"${name}" has been rewritten, and no longer has commits by others that this session has (${namedCommits(dropped)}), so ${outcome}. Rewind the session to before it got them, or have a turn take them out with git rebase. To keep them, push to another branch.`;
}
