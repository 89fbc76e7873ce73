import { rm } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Limits } from "../../checkpoint/format/object.js";
import { messageOf } from "../../core/errors.js";
import type { Checkout, RepositoryAccess, WorkspaceProgress } from "../../core/git.js";
import { fromLatin1, toLatin1, type UnpackEntry } from "../../guest/protocol/entries.js";
import { deepen, type Fetched, fetchArguments } from "./deepen.js";
import { sourceUnavailable, tooLarge } from "./entries.js";
import { namesLfs, standInForLfs } from "./filters.js";
import { attempted, type Git, gitIn } from "./git.js";
import { addConfig } from "./git-config.js";
import { DEFAULT_DEPTH } from "./history.js";
import { branchFor, commitFor, headBranchOf, isEmptyFor, listServer, type Repository } from "./listing.js";
import { addObjects, initRepository } from "./new-repository.js";
import { inScratchFolder } from "./scratch.js";
import { walk } from "./walk.js";

/** Holds a ref that is no branch while it is fetched. Git follows tags only in a fetch that stores a ref. */
const FETCHED_REF = "refs/fetched";
const LACKS_OBJECTS = /promisor|lazy fetch|corruption on the remote side/;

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

/** Makes in `dir` what `git clone` would, with only the ref's own branch and the default one. */
async function clone(
  { dir, gitIn }: Pick<Fetched, "dir" | "gitIn">,
  repository: Repository,
  limits: Limits,
  signal: AbortSignal | undefined,
): Promise<void> {
  const { url, ref = "HEAD", depth } = repository;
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
  const asAsked = await download(fetched, depth ?? DEFAULT_DEPTH, limits);
  if (branch) await git("symbolic-ref", "HEAD", `refs/heads/${branch}`);
  const start = branch ? ["HEAD", `refs/remotes/origin/${branch}`] : ["--no-deref", "HEAD", `${FETCHED_REF}^{commit}`];
  await git("update-ref", ...start);
  if (asAsked && depth === undefined) await deepen(fetched, limits, signal);
  if (!branch) await git("update-ref", "-d", FETCHED_REF);
  else if (defaultBranch) await git("symbolic-ref", "refs/remotes/origin/HEAD", `refs/remotes/origin/${defaultBranch}`);

  await checkSize(git, limits);
  await git("reset", "--quiet", "--hard");
  const settings = {
    "remote.origin.url": url,
    "remote.origin.fetch": "+refs/heads/*:refs/remotes/origin/*",
    ...(branch && { [`branch.${branch}.remote`]: "origin", [`branch.${branch}.merge`]: `refs/heads/${branch}` }),
  };
  await addConfig(
    dir,
    Object.entries(settings).map(([key, value]) => [toLatin1(key), toLatin1(value)]),
  );
  if (await namesLfs(git)) await standInForLfs(dir);
}

/** A token alone is a password for the user that GitHub and most others accept; `user:token` names another. */
function authorization(token: string | undefined): Record<string, string> {
  if (!token) return {};
  const basic = Buffer.from(token.includes(":") ? token : `x-access-token:${token}`).toString("base64");
  return { "http.extraHeader": `Authorization: Basic ${basic}` };
}

function unavailable(url: string, error: unknown): Error {
  const remedy = LACKS_OBJECTS.test(messageOf(error))
    ? "It lacks files of that ref, as a partial clone does. Check the ref out there, or name the repository that it was cloned from."
    : "Check the URL, the ref and the token. Redirects are not followed.";
  return sourceUnavailable(url, error, remedy);
}

export interface FetchOptions {
  signal?: AbortSignal | undefined;
  onProgress?(progress: WorkspaceProgress): void;
  /** For a submodule that is left empty, or LFS files that are left as pointers. */
  onWarning?(text: string): void;
  /** Called once, before the first entry. */
  onCheckout?(checkout: Checkout): void;
}

/** A checkout made on the host. The token is only ever in the environment of the host's git. */
export function repositoryEntries(
  repository: Repository,
  access: RepositoryAccess,
  limits: Limits,
  { signal, onCheckout }: FetchOptions,
): AsyncGenerator<UnpackEntry> {
  return inScratchFolder(async function* (dir) {
    const token = await access.token(repository.url);
    try {
      await clone({ dir, gitIn: (cwd) => gitIn(cwd, signal, authorization(token)) }, repository, limits, signal);
      const git = gitIn(dir, signal);
      const commit = await attempted(git("rev-parse", "--quiet", "--verify", "HEAD"));
      const head = await attempted(git("symbolic-ref", "--quiet", "HEAD"));
      onCheckout?.({ commit, branch: head && fromLatin1(head).replace(/^refs\/heads\//, ""), submodules: [] });
      yield* walk(dir);
    } catch (error) {
      signal?.throwIfAborted();
      throw unavailable(repository.url, error);
    }
  });
}

export interface ResolvedRef {
  /** Absent for an empty repository. */
  commit?: string | undefined;
  /** Absent for a tag or a commit. */
  branch?: string | undefined;
  defaultBranch?: string | undefined;
}

/** Asks the server what `repositoryEntries` would check out now. */
export async function resolveRef(
  repository: Repository,
  access: Pick<RepositoryAccess, "token">,
  signal: AbortSignal | undefined,
): Promise<ResolvedRef> {
  const token = await access.token(repository.url);
  try {
    // With no repository, so that git reads the configuration of none that it happens to be in.
    const listing = await listServer(gitIn("/", signal, authorization(token), { GIT_DIR: "/dev/null" }), repository);
    if (isEmptyFor(repository, listing)) return {};
    const [commit, branch] = [commitFor(repository, listing), branchFor(repository, listing)];
    return { commit, branch, defaultBranch: headBranchOf(listing) };
  } catch (error) {
    signal?.throwIfAborted();
    throw unavailable(repository.url, error);
  }
}
