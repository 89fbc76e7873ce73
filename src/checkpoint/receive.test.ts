import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { deflateRawSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { block, capture, chunk, DATA, extent, file, folder, part, TALK, tree } from "../../test/support/captures.js";
import { CONVERSATION, gather } from "../../test/support/checkpoint-guest.js";
import { signal, TestSession } from "../../test/support/checkpoint-host.js";
import { openDatabase } from "../../test/support/database.js";
import { TurnholdError } from "../core/errors.js";
import { checkCheckpoints } from "../sessions/check.js";
import { TimeSlicer } from "../workspace/browse/pace.js";
import { snapshotAt } from "../workspace/browse/snapshots.js";
import { KNOWN_AREAS } from "./format/areas.js";
import { joinBlock, plainFrame } from "./format/frame.js";
import { CHUNK, idOf, TREE } from "./format/object.js";
import { endFrame, rootFrame, streamHeader } from "./format/stream.js";

const GOOD = capture([DATA, tree(file("a", extent(DATA)))]);
const withParts = (...parts) => capture([...new Set(parts), tree(folder("d", ...parts))]);
const [EARLY, LATE] = [part(file("a"), file("c")), part(file("c"), file("d"))];

function frame(codec, payload, contentLength, payloadLength = payload.length) {
  const header = Buffer.of(CHUNK, codec, 0, 0, 0, 0, 0, 0, 0, 0);
  header.writeUInt32LE(payloadLength, 2);
  header.writeUInt32LE(contentLength, 6);
  return Buffer.concat([streamHeader(), header, payload, GOOD.subarray(8)]);
}

function nested(levels, names, objects = [tree(file("f"))]) {
  while (levels-- > 0) objects.push(tree(...names.map((name) => folder(name, objects.at(-1)))));
  return capture(objects);
}

test("each kind of lie gives guest_misbehaved, and says what was wrong", async () => {
  const session = new TestSession(await openDatabase());
  const writer = await session.begin();
  expect(await session.receive(GOOD, writer)).toMatchObject({ bytes: 7, entries: 4 });
  const lies = [
    ...["..", ".", "", "a/b", "a\0"].map((name) => ["name is not valid", capture([tree(file(name))])]),
    ["out of order", capture([tree(file("b"), file("a"))])],
    ["repeated", capture([tree({ ...file("a"), type: "symlink", target: "/" }, folder("a"))])],
    ["overlap", withParts(EARLY, LATE)],
    ["overlap", withParts(EARLY, EARLY)],
    ["overlap", withParts(tree(file("a")), tree(file("b")))],
    ["too many entries", capture([tree(...Array.from({ length: 4097 }, (_, n) => file(`${10_000 + n}`)))])],
    ["mode or a time", capture([tree({ ...file("a"), mode: 0o170000 })])],
    ["target", capture([tree({ ...file("a"), type: "symlink", target: "" })])],
    ["chunk that is not there", capture([tree(file("a", extent(DATA)))])],
    ["tree that is not there", capture([tree(folder("a", tree(file("b"))))])],
    ["tree that is not there", capture([DATA, tree(folder("a", DATA))])],
    ["refers to a tree", capture([tree(file("a", extent(TALK)))])],
    ["wrong length", capture([DATA, tree(file("a", { id: idOf(DATA), length: 3 }))])],
    ["too finely", capture([DATA, tree(file("a", extent(DATA), extent(DATA)))])],
    ["file is too long", capture([tree(file("a", { length: 2 ** 60 }))])],
    ["belongs to no file", capture([DATA, tree(file("a"))])],
    ["not checkpointed", capture([], [folder("etc"), folder("workspace")])],
    ["no workspace", capture([], [])],
    ["not the root", Buffer.concat([streamHeader(), block(TALK), rootFrame(idOf(DATA)), endFrame()])],
    ["out of place", Buffer.concat([streamHeader(), endFrame()])],
    ["wrong kind of block", Buffer.concat([streamHeader(), plainFrame(TREE, joinBlock([DATA])), GOOD.subarray(8)])],
    ["cut short", GOOD.subarray(0, -1)],
    ["follow the end", Buffer.concat([GOOD, GOOD])],
    ["not a checkpoint", Buffer.from("<html>hello</html>")],
    ["too long", frame(0, Buffer.alloc(0), 2 ** 31, 2 ** 31)],
    ["unknown codec", frame(7, Buffer.alloc(4), 4)],
    ["does not inflate", frame(1, deflateRawSync(Buffer.alloc(50 << 20)), 1 << 20)],
  ];
  for (const [what, bytes] of lies) {
    const message = expect.stringContaining(what);
    await expect(session.receive(bytes, writer)).rejects.toMatchObject({ code: "guest_misbehaved", message });
  }
});

test("a few trees cannot stand for more entries, bytes or depth than the limits allow", async () => {
  const session = new TestSession(await openDatabase());
  const writer = await session.begin();
  const large = chunk("x".repeat(1 << 20));
  for (const [what, bytes] of [
    ["1000000 files", nested(60, ["a", "b"])],
    ["2147483648 bytes", nested(12, ["a", "b"], [large, tree(file("f", extent(large)))])],
    ["10000 deep", nested(10_000, ["a"])],
  ]) {
    const message = expect.stringContaining(what);
    await expect(session.receive(bytes, writer)).rejects.toMatchObject({ code: "checkpoint_too_large", message });
  }
});

test("an object can be left out only if the base has it, not an older checkpoint or another session", async () => {
  const db = await openDatabase();
  const session = new TestSession(db);
  const borrowing = capture([tree(file("b", extent(DATA)))]);
  const attempt = async (who, bytes) => who.commit(await who.receive(bytes, await who.begin()));
  await attempt(session, GOOD);
  await attempt(session, borrowing);
  await expect(attempt(new TestSession(db), borrowing)).rejects.toMatchObject({ code: "guest_misbehaved" });
  await attempt(session, capture([tree(file("c"))]));
  await expect(attempt(session, borrowing)).rejects.toMatchObject({ code: "guest_misbehaved" });
});

test("a capture with any byte changed is refused with a TurnholdError", async () => {
  const session = new TestSession(await openDatabase());
  const writer = await session.begin();
  await fc.assert(
    fc.asyncProperty(fc.nat(GOOD.length - 5), fc.integer({ min: 1, max: 255 }), async (at, bits) => {
      const changed = GOOD.map((byte, index) => (index === at ? byte ^ bits : byte));
      await expect(session.receive(changed, writer)).rejects.toBeInstanceOf(TurnholdError);
    }),
    { numRuns: 1000 },
  );
});

test("a guest that goes silent is left on abort, and its own errors pass through", async () => {
  const session = new TestSession(await openDatabase());
  const options = { base: undefined, conversation: CONVERSATION, writer: await session.begin() };
  const [controller, reason] = [new AbortController(), new TurnholdError("computer_lost", "Gone.")];
  async function* breaking(then) {
    yield GOOD.subarray(0, 40);
    await then();
  }
  const silent = breaking(() => new Promise(() => setImmediate(() => controller.abort(reason))));
  await expect(session.checkpoints.receive({ ...options, stream: silent, signal: controller.signal })).rejects.toBe(
    reason,
  );
  const failing = breaking(() => Promise.reject(reason));
  await expect(session.checkpoints.receive({ ...options, stream: failing, signal })).rejects.toBe(reason);
});

test("each area is held to its own limits, and /tmp is taken only if it was asked for", async () => {
  const session = new TestSession(await openDatabase(), { maxBytes: 100, maxHomeBytes: 200 });
  const writer = await session.begin();
  const filling = (area, length) => {
    const data = chunk("x".repeat(length));
    const files = tree(file("f", extent(data)));
    const areas = area === "workspace" ? [] : [folder("workspace")];
    return session.receive(capture([data, files], [folder(area, files), ...areas]), writer);
  };
  expect(await filling("home", 200)).toMatchObject({ bytes: 203 });
  await expect(filling("home", 201)).rejects.toThrow(/^HOME .* checkpoints.maxHomeBytes/);
  await expect(filling("workspace", 101)).rejects.toThrow(/^The workspace .* checkpoints.maxBytes/);
  await expect(filling("tmp", 1)).rejects.toMatchObject({ code: "guest_misbehaved" });
});

test("a file may be cut into small chunks of any length", async () => {
  const session = new TestSession(await openDatabase());
  const chunks = Array.from({ length: 2000 }, (_, at) => chunk(randomBytes(512 + ((at * 997) % 8192))));
  const files = tree(file("db", ...chunks.map(extent)));
  const bytes = capture([...chunks, files], [{ ...folder("workspace", files), mode: 0o755 }]);
  await session.commit(await session.receive(bytes, await session.begin()));
  await session.guest.restore((await session.open()).stream);
  expect(
    readFileSync(`${session.guest.workspace}/db`).equals(Buffer.concat(chunks.map((one) => one.subarray(1)))),
  ).toBe(true);
});

test("a checkpoint with an area of a later version is checked and read, but not restored without it", async () => {
  const session = new TestSession(await openDatabase());
  const files = tree(file("a", extent(DATA)));
  const bytes = capture([DATA, files], [folder("services", files), folder("workspace", files)]);
  const known = KNOWN_AREAS as string[];
  known.push("services");
  await session.commit(await session.receive(bytes, await session.begin()).finally(() => known.pop()));
  expect(await checkCheckpoints(session.checkpoints)).toMatchObject({ checkpoints: 1, problems: [] });
  await expect(snapshotAt(session.checkpoints, session.id, "latest", new TimeSlicer(signal))).resolves.toBeDefined();
  await expect(session.open()).rejects.toMatchObject({
    code: "schema_incompatible",
    message: expect.stringContaining('"services"'),
  });
});

test("a checkpoint is recorded as format 2, and one of a later format is refused", async () => {
  const session = new TestSession(await openDatabase());
  await session.commit(await session.receive(GOOD, await session.begin()));
  expect(await session.db.query("UPDATE checkpoints SET format = format + 1 RETURNING format")).toEqual([
    { format: 3 },
  ]);
  await expect(session.open()).rejects.toMatchObject({ code: "schema_incompatible" });
});

test("format 2 never changes", async () => {
  const session = new TestSession(await openDatabase());
  const link = { ...file("l\xff"), type: "symlink", target: "a", inode: 7, mtime: { seconds: -2n, nanoseconds: 3 } };
  const bytes = capture([DATA, tree(file("a", { length: 4096 }, extent(DATA)), folder("d"), link)]);
  const { inlinePack } = await session.commit(await session.receive(bytes, await session.begin()));
  const written = [bytes, inlinePack.bytes, inlinePack.segments[0].index, await gather((await session.open()).stream)];
  expect(written.map((one) => Buffer.from(idOf(one), "latin1").toString("hex", 0, 8))).toMatchInlineSnapshot(`
    [
      "d28be6b1b56c0c38",
      "f4a537619786f19f",
      "6e95bd73e6ed2da6",
      "86434b1d2fc3bf24",
    ]
  `);
});

test("a capture that was to keep the files is refused if its workspace or HOME is not the base's", async () => {
  const session = new TestSession(await openDatabase());
  const files = tree(file("a", extent(DATA)));
  const keeping = async (bytes) => session.receive(bytes, await session.begin(), CONVERSATION, true);
  const refusal = { code: "guest_misbehaved", message: expect.stringContaining("may only read") };
  await expect(keeping(GOOD)).rejects.toMatchObject(refusal);
  await session.commit(await session.receive(GOOD, await session.begin()));
  await keeping(capture([], [folder("workspace", files)]));
  for (const bytes of [
    capture([tree(file("b", extent(DATA)))]),
    capture([], [folder("workspace")]),
    capture([], [{ ...folder("workspace", files), mode: 0o777 }]),
    capture([], [folder("home", files), folder("workspace", files)]),
  ]) {
    await expect(keeping(bytes)).rejects.toMatchObject(refusal);
  }
});
