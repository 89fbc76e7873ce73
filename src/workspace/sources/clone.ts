import { rm } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Limits } from "../../checkpoint/format/object.js";
import { messageOf } from "../../core/errors.js";
import { deepen, type Fetched, fetchArguments } from "./deepen.js";
import { tooLarge } from "./entries.js";
import type { FetchJob } from "./fetch-job.js";
import { type Git, gitWithToken } from "./git.js";
import { addTextConfig } from "./git-config.js";
import { DEFAULT_DEPTH } from "./history.js";
import { branchFor, isEmptyFor, listServer, type Repository } from "./listing.js";
import { addObjects, initRepository } from "./new-repository.js";

/** Holds a ref that is no branch while it is fetched. Git follows tags only in a fetch that stores a ref. */
const FETCHED_REF = "refs/fetched";
const ALL_BRANCHES = "+refs/heads/*:refs/remotes/origin/*";
export const LACKS_OBJECTS = /promisor|lazy fetch|corruption on the remote side/;

/** Only a clone is told which branch an empty repository begins with. */
async function cloneEmpty(git: Git, dir: string, { url, ref = "HEAD" }: Repository, limits: Limits): Promise<void> {
  await rm(join(dir, ".git"), { recursive: true });
  await addObjects(git, dir, limits.maxBytes, ["clone", "--quiet", "--no-checkout", "--template=", "--", url, "."]);
  if (ref !== "HEAD") await git("symbolic-ref", "HEAD", `refs/heads/${ref.replace(/^refs\/heads\//, "")}`);
}

/** Not every server can give the history that is asked for: one of plain files gives all, a partial clone its tip. */
async function download({ dir, url, refspecs, ...rest }: Fetched, depth: number, limits: Limits): Promise<boolean> {
  const fetch = (commits: number): Promise<void> => {
    const args = fetchArguments(url, refspecs, ...(commits > 0 ? [`--depth=${commits}`] : []));
    return addObjects(rest.gitIn(dir), dir, limits.maxBytes, args);
  };
  try {
    await fetch(depth);
    return true;
  } catch (error) {
    if (/dumb http transport/.test(messageOf(error))) await fetch(0);
    else if (LACKS_OBJECTS.test(messageOf(error)))
      await initRepository(rest.gitIn(dir), dir, rest.objectFormat).then(() => fetch(1));
    else throw error;
    return false;
  }
}

/** Asked before the checkout: a small pack can hold more than the host's disk does. */
function checkSize(git: Git, { maxBytes, maxEntries }: Limits): Promise<void> {
  return git.stream(["ls-tree", "-r", "-t", "-l", "HEAD"], async (input) => {
    let [entries, bytes] = [0, 0];
    for await (const line of createInterface({ input })) {
      bytes += Number(/^\d+ blob \w+ +(\d+)\t/.exec(line)?.[1] ?? 0);
      if (bytes > maxBytes) throw tooLarge("The repository", `maxBytes is ${maxBytes}`);
      if (++entries > maxEntries) throw tooLarge("The repository", `maxEntries is ${maxEntries}`);
    }
  });
}

/** An old server gives only what a ref names. The commit is then looked for in all of its history, as git does. */
async function downloadAll(fetched: Fetched, commit: string, limits: Limits): Promise<false> {
  await download({ ...fetched, refspecs: [ALL_BRANCHES, "+refs/tags/*:refs/tags/*"] }, 0, limits);
  await fetched.gitIn(fetched.dir)("update-ref", FETCHED_REF, commit);
  return false;
}

/**
 * Makes in `dir` what `git clone` would, with only the ref's own branch and the default one. `searchBranches` allows
 * all branches, if the server gives a commit in no other way.
 */
export async function clone(
  dir: string,
  repository: Repository,
  { access, limits, signal, onProgress }: FetchJob,
  { searchBranches = false } = {},
): Promise<void> {
  const { url, ref = "HEAD", depth } = repository;
  const token = await access.token(url);
  const gitIn = (cwd: string): Git => gitWithToken(cwd, signal, { token, onProgress });
  const git = gitIn(dir);
  // So that git does not go looking for a repository above the temporary folder, and read its configuration.
  await initRepository(git, dir, "sha1");
  const listing = await listServer(git, repository);
  const { defaultBranch, hasTags, objectFormat } = listing;
  if (isEmptyFor(repository, listing)) return cloneEmpty(git, dir, repository, limits);
  if (objectFormat !== "sha1") await initRepository(git, dir, objectFormat);

  const branch = branchFor(repository, listing);
  const tracked = branch ? [...new Set([branch, defaultBranch ?? branch])] : [];
  const refspecs = branch
    ? tracked.map((name) => `+refs/heads/${name}:refs/remotes/origin/${name}`)
    : [`+${ref}:${FETCHED_REF}`];
  const fetched = { dir, gitIn, url, objectFormat, refspecs, hasTags };
  const asAsked = await download(fetched, depth ?? DEFAULT_DEPTH, limits).catch((error: unknown) => {
    if (!searchBranches || !/unadvertised object/.test(messageOf(error))) throw error;
    return downloadAll(fetched, ref, limits);
  });
  if (branch) await git("symbolic-ref", "HEAD", `refs/heads/${branch}`);
  const start = branch ? ["HEAD", `refs/remotes/origin/${branch}`] : ["--no-deref", "HEAD", `${FETCHED_REF}^{commit}`];
  await git("update-ref", ...start);
  if (asAsked && depth === undefined) await deepen(fetched, limits, signal);
  if (!branch) await git("update-ref", "-d", FETCHED_REF);
  else if (defaultBranch) await git("symbolic-ref", "refs/remotes/origin/HEAD", `refs/remotes/origin/${defaultBranch}`);

  await checkSize(git, limits);
  // Not quiet, so that a long checkout reports its progress.
  await git("reset", "--hard");
  await addTextConfig(dir, {
    "remote.origin.url": url,
    "remote.origin.fetch": ALL_BRANCHES,
    ...(branch && { [`branch.${branch}.remote`]: "origin", [`branch.${branch}.merge`]: `refs/heads/${branch}` }),
  });
}
