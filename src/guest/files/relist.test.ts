import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeTree, splitListing, type TreeEntry } from "../../checkpoint/format/tree.js";
import { relist } from "./relist.js";

const nameOf = (number: number) => `file-${String(number).padStart(4, "0")}`;
const entryOf = (name: string, mode: number): TreeEntry => {
  return { type: "file", name, mode, mtime: { seconds: 0n, nanoseconds: 0 }, inode: 0, extents: [] };
};

/** The trees after these edits, as `relist` gives them and as they are cut from nothing. */
function edited(count: number, edits: { from: number; length: number; remove: boolean }[]) {
  const entries = new Map(Array.from({ length: count }, (_, n) => [nameOf(2 * n), entryOf(nameOf(2 * n), 0o644)]));
  const old = splitListing([...entries.values()]).map(encodeTree);
  const changed = new Map<string, TreeEntry | undefined>();
  for (const { from, length, remove } of edits) {
    for (let n = from; n < from + length; n++) changed.set(nameOf(n), remove ? undefined : entryOf(nameOf(n), 0o600));
  }
  for (const [name, entry] of changed) entry ? entries.set(name, entry) : entries.delete(name);
  const names = [...entries.keys()].sort();
  const afresh = splitListing(names.map((name) => entries.get(name) as TreeEntry)).map(encodeTree);
  return { old, afresh, parts: relist(old, { names, changed }) };
}

test("an edited listing is cut into the very trees that a first scan would give", () => {
  const length = fc.oneof(fc.constant(1), fc.integer({ min: 1, max: 2500 }));
  const edit = fc.record({ from: fc.nat(2500), length, remove: fc.boolean() });
  fc.assert(
    fc.property(fc.nat(1200), fc.array(edit, { maxLength: 4 }), (count, edits) => {
      const { old, afresh, parts } = edited(count, edits);
      const trees = parts.map((part) => (typeof part === "number" ? (old[part] as Buffer) : encodeTree(part)));
      expect(trees.map((tree) => tree.toString("hex"))).toEqual(afresh.map((tree) => tree.toString("hex")));
    }),
    { numRuns: 200 },
  );
});

test("one edit in a long listing makes one new tree", () => {
  const { parts } = edited(4000, [{ from: 3000, length: 1, remove: false }]);
  expect(parts.length).toBeGreaterThan(5);
  expect(parts.filter((part) => typeof part !== "number")).toHaveLength(1);
});
