import { messageOf } from "../../core/errors.js";
import type { RepositoryAccess } from "../../core/git.js";
import { progressTo } from "../../queue/workspace-progress.js";
import { pastGitRuns } from "../../sessions/git-runs.js";
import { clone } from "../../workspace/sources/clone.js";
import type { FetchJob } from "../../workspace/sources/fetch-job.js";
import { attempted, gitIn } from "../../workspace/sources/git.js";
import { inScratchFolder } from "../../workspace/sources/scratch.js";
import { fetchSubmodules } from "../../workspace/sources/submodules.js";
import { repositoryAccess } from "../repository-access.js";
import type { SandboxTurn } from "../sandboxed-agent.js";

/**
 * Without an `allowRepository` rule, to name a repository as a submodule is to get it. The computer's word on what the
 * server names is worth nothing, and the agent's own `.gitmodules` may have been pushed there. So the host looks for itself.
 */

/** Why a URL that the session does not have yet may not become one of its submodules. Undefined if it may. */
export type NewSubmoduleCheck = (url: string) => Promise<string | undefined>;

/** Something on the server that the session cannot have written. */
type TrustedRef = { branch: string } | { commit: string };

/** Those that a new session would get, nested ones too. */
async function submodulesAt({ attempt, agent }: SandboxTurn, trusted: TrustedRef): Promise<string[]> {
  const { signal, report } = attempt;
  const access = repositoryAccess({ attempt, agent }) as RepositoryAccess;
  const { url } = access;
  const { limits } = agent.checkpoints;
  const job: FetchJob = { access, limits, signal, onProgress: progressTo(report), onWarning: () => {} };
  const found = inScratchFolder(async function* (dir) {
    const isBranch = "branch" in trusted;
    await clone(dir, { url, ref: isBranch ? trusted.branch : trusted.commit, depth: 1 }, job, {
      searchBranches: !isBranch,
    });
    // If the branch is gone, a tag of its name has been taken for it.
    if (isBranch && !(await attempted(gitIn(dir, signal)("symbolic-ref", "--quiet", "HEAD")))) return;
    yield* await fetchSubmodules({ dir, url, path: "" }, 1, job);
  });
  const urls: string[] = [];
  for await (const submodule of found) urls.push(submodule.url);
  return urls;
}

/** Nothing is fetched before a URL is asked about, and then only once. */
function checkAgainst(turn: SandboxTurn, refs: () => Promise<TrustedRef[]>, refusal: string): NewSubmoduleCheck {
  if (turn.agent.allowRepository) return async () => undefined;
  const fetched = new Map<string, Promise<string[]>>();
  let trusted: Promise<TrustedRef[]> | undefined;
  return async (url) => {
    trusted ??= refs();
    let failure: string | undefined;
    for (const ref of await trusted) {
      const key = JSON.stringify(ref);
      const urls = fetched.get(key) ?? submodulesAt(turn, ref);
      fetched.set(key, urls);
      try {
        if ((await urls).includes(url)) return undefined;
      } catch (error) {
        turn.attempt.signal.throwIfAborted();
        failure = `the host could not check that the server names it (${messageOf(error)})`;
      }
    }
    return failure ?? refusal;
  };
}

/** For a session that has had no turn: those of the commit that its caller asked for. */
export function submodulesOfCommit(turn: SandboxTurn, commit: string): NewSubmoduleCheck {
  return checkAgainst(turn, async () => [{ commit }], "the host could not fetch it as a submodule of that commit");
}

/**
 * Those of the default branch and of the one that the session began on, unless it can have written to them. Any other
 * ref, such as a pull request's, can hold the session's commits without a push to it.
 */
export function submodulesOfUpstream(
  turn: SandboxTurn,
  url: string,
  defaultBranch: string | undefined,
): NewSubmoduleCheck {
  const { attempt, agent } = turn;
  const { db, claim, context } = attempt;
  // A rule that fails now may have allowed it before.
  const mayPushTo = (branch: string): Promise<boolean> =>
    (async () => (await agent.allowPush?.(url, `refs/heads/${branch}`, context)) === true)().catch(() => true);
  const unwritten = async (): Promise<TrustedRef[]> => {
    const pushes = (await pastGitRuns(db, claim.sessionId)).filter(({ kind }) => kind === "push");
    const refs: TrustedRef[] = [];
    for (const branch of new Set([defaultBranch, claim.workspace?.branch]))
      if (branch && !pushes.some(({ ref }) => ref === branch) && !(await mayPushTo(branch))) refs.push({ branch });
    return refs;
  };
  return checkAgainst(
    turn,
    unwritten,
    "a new submodule needs a workspaces.allowRepository rule, unless it can be fetched as one of the default branch or the session's own, and the session cannot have pushed to that",
  );
}
