import { AUTHORSHIP, ownCommitTest } from "./made-here.js";
import type { ScratchRepository } from "./scratch.js";
import { makeCommit } from "./work.js";

/**
 * A session's base is its history without its own commits. Where only upstream has moved, that is upstream's commit.
 * Otherwise the merges and the others' commits are made again, with the session's left out.
 */

/** With the dates of the real commits, the same history always gives the same base. */
const IDENTITY = { name: "turnhold", email: "base@turnhold.invalid" };

export interface Histories {
  /** The session's and the one that it merges. */
  tips: string[];
  /** Commits whose whole history belongs in the base, whoever wrote it. */
  upstream: string[];
  /** Any other commit by one of these authors is the session's own. */
  ownEmails: string[];
}

interface LoggedCommit {
  id: string;
  parents: string[];
  isOwn: boolean;
}

/** Each after its parents. */
async function logOf(
  { git, real }: ScratchRepository,
  { tips, upstream, ownEmails }: Histories,
): Promise<LoggedCommit[]> {
  const isOwn = await ownCommitTest(real, ownEmails);
  const format = `--format=%H %P%x00${AUTHORSHIP}`;
  const lines = await git.list(["log", "--topo-order", "--reverse", format, ...tips, "--not", ...upstream, "--"]);
  return lines.map((line) => {
    const [ids = "", ...authorship] = line.split("\0");
    const [id = "", ...parents] = ids.trim().split(" ");
    return { id, parents, isOwn: isOwn(authorship.join("\0")) };
  });
}

class BaseBuilder {
  readonly #scratch: ScratchRepository;
  /** The commits that have one of the session's in their history, each with what stands for it. Any other stands for itself. */
  readonly #without = new Map<string, string | undefined>();
  readonly #made = new Set<string>();

  constructor(scratch: ScratchRepository) {
    this.#scratch = scratch;
  }

  async build(log: LoggedCommit[], tips: string[]): Promise<string | undefined> {
    const children = new Map<string, LoggedCommit[]>();
    for (const child of log) for (const id of child.parents) children.set(id, [...(children.get(id) ?? []), child]);
    const isOthers = ({ isOwn, parents }: LoggedCommit): boolean => !isOwn && parents.length === 1;
    /** Others' commits in a row are taken as one change, from the commit before the first of them. */
    const rowStarts = new Map<string, string>();
    for (const commit of log) {
      const { id, parents, isOwn } = commit;
      if (!isOwn && !parents.some((parent) => this.#without.has(parent) || rowStarts.has(parent))) continue;
      if (!isOthers(commit)) {
        const merged = await this.#mergeAll(parents);
        this.#without.set(id, !isOwn && parents.length === 2 ? await this.#withEditsOf(commit, merged) : merged);
        continue;
      }
      const start = rowStarts.get(parents[0] as string) ?? (parents[0] as string);
      const [next, another] = children.get(id) ?? [];
      if (next && !another && isOthers(next) && !tips.includes(id)) rowStarts.set(id, start);
      else this.#without.set(id, await this.#apply(start, id));
    }
    return this.#mergeAll(tips);
  }

  #standIn(commit: string): string | undefined {
    return this.#without.has(commit) ? this.#without.get(commit) : commit;
  }

  async #mergeAll(commits: string[]): Promise<string | undefined> {
    let merged: string | undefined;
    for (const next of commits.map((commit) => this.#standIn(commit)))
      merged = merged && next ? await this.#merge(merged, next) : (merged ?? next);
    return merged;
  }

  /** In a conflict, what was merged in wins, and a real commit wins over one of ours. The diff then shows the resolution. */
  async #merge(first: string, second: string): Promise<string> {
    const { git } = this.#scratch;
    if (await git.contains(first, second)) return first;
    if (await git.contains(second, first)) return second;
    const [ours, theirs] = this.#made.has(second) && !this.#made.has(first) ? [first, second] : [second, first];
    return this.#commit(await this.#treeOf(ours, theirs), [first, second], [first, second]);
  }

  /** Adds what somebody changed within a merge, which is how it differs from the one that git makes by itself. */
  async #withEditsOf({ id, parents }: LoggedCommit, merged: string | undefined): Promise<string | undefined> {
    const [first, second] = parents as [string, string];
    // The session's side wins a conflict, so that its resolution counts as a change to the session's own lines.
    const plain = await (this.#without.has(first) ? this.#treeOf(first, second) : this.#treeOf(second, first));
    const tree = await this.#scratch.git.run(["rev-parse", `${id}^{tree}`]);
    if (tree === plain) return merged;
    const start = await this.#commit(plain, parents, [id]);
    this.#without.set(start, merged);
    return this.#apply(start, await this.#commit(tree, [start], [id]));
  }

  /** The change from `start` to `end`, but for what it does to the session's own lines. */
  async #apply(start: string, end: string): Promise<string> {
    const onto = this.#standIn(start);
    const tree = onto ? `${onto}^{tree}` : await this.#scratch.git.run(["mktree"]);
    const undone = await this.#commit(tree, [start], [start]);
    return this.#commit(await this.#treeOf(undone, end), onto ? [onto] : [], [end]);
  }

  async #treeOf(ours: string, theirs: string): Promise<string> {
    return (await this.#scratch.merge(ours, theirs, { favourOurs: true })).tree as string;
  }

  async #commit(tree: string, parents: string[], datedAs: string[]): Promise<string> {
    const { git } = this.#scratch;
    const date = Math.max(...(await git.list(["log", "--no-walk", "--format=%ct", ...datedAs, "--"])).map(Number));
    const commit = await makeCommit(git, tree, parents, "The session's base", { identity: IDENTITY, date });
    this.#made.add(commit);
    return commit;
  }
}

/** Undefined if the session has made every commit. */
export async function baseCommitOf(scratch: ScratchRepository, histories: Histories): Promise<string | undefined> {
  return new BaseBuilder(scratch).build(await logOf(scratch, histories), histories.tips);
}
