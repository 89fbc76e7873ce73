import type { Limits } from "../../checkpoint/format/object.js";
import { attempted, type Git, linesOf } from "./git.js";

export const DEFAULT_DEPTH = 50;

/** How far history is followed to reach a tag, or the point where two branches parted. */
export const MAX_DEPTH = 10_000;

/** The room for what a session can start without: older history, and the second copy of each LFS file. */
export const spareBytes = ({ maxBytes }: Limits): number => Math.min(maxBytes / 8, 2 ** 28);

/** Commits with their parents, each before its parents. */
export type Commits = Map<string, string[]>;

async function listCommits(git: Git, revisions: string[], ...flags: string[]): Promise<Commits> {
  const lines = linesOf(await git.fed(revisions.join("\n"), "rev-list", "--parents", ...flags, "--stdin"));
  return new Map(lines.map((line) => line.split(" ")).map(([id = "", ...parents]) => [id, parents]));
}

const edgeOf = (commits: Commits, tips: string[]): string[] =>
  [...new Set([...tips, ...[...commits.values()].flat()])].filter((id) => !commits.has(id));

export interface Span {
  commits: Commits;
  /** As `git rev-list` takes it. */
  range: string[];
}

/**
 * The commits that git must see with their parents in order to count exactly from any of `tips` to any other, as
 * `git describe` and "ahead 2, behind 1" do. Undefined if they have no common ancestor, or one that is too far away.
 */
export async function spanOf(git: Git, tips: string[]): Promise<Span | undefined> {
  const above = async (ids: string[]): Promise<Span | undefined> => {
    const base = await attempted(git("merge-base", "--octopus", ...ids));
    if (!base) return undefined;
    const range = [...tips, `^${base}`];
    const commits = await listCommits(git, range, `--max-count=${MAX_DEPTH}`);
    return commits.size < MAX_DEPTH ? { commits, range } : undefined;
  };
  const span = await above(tips);
  const edge = span ? edgeOf(span.commits, tips) : [];
  // A merged branch that began before the common ancestor must be seen to, or its starting point is counted too.
  return edge.length > 1 ? above(edge) : span;
}

/** The tags that `git describe` names, without `--tags` and with it. */
export async function describingTags(git: Git): Promise<(string | undefined)[]> {
  const names = await Promise.all([[], ["--tags"]].map((flags) => attempted(git("describe", "--abbrev=0", ...flags))));
  return names.map((name) => name && `refs/tags/${name}`);
}

/** The `--depth` at which a fetch of `tips` brings all of a span. */
export function depthOf({ commits }: Span, tips: string[]): number {
  const seen = new Set(tips);
  let depth = 1;
  for (let level = tips; level.some((id) => commits.has(id)); depth++)
    level = level.flatMap((id) => commits.get(id) ?? []).filter((id) => !seen.has(id) && seen.add(id));
  return depth;
}

export interface GitHistory {
  commits: Set<string>;
  /** Those whose parents are left out. */
  shallow: string[];
}

/**
 * The latest commits of `tips[0]`, the other tips, and what lies between them. It reaches out to as many of the groups
 * of commits in `wanted` as there is room for, the first group first.
 */
export async function chooseHistory(git: Git, tips: string[], wanted: string[][], limits: Limits): Promise<GitHistory> {
  const whole = await listCommits(git, tips.slice(0, 1), `--max-count=${DEFAULT_DEPTH - 1}`);
  const fits = async ({ commits, range }: Span): Promise<boolean> => {
    if ([...commits.keys()].every((id) => whole.has(id))) return true;
    const measure = ["rev-list", "--objects", "--missing=allow-any", "--disk-usage", "--stdin"];
    return Number(await git.fed(range.join("\n"), ...measure)) <= spareBytes(limits);
  };
  let reached = tips.slice(0, 1);
  for (const group of [tips, ...wanted]) {
    const next = [...new Set([...reached, ...group])];
    const span = next.length > reached.length && (await spanOf(git, next));
    if (!span || !(await fits(span))) continue;
    reached = next;
    for (const [id, parents] of span.commits) whole.set(id, parents);
  }
  const edge = await listCommits(git, edgeOf(whole, [...tips, ...reached]), "--no-walk");
  return {
    commits: new Set([...whole.keys(), ...edge.keys()]),
    shallow: [...edge].filter(([, parents]) => parents.length > 0).map(([id]) => id),
  };
}
