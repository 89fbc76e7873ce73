import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { CONVERSATION, startGuest, streamOf } from "../../../test/support/checkpoint-guest.js";
import { newFileStore, signal, TestSession } from "../../../test/support/checkpoint-host.js";
import { openDatabase } from "../../../test/support/database.js";
import { captureOf, edited, edits, filesIn, mergeModel, NO_FILES, stateOf } from "../../../test/support/file-model.js";
import { rounds } from "../../../test/support/tiers.js";
import { publishCheckpoint } from "../../sessions/publish.js";
import { ObjectReader } from "../browse/object-reader.js";
import { TimeSlicer } from "../browse/pace.js";
import { findHolder } from "../browse/snapshots.js";
import { findConflicts, mergeDraft } from "./draft.js";

function mergeRig(db, options = {}) {
  const session = new TestSession(db, options);
  const { checkpoints } = session;
  const pace = new TimeSlicer(signal);
  const publish = (staged) =>
    staged.writer.write(async (tx) => {
      await session.end(staged.writer, "COMPLETED", tx);
      return publishCheckpoint(tx, { checkpoints, staged, kind: "turn" });
    });
  const holder = ({ id }) => findHolder(checkpoints, session.id, id);
  const sidesOf = async (parent, draft, later) => ({
    parent: await holder(parent),
    draft: (await session.open(draft.id)).checkpoint,
    edited: await holder(later),
  });
  return {
    ...{ session, pace, publish, holder, sidesOf },
    async store(bytes, base?, services?) {
      const options = { base, services, conversation: CONVERSATION, writer: await session.begin(), signal };
      return publish(await checkpoints.receive({ stream: streamOf(bytes), ...options }));
    },
    conflicts: (sides) => findConflicts(checkpoints, sides, pace),
    merge: async (sides) => mergeDraft(checkpoints, sides, await session.begin(), pace),
  };
}

const statesOf = (files) => Object.fromEntries([...files].map(([path, node]) => [path, stateOf(node)]));

test("a merge gives what a model of it does, path by path", async () => {
  const db = await openDatabase();
  const seen = { clean: 0, blocked: 0 };
  const property = fc.asyncProperty(edits, edits, edits, edits, async (first, second, ours, theirs) => {
    const rig = mergeRig(db);
    const before = edited(NO_FILES, [...first, ...second], 1);
    const files = [edited(before, ours, 2), edited(before, theirs, 3)] as const;
    const parent = await rig.store(captureOf(before));
    const [draft, later] = [await rig.store(captureOf(files[0]), parent), await rig.store(captureOf(files[1]), parent)];
    const sides = await rig.sidesOf(parent, draft, later);
    const model = mergeModel(before, ...files);

    const expected = [...model.conflicts].filter((path) => path.startsWith("workspace/"));
    const found = (await rig.conflicts(sides)).map((path) => `workspace/${path}`);
    expect([found.length > 0, found.filter((path) => !expected.includes(path))]).toEqual([expected.length > 0, []]);
    seen[found.length > 0 ? "blocked" : "clean"]++;

    const merged = await rig.publish(await rig.merge(sides));
    // It has to stand alone: an object that it lacked, or held to no purpose, would fail this.
    await rig.session.open(merged.id);
    const reader = new ObjectReader(rig.session.checkpoints.reader, await rig.holder(merged), rig.pace);
    const result = await filesIn(reader, merged.root);
    expect(statesOf(result)).toEqual(statesOf(model.merged));
    const linked = new Map();
    for (const [path, node] of [...result].filter(([, { inode }]) => inode)) {
      const key = `${path.split("/")[0]} ${node.inode}`;
      expect(linked.get(key) ?? node, path).toEqual(node);
      linked.set(key, node);
    }
  });
  await fc.assert(property, { numRuns: rounds(40, 300) });
  expect(Math.min(seen.clean, seen.blocked)).toBeGreaterThan(0);
}, 120_000);

/** Two real computers, which have each run a script on the same files. */
async function diverged(rig, start, ours, theirs) {
  await rig.session.turn(start);
  const parent = rig.session.head;
  const other = startGuest();
  await other.restore((await rig.session.open()).stream);
  await rig.session.turn(ours);
  await other.sh(theirs);
  return rig.sidesOf(parent, rig.session.head, await rig.store(await other.capture(), parent));
}

test("a computer gets both sides' hard links and wide folders, with all else collected", async () => {
  const rig = mergeRig(await openDatabase());
  const sides = await diverged(
    rig,
    "mkdir wide; for n in $(seq 2000); do echo $n > wide/$n; done; echo old > o1; ln o1 o2",
    "echo ours > a1; ln a1 a2; rm wide/1?; echo ours > wide/ours",
    "echo theirs > b1; ln b1 b2; ln o1 o3; rm wide/9??",
  );
  const merged = await rig.publish(await rig.merge(sides));
  await rig.session.db.query("DELETE FROM checkpoints WHERE id <> $1", [merged.id]);
  await rig.session.checkpoints.collect(signal);
  const guest = startGuest();
  await guest.restore((await rig.session.open(merged.id)).stream);
  const shown = await guest.sh("cat a2 b2 o3 wide/ours; stat -c %h a1 b1 o1; ls wide | wc -l; rm wide/5?");
  expect(shown.trim().split("\n")).toEqual(["ours", "theirs", "old", "ours", "2", "2", "3", "1891"]);
  expect((await rig.store(await guest.capture(), merged)).entries).toBe(merged.entries - 10);
});

test("a merge stores no file data, and opens no folder that neither side touched", async () => {
  const rig = mergeRig(await openDatabase(), { store: newFileStore() });
  const sides = await diverged(
    rig,
    "for n in $(seq 200); do mkdir -p lib/$n; echo $n > lib/$n/file; done",
    "head -c 1M /dev/urandom > lib/1/ours",
    "head -c 1M /dev/urandom > lib/2/theirs",
  );
  const reads = vi.spyOn(ObjectReader.prototype, "tree");
  const staged = await rig.merge(sides);
  expect(reads.mock.calls.length).toBeLessThan(40);
  reads.mockRestore();
  expect(staged.bytes).toBeGreaterThan(2 << 20);
  expect(staged.storedBytes).toBeLessThan(20_000);
});

test("services merge by name, and of two changes to one the edit's wins", async () => {
  const rig = mergeRig(await openDatabase());
  const [old, ours, theirs] = ["old", "ours", "theirs"].map((command) => ({ command }));
  const bytes = captureOf(NO_FILES);
  const parent = await rig.store(bytes, undefined, { a: old, b: old, c: old, d: old, e: old });
  const draft = await rig.store(bytes, parent, { a: ours, b: old, c: ours, d: old, constructor: ours });
  const later = await rig.store(bytes, parent, { a: old, b: null, c: theirs, e: old, f: theirs });
  const { checkpoint } = await rig.merge(await rig.sidesOf(parent, draft, later));
  expect(checkpoint.services).toEqual({ a: ours, b: null, c: theirs, constructor: ours, f: theirs });
});
