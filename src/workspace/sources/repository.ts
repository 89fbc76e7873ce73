import type { Limits } from "../../checkpoint/format/object.js";
import { messageOf } from "../../core/errors.js";
import type { Checkout, RepositoryAccess, WorkspaceProgress } from "../../core/git.js";
import { fromLatin1, type UnpackEntry } from "../../guest/protocol/entries.js";
import { clone, LACKS_OBJECTS } from "./clone.js";
import { sourceUnavailable } from "./entries.js";
import type { CheckoutRoom, FetchJob } from "./fetch-job.js";
import { attempted, gitIn, gitWithToken } from "./git.js";
import { fillLfsFiles } from "./lfs-files.js";
import { branchFor, commitFor, headBranchOf, isEmptyFor, listServer, type Repository } from "./listing.js";
import { inScratchFolder } from "./scratch.js";
import { absorbSubmodules, fetchSubmodules } from "./submodules.js";
import { walk } from "./walk.js";

/** They are stored with the run, and a repository chooses how many there are. */
const MAX_WARNINGS = 20;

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
  /** Asked only if there are LFS files, which are left out where they would not fit. Default: `limits` alone count. */
  room?(): Promise<CheckoutRoom | undefined>;
  /** Called once, before the first entry. */
  onCheckout?(checkout: Checkout): void;
}

async function checkOutAll(
  dir: string,
  repository: Repository,
  job: FetchJob,
  options: FetchOptions,
): Promise<Checkout> {
  await clone(dir, repository, job);
  const git = gitIn(dir, job.signal);
  const commit = await attempted(git("rev-parse", "--quiet", "--verify", "HEAD"));
  const head = await attempted(git("symbolic-ref", "--quiet", "HEAD"));
  const top = { dir, url: repository.url, path: "" };
  const submodules = await fetchSubmodules(top, repository.depth, job);
  await fillLfsFiles(top, submodules, job, async () => options.room?.());
  await absorbSubmodules(submodules);
  const branch = head && fromLatin1(head).replace(/^refs\/heads\//, "");
  return { commit, branch, submodules: [...new Set(submodules.map(({ url }) => url))] };
}

/** A checkout made on the host, with its submodules and LFS files. No token is written to any of its files. */
export function repositoryEntries(
  repository: Repository,
  access: RepositoryAccess,
  limits: Limits,
  options: FetchOptions,
): AsyncGenerator<UnpackEntry> {
  const { signal, onProgress = () => {}, onWarning, onCheckout } = options;
  return inScratchFolder(async function* (dir) {
    let warnings = 0;
    const warn = (text: string): void => {
      if (++warnings <= MAX_WARNINGS) onWarning?.(text);
    };
    try {
      const checkout = await checkOutAll(
        dir,
        repository,
        { access, limits, signal, onProgress, onWarning: warn },
        options,
      );
      if (warnings > MAX_WARNINGS)
        onWarning?.(`Further warnings about submodules and LFS files are not shown: ${warnings - MAX_WARNINGS}.`);
      onCheckout?.(checkout);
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
    const listing = await listServer(gitWithToken("/", signal, { token }, { GIT_DIR: "/dev/null" }), repository);
    if (isEmptyFor(repository, listing)) return {};
    const [commit, branch] = [commitFor(repository, listing), branchFor(repository, listing)];
    return { commit, branch, defaultBranch: headBranchOf(listing) };
  } catch (error) {
    signal?.throwIfAborted();
    throw unavailable(repository.url, error);
  }
}
