import type { Entry } from "../../protocol/checkpoint/tree.js";
import { textOf } from "./names.js";
import { type Leaf, type Snapshot, sameContent } from "./snapshot.js";
import { type Filter, walk } from "./walk.js";

/** A difference that git would see. At least one side has the path. */
export interface Change {
  path: string;
  before: Leaf | undefined;
  after: Leaf | undefined;
}

export const leafOf = (entry: Entry | undefined): Leaf | undefined => (entry?.type === "folder" ? undefined : entry);

export function gitMode({ type, mode }: Leaf): string {
  if (type === "symlink") return "120000";
  return mode & 0o100 ? "100755" : "100644";
}

/**
 * Each side is taken under its own ignore rules. So the changes from A to B and from B to C add up to those from A to
 * C, which a mirror that applies each turn's patch depends on.
 */
export async function* changesBetween(from: Snapshot, to: Snapshot, filter: Filter): AsyncGenerator<Change> {
  for await (const pair of walk(from, to, { ...filter, git: true })) {
    const [before, after] = [leafOf(pair.before), leafOf(pair.after)];
    const same = sameContent(before, after) && (before && gitMode(before)) === (after && gitMode(after));
    if (!same) yield { path: pair.path, before, after };
  }
}

export function describeChange({ path, before, after }: Change): { path: string; change: "added" | "modified" | "deleted" } {
  return { path: textOf(path), change: before && after ? "modified" : after ? "added" : "deleted" };
}
