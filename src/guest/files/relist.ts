import { decodeTree, splitListing, type Tree, type TreeEntry } from "../../checkpoint/format/tree.js";

export interface Edits {
  /** All of the folder's names now, sorted. */
  names: string[];
  /** What is new or changed. Without an entry, the name has gone or is not kept. */
  changed: Map<string, TreeEntry | undefined>;
}

const firstName = (tree: Buffer): string => tree.toString("latin1", 4, 4 + tree.readUInt8(3));

/** Steps through sorted names. Each call gives those that are left and come before `limit`. */
function taker(names: string[]): (limit: string | undefined) => string[] {
  let end = 0;
  return (limit) => {
    const start = end;
    while (end < names.length && (limit === undefined || (names[end] as string) < limit)) end++;
    return names.slice(start, end);
  };
}

/**
 * The trees that `splitListing` would cut from the edited listing. A number stands for the old tree at that place,
 * which is then not even decoded: one edit in a long listing costs one part of it.
 */
export function relist(old: Buffer[], { names, changed }: Edits): (Tree | number)[] {
  if (old.length === 0) return splitListing(names.flatMap((name) => changed.get(name) ?? []));
  const [namesBefore, editsBefore] = [taker(names), taker([...changed.keys()].sort())];
  const entriesOf = (at: number): TreeEntry[] => decodeTree(old[at] as Buffer).entries;
  const parts: (TreeEntry[] | number)[] = [];
  let uncut: TreeEntry[] = [];
  for (let at = 0; at < old.length; at++) {
    const next = old[at + 1];
    const limit = next && firstName(next);
    const own = namesBefore(limit);
    if (editsBefore(limit).length === 0 && uncut.length === 0) {
      parts.push(at);
      continue;
    }
    const kept = new Map(entriesOf(at).map((entry) => [entry.name, entry]));
    const entries = uncut.concat(own.flatMap((name) => (changed.has(name) ? changed : kept).get(name) ?? []));
    // Any one more entry shows whether the last part is cut for a reason of its own, or goes on into the next tree.
    const cut = splitListing(next ? entries.concat(entries.slice(0, 1)) : entries);
    uncut = next ? (cut.pop()?.entries.slice(0, -1) ?? []) : [];
    for (const part of cut) parts.push(part.entries);
  }
  const partial = parts.length > 1;
  return parts.map((part) => {
    if (typeof part !== "number") return { partial, entries: part };
    return partial === old.length > 1 ? part : { partial, entries: entriesOf(part) };
  });
}
