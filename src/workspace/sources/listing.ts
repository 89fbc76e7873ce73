import { TurnholdError } from "../../core/errors.js";
import type { WorkspaceOrigin } from "../../core/workspace.js";
import type { Git } from "./git.js";

export type Repository = Omit<Extract<WorkspaceOrigin, { type: "repository" }>, "type">;

/** What a server has. */
export interface ServerRefs {
  /** By whole name. An annotated tag is there again, peeled, with `^{}` after its name. */
  ids: Map<string, string>;
  branches: string[];
  /** The branch that its HEAD names, if that exists. */
  defaultBranch: string | undefined;
  /** The kinds of tag that it has: annotated ones, and any. */
  hasTags: [boolean, boolean];
  objectFormat: string;
}

const COMMIT_ID = /^([0-9a-f]{40}|[0-9a-f]{64})$/i;

export async function listServer(git: Git, { url, ref = "HEAD" }: Repository): Promise<ServerRefs> {
  const patterns = ["HEAD", "refs/heads/*", "refs/tags/*", ref, `${ref}^{}`];
  const listed = (await git("ls-remote", "--symref", "--", url, ...patterns)).toString();
  const ids = new Map(Array.from(listed.matchAll(/^(\w+)\t(.+)$/gm), ([, id = "", name = ""]) => [name, id]));
  const under = (prefix: string): string[] =>
    [...ids.keys()].flatMap((name) => (name.startsWith(prefix) ? name.slice(prefix.length) : []));
  const tags = under("refs/tags/");
  return {
    ids,
    branches: under("refs/heads/"),
    defaultBranch: /^ref: refs\/heads\/(\S+)\tHEAD$/m.exec(listed)?.[1],
    hasTags: [tags.some((name) => name.endsWith("^{}")), tags.length > 0],
    objectFormat: /^\w{64}\t/m.test(listed) ? "sha256" : "sha1",
  };
}

/** A server may have commits that it does not list, so it counts as empty only for a ref that it would list. */
export function isEmptyFor({ ref = "HEAD" }: Repository, { ids }: ServerRefs): boolean {
  return ids.size === 0 && !COMMIT_ID.test(ref) && !/^refs\/(?!heads\/)/.test(ref);
}

/** The branch that stands for HEAD. A repository may have been made for "master" and only ever been pushed "main". */
export function headBranchOf({ ids, branches, defaultBranch }: ServerRefs): string | undefined {
  if (ids.has("HEAD")) return defaultBranch;
  return branches.length === 1 ? branches[0] : branches.find((name) => name === "main" || name === "master");
}

/** Undefined for a tag or a commit. As for `git clone`, a branch goes before a tag of the same name. */
export function branchFor({ url, ref = "HEAD" }: Repository, listing: ServerRefs): string | undefined {
  const { ids, branches } = listing;
  if (COMMIT_ID.test(ref)) return undefined;
  if (ref !== "HEAD") return branches.find((name) => name === ref || `refs/heads/${name}` === ref);
  const branch = headBranchOf(listing);
  if (branch || ids.has("HEAD")) return branch;
  const some = branches.slice(0, 5).join(", ") || "a tag";
  throw new TurnholdError("source_unavailable", `${url} has no default branch. Give a ref, such as ${some}.`);
}

/** The commit that a fetch of the ref would give. */
export function commitFor(repository: Repository, listing: ServerRefs): string {
  const { ref = "HEAD" } = repository;
  if (COMMIT_ID.test(ref)) return ref.toLowerCase();
  const branch = branchFor(repository, listing);
  // In the order in which git completes a name.
  const names = branch
    ? [`refs/heads/${branch}`]
    : ["", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"].map((prefix) => prefix + ref);
  for (const name of names) {
    const id = listing.ids.get(`${name}^{}`) ?? listing.ids.get(name);
    if (id) return id;
  }
  throw new Error(`couldn't find remote ref ${ref}`);
}
