import { TurnholdError } from "../../core/errors.js";
import type { SyncOperation } from "../../core/workspace.js";
import type { Attempt } from "../../queue/attempt.js";
import { pastGitRuns } from "../../sessions/git-runs.js";
import type { Repository } from "../../workspace/sources/listing.js";
import { resolveRef } from "../../workspace/sources/repository.js";
import { repositoryAccess } from "../repository-access.js";
import type { SandboxTurn } from "../sandboxed-agent.js";
import { branchNameOf } from "./dropped-commits.js";
import { noRepository } from "./errors.js";
import { PUSH_LOG_ENTRY } from "./push.js";
import { FETCHED_REF, type Lineage, refspecOf, Upstream } from "./remote.js";
import { type ScratchRepository, trackingRef } from "./scratch.js";
import { originOf } from "./session-repository.js";
import type { RecordedPush } from "./unfinished-pushes.js";

/** What a sync is with. */
export interface SyncTarget {
  /** As it was given, or else the name of what stands in for it. */
  ref: string;
  /** Absent for a tag or a commit. */
  branch: string | undefined;
  defaultBranch: string | undefined;
}

export interface FetchedRef {
  commit: string;
  /** The branches that were fetched, with their commits. */
  branches: Map<string, string>;
  /** The tips of the branches that the session follows and does not push to. What has reached those is no longer its own. */
  upstream: string[];
}

/** Asked on the host, so that a ref which does not exist costs no computer. */
export async function resolveTarget(
  scope: Pick<SandboxTurn, "attempt" | "agent">,
  operation: SyncOperation,
): Promise<SyncTarget> {
  const { attempt } = scope;
  const { url, ref: own } = originOf(attempt);
  const access = repositoryAccess(scope);
  if (!access) throw noRepository(attempt.claim.sessionId);
  const ref = operation.ref ?? own;
  const { commit, branch, defaultBranch } = await resolveRef({ url, ref }, access, attempt.signal);
  if (!commit)
    throw new TurnholdError("source_unavailable", `${url} is empty, so there is nothing to sync with. Push first.`);
  return { ref: ref ?? branch ?? "HEAD", branch, defaultBranch };
}

/** A push by `session.push`. */
interface OwnPush {
  branch: string;
  commit: string;
}

/** No rewind takes one away, as it does a reflog's entry. */
async function completedPushes({ db, claim }: Attempt): Promise<OwnPush[]> {
  const past = await pastGitRuns(db, claim.sessionId);
  return past.flatMap(({ kind, ref, commit }) => (kind === "push" && commit ? { branch: ref, commit } : []));
}

/** Whatever it was pushed to: a pull request's ref follows a branch of another name. */
async function holdsPushed({ git }: ScratchRepository, tip: string, pushes: OwnPush[]): Promise<boolean> {
  const commits = await git.commitsAmong(pushes.map(({ commit }) => commit));
  if (commits.length === 0) return false;
  const input = [...commits, `^${tip}`].map((line) => `${line}\n`).join("");
  const lacking = new Set(await git.list(["rev-list", "--stdin"], { input }));
  return commits.some((commit) => !lacking.has(commit));
}

/** The agent's own `git push` is known only from the reflog. */
async function hasPushedTo({ real }: ScratchRepository, branch: string, pushes: OwnPush[]): Promise<boolean> {
  const log = await real.ask([
    "log",
    "--walk-reflogs",
    "-1",
    `--grep-reflog=^${PUSH_LOG_ENTRY}`,
    "--format=%H",
    trackingRef(branch),
    "--",
  ]);
  return Boolean(log) || pushes.some((push) => push.branch === branch);
}

/**
 * Fetches the ref, with history enough to merge it. The default branch comes too, since the ref may have merged a later
 * part of that than the session knows.
 */
export async function fetchForSync(
  scratch: ScratchRepository,
  origin: Repository,
  { ref, branch, defaultBranch }: SyncTarget,
  { heads, pushes }: { heads: string[]; pushes: RecordedPush[] },
): Promise<FetchedRef> {
  const { git, real } = scratch;
  const server = new Upstream(scratch, origin.url, origin.depth);
  const names = [...new Set([branch, defaultBranch].flatMap((name) => name ?? []))];
  const refspecs = [...names.map(refspecOf), ...(branch ? [] : [`+${ref}:${FETCHED_REF}`])];
  await server.fetch(refspecs);
  const commit = await git.commitOf(branch ? trackingRef(branch) : FETCHED_REF);
  if (!commit) throw server.unavailable(`"${ref}" is not a commit`);

  const branches = new Map<string, string>();
  const known: Lineage[] = [];
  for (const name of names) {
    const [was, is] = [await real.commitOf(trackingRef(name)), await git.commitOf(trackingRef(name))];
    if (is) branches.set(name, is);
    if (was && is && was !== is) known.push([was, is]);
  }
  await server.deepen(refspecs, () => server.meet(heads.slice(0, 1).map((head) => [head, commit])));
  // Or the agent could not merge that branch itself.
  await server.deepen(refspecs, () => server.meet(known), { bounded: true });

  const pushed = [...pushes, ...(await completedPushes(git.turn.attempt))];
  const upstream = !branch && ref === origin.ref && !(await holdsPushed(scratch, commit, pushed)) ? [commit] : [];
  for (const name of new Set([defaultBranch, origin.ref && branchNameOf(origin.ref)])) {
    const tip = name && (await git.commitOf(trackingRef(name)));
    if (!name || !tip || (await hasPushedTo(scratch, name, pushed))) continue;
    if (name === defaultBranch || !(await holdsPushed(scratch, tip, pushed))) upstream.push(tip);
  }
  return { commit, branches, upstream };
}

/** Leaves the real repository as `git fetch` would have. */
export async function keepFetched(scratch: ScratchRepository, { commit, branches }: FetchedRef): Promise<void> {
  await scratch.keepObjects();
  for (const [branch, tip] of branches) await scratch.track(branch, tip, "fetch");
  await scratch.keepTags([commit, ...branches.values()]);
}
