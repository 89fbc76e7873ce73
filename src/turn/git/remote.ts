import { hasCode, TurnholdError } from "../../core/errors.js";
import { DEFAULT_DEPTH, MAX_DEPTH } from "../../workspace/sources/history.js";
import { gitFailed } from "./computer-git.js";
import { type ScratchRepository, trackingRef } from "./scratch.js";

/** Holds a ref that is no branch while it is fetched. Git follows tags only in a fetch that stores a ref. */
export const FETCHED_REF = "refs/scratch/fetched";

export const refspecOf = (branch: string): string => `+refs/heads/${branch}:${trackingRef(branch)}`;

/** Two commits whose histories should meet. */
export type Lineage = [string, string];

/** A repository's server, as a scratch repository reaches it within `withGit`. */
export class Upstream {
  readonly url: string;
  readonly #scratch: ScratchRepository;
  readonly #depth: number;

  /** `depth` is how many new commits in a row a shallow history takes at first. With 0 it becomes whole. */
  constructor(scratch: ScratchRepository, url: string, depth = DEFAULT_DEPTH) {
    this.#depth = depth;
    this.#scratch = scratch;
    this.url = url;
  }

  unavailable(why: string): TurnholdError {
    if (/No space left on device/.test(why)) return gitFailed("git fetch", why);
    const remedy = "Check the ref, the token and the server, and try again.";
    return new TurnholdError("source_unavailable", `Git in the computer could not use ${this.url} (${why}). ${remedy}`);
  }

  /** The commit that a branch has there. */
  async tipOf(branch: string): Promise<string | undefined> {
    const ref = `refs/heads/${branch}`;
    const { ok, output, complaint } = await this.#scratch.git.attempt(["ls-remote", "--heads", "--", this.url, ref]);
    if (!ok) throw this.unavailable(complaint);
    const lines = Buffer.from(output, "latin1").toString().split("\n");
    return lines.map((line) => line.split("\t")).find(([, name]) => name === ref)?.[0];
  }

  /** Fetches what is missing. The history in hand is never shortened, though `--depth` alone would do that. */
  async fetch(refspecs: string[]): Promise<void> {
    const before = await this.#cuts();
    const isWhole = before.length === 0;
    if (isWhole && (this.#depth === 0 || (await this.#scratch.real.commitOf("HEAD")))) return this.#fetch(refspecs);
    if (this.#depth === 0) return this.#fetch(refspecs, "--unshallow");
    await this.#fetch(refspecs, `--depth=${this.#depth}`);
    const after = await this.#cuts();
    const input = after.map((id) => `${id}\n`).join("");
    const had = new Set(await this.#scratch.real.list(["cat-file", "--batch-check=%(objectname)"], { input }));
    const cuts = after.filter((id) => before.includes(id) || !had.has(id));
    const write = 'cat > "$1/shallow"; [ -s "$1/shallow" ] || rm "$1/shallow"';
    await this.#scratch.real.sh(write, [this.#scratch.gitDir], cuts.map((id) => `${id}\n`).join(""));
  }

  /**
   * Fetches a commit by its id, which not every server allows, or by refs that had it a moment ago. `refsFirst` is for a
   * caller who wants those as well.
   */
  async fetchCommit(commit: string, refspecs: string[], { refsFirst = false } = {}): Promise<void> {
    const isHere = async (): Promise<boolean> => (await this.#scratch.git.commitOf(commit)) !== undefined;
    const byId = [`+${commit}:refs/scratch/commit`];
    let failure: unknown;
    for (const way of refsFirst ? [refspecs, byId] : [byId, refspecs]) {
      await this.fetch(way).catch((error: unknown) => {
        if (!hasCode(error, "source_unavailable")) throw error;
        failure ??= error;
      });
      if (await isHere()) return;
    }
    await this.deepen(refspecs, isHere);
    if (!(await isHere())) throw failure ?? this.unavailable(`it no longer has the commit ${commit}`);
  }

  /** Fetches ever more of a shallow history until `isEnough`, or there is no more. `bounded` gives up as a clone would. */
  async deepen(refspecs: string[], isEnough: () => Promise<boolean>, { bounded = false } = {}): Promise<void> {
    for (let commits = Math.max(this.#depth, 4); !bounded || commits < MAX_DEPTH; commits *= 4) {
      const before = await this.#cuts();
      if (before.length === 0 || (await isEnough())) return;
      if (commits > MAX_DEPTH) return this.#fetch(refspecs, "--unshallow");
      await this.#fetch(refspecs, `--deepen=${commits}`);
      if ((await this.#cuts()).join() === before.join()) return;
    }
  }

  /** Whether each pair has a merge base, and no later one can lie behind the point where the history is cut. */
  async meet(pairs: Lineage[]): Promise<boolean> {
    const { git } = this.#scratch;
    const cuts = new Set(await this.#cuts());
    for (const [one, other] of pairs) {
      const base = await git.ask(["merge-base", one, other]);
      if (!base) return false;
      const since = Number(await git.run(["log", "-1", "--format=%ct", base]));
      const apart = (await git.list(["rev-list", "--timestamp", `${one}...${other}`])).map((line) => line.split(" "));
      if (apart.some(([time, id = ""]) => cuts.has(id) && Number(time) > since)) return false;
    }
    return true;
  }

  /** The commits whose parents the repository lacks. */
  async #cuts(): Promise<string[]> {
    const listed = await this.#scratch.real.sh('[ ! -f "$1/shallow" ] || cat "$1/shallow"', [this.#scratch.gitDir]);
    return listed.split("\n").filter(Boolean).sort();
  }

  async #fetch(refspecs: string[], ...flags: string[]): Promise<void> {
    const { git } = this.#scratch;
    const args = ["fetch", "--progress", "--no-recurse-submodules", "--no-write-fetch-head", ...flags];
    const { ok, complaint } = await git.watch([...args, "--", this.url, ...refspecs]);
    if (!ok) throw this.unavailable(complaint);
  }
}
