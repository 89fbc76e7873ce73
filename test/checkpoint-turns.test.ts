import { readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Checkpoints } from "../src/checkpoint/checkpoints.js";
import { checkCheckpoints } from "../src/sessions/check.js";
import { publishCheckpoint } from "../src/sessions/publish.js";
import { capture, DATA, extent, file, folder, tree } from "./support/captures.js";
import { CONVERSATION, gather, startGuest, TRANSCRIPT } from "./support/checkpoint-guest.js";
import { newFileStore, rowCounts, signal, TestSession } from "./support/checkpoint-host.js";
import { openDatabase } from "./support/database.js";
import { editScript } from "./support/random-tree.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

test("any tree returns exactly, across warm turns, cold turns and collections", ALL_ONLY, async () => {
  const db = await openDatabase();
  const store = newFileStore();
  const round = fc.record({ script: editScript, cold: fc.boolean(), collect: fc.boolean() });
  await fc.assert(
    fc.asyncProperty(fc.array(round, { minLength: 2, maxLength: 6 }), fc.boolean(), async (rounds, inFiles) => {
      const session = new TestSession(db, { keep: 2, store: inFiles ? store : undefined });
      for (const { script, cold, collect } of rounds) {
        await session.turn(script);
        if (collect) await session.checkpoints.collect(signal);
        if (cold) await session.goCold();
      }
      await session.goCold();
      await session.guest.stop();
    }),
    { numRuns: Number(process.env.TURNHOLD_TEST_PROPERTY_RUNS ?? 8), endOnFailure: true },
  );
  expect((await checkCheckpoints(new Checkpoints(db))).problems).toEqual([]);
});

test(
  "a one-file edit stores little, in a huge folder too, whether the computer is warm or restored",
  ALL_ONLY,
  async () => {
    const session = new TestSession(await openDatabase());
    const first = await session.turn(`perl -e 'for (1..8000) { open F, ">f$_"; print F map rand, 1..8 }'`);
    expect(first.entries).toBeGreaterThan(8000);
    expect((await session.turn("echo more >> f777; echo new > f0")).storedBytes).toBeLessThan(first.storedBytes / 10);
    await session.goCold();
    expect((await session.turn("rm f1234")).storedBytes).toBeLessThan(first.storedBytes / 10);
  },
);

test("a growing transcript stores only its tail", async () => {
  const session = new TestSession(await openDatabase());
  await session.guest.say();
  await session.turn(`head -c 2900000 /dev/urandom >> ${TRANSCRIPT}`);
  expect((await session.turn(`head -c 1000 /dev/urandom >> ${TRANSCRIPT}`)).storedBytes).toBeLessThan(20_000);
  const hash = await session.guest.sh(`sha256sum ${TRANSCRIPT}`);
  await session.goCold();
  expect(await session.guest.sh(`sha256sum ${TRANSCRIPT}`)).toBe(hash);
});

test("a small turn writes nothing before it is published, and a rollback leaves the old recovery point", async () => {
  const db = await openDatabase();
  const session = new TestSession(db);
  const first = await session.turn("echo one > a");
  const [before, files] = [await rowCounts(db), await session.guest.describe()];
  const staged = await session.stage("echo two > a; mkfifo pipe");
  expect(staged).toMatchObject({ skipped: ["/workspace/pipe"], skippedCount: 1 });
  const rolledBack = staged.writer.write(async (tx) => {
    await publishCheckpoint(tx, { checkpoints: session.checkpoints, staged, kind: "turn" });
    throw new Error("cancelled");
  });
  await expect(rolledBack).rejects.toThrow("cancelled");
  expect(await rowCounts(db)).toEqual(before);
  expect(await db.query("SELECT checkpoint_id FROM sessions")).toEqual([{ checkpoint_id: first.id }]);
  expect(await session.describe()).toBe(files);
});

test("only the newest checkpoints are kept, and a turn built on a dropped one is refused", async () => {
  const db = await openDatabase();
  const session = new TestSession(db, { keep: 2 });
  const turns = [];
  for (const n of [1, 2, 3, 4]) turns.push(await session.turn(`echo ${n} > a`));
  expect(await db.query("SELECT id, run_id FROM checkpoints ORDER BY seq")).toEqual(
    turns.slice(2).map(({ id, writer }) => ({ id, run_id: writer.runId })),
  );
  session.head = turns[0].checkpoint;
  await expect(session.turn("echo 5 > a")).rejects.toMatchObject({ code: "lease_lost" });
});

test("a session cannot open another's checkpoint", async () => {
  const db = await openDatabase();
  const { id } = await new TestSession(db).turn("echo secret > a");
  await expect(new TestSession(db).open(id)).rejects.toMatchObject({ code: "checkpoint_corrupt" });
});

test("a transcript that is absent, empty, a link or another harness's gives native_state_missing", async () => {
  const db = await openDatabase();
  const session = new TestSession(db);
  const missing = { code: "native_state_missing" };
  const receive = async (script, conversation = CONVERSATION) => {
    await session.guest.sh(script);
    return session.receive(await session.guest.capture({ full: true }), await session.begin(), conversation);
  };
  await expect(receive("echo {} > c0ffee.jsonl")).rejects.toMatchObject(missing);
  await session.guest.say();
  await expect(receive("", { ...CONVERSATION, nativeId: "other" })).rejects.toMatchObject(missing);
  await expect(receive("", { ...CONVERSATION, harness: "codex" })).rejects.toMatchObject(missing);
  await session.commit(await receive(""));
  await expect(receive(`: > ${TRANSCRIPT}`)).rejects.toMatchObject(missing);
  await expect(receive(`ln -sf $PWD/c0ffee.jsonl ${TRANSCRIPT}`)).rejects.toMatchObject(missing);

  await db.query("UPDATE checkpoints SET conversation = $1", [JSON.stringify({ ...CONVERSATION, nativeId: "other" })]);
  await expect(session.open()).rejects.toMatchObject(missing);
});

test("a turn that changes nothing commits", async () => {
  const session = new TestSession(await openDatabase());
  await session.turn("echo one > a");
  const staged = await session.commit(await session.receive(await session.guest.capture(), await session.begin()));
  expect(staged.storedBytes).toBe(0);
  await session.goCold();
});

const flip = (at) => (file) => {
  const bytes = readFileSync(file);
  bytes[at] ^= 1;
  writeFileSync(file, bytes);
};

test.each([
  ["missing", (file) => rmSync(file)],
  ["cut short", (file) => truncateSync(file, 50_000)],
  ["damaged", flip(30)],
  ["damaged", flip(60_000)],
])(
  "a pack that is %s is named, by a restore and by check, and a backup mends it",
  onceOn("missing"),
  async (how, damage) => {
    const db = await openDatabase();
    const store = newFileStore();
    const session = new TestSession(db, { store });
    const first = await session.turn("echo one > a");
    const [firstPack] = store.files();
    const second = await session.turn("head -c 100000 /dev/urandom > b");
    const file = store.files().find((path) => path !== firstPack);
    const backup = readFileSync(file);
    damage(file);

    const message = expect.stringMatching(`Pack ${file.slice(-41, -5)} .* is ${how}.*backup`);
    const reading = session.open().then(({ stream }) => gather(stream));
    await expect(reading).rejects.toMatchObject({ code: "checkpoint_corrupt", message });
    expect((await checkCheckpoints(new Checkpoints(db))).problems).toEqual([
      { sessionId: session.id, checkpointId: second.id, isRecoveryPoint: true, message },
    ]);
    expect(await session.describe(first.id)).toContain("./a f");
    writeFileSync(file, backup);
    await session.goCold();
  },
);

test("check reads each pack once, and can be limited to a session", async () => {
  const db = await openDatabase();
  const store = newFileStore();
  const [one, two] = [new TestSession(db, { store }), new TestSession(db)];
  for (const n of [1, 2, 3]) await one.turn(`echo ${n} > f${n}`);
  await two.turn("echo two > a");
  const keys = [];
  const get = store.get.bind(store);
  store.get = (key, ...rest) => keys.push(key) && get(key, ...rest);
  const [{ bytes }] = await db.query("SELECT sum(size) AS bytes FROM packs");
  expect(await checkCheckpoints(one.checkpoints)).toEqual({
    sessions: 2,
    checkpoints: 4,
    packs: 4,
    bytes,
    problems: [],
  });
  expect(keys).toHaveLength(3);
  expect(await checkCheckpoints(one.checkpoints, { sessionId: two.id })).toMatchObject({
    sessions: 1,
    checkpoints: 1,
    packs: 1,
  });
  await expect(checkCheckpoints(one.checkpoints, { sessionId: "nobody" })).rejects.toMatchObject({
    code: "session_not_found",
  });

  await db.query("UPDATE segments SET index = substring(index FOR length(index) - 1)");
  expect((await checkCheckpoints(one.checkpoints)).problems).toHaveLength(4);
  await expect(two.open()).rejects.toMatchObject({ code: "checkpoint_corrupt" });
});

test("packs in Postgres stay readable after a switch of store, and a store that is not configured is named", async () => {
  const db = await openDatabase();
  const store = newFileStore();
  const session = new TestSession(db);
  await session.turn("echo one > a");
  session.checkpoints = new Checkpoints(db, { store });
  await session.turn("echo two > b");
  await session.goCold();
  session.checkpoints = new Checkpoints(db);
  const message = expect.stringContaining(store.location);
  await expect(session.open()).rejects.toMatchObject({ code: "checkpoint_store_failed", message });
});

test("a store that fails gives checkpoint_store_failed", async () => {
  const store = newFileStore();
  const session = new TestSession(await openDatabase(), { store });
  await session.turn("echo one > a");
  store.put = store.get = () => Promise.reject(new Error("disk on fire"));
  const failure = { code: "checkpoint_store_failed", message: expect.stringContaining("disk on fire") };
  await expect(session.turn("echo two > a")).rejects.toMatchObject(failure);
  await expect(session.open()).rejects.toMatchObject(failure);
});

test("limits and retention must be whole numbers above zero", async () => {
  const db = await openDatabase();
  for (const options of [{ keep: 0 }, { maxBytes: 1.5 }, { maxEntries: Number.NaN }]) {
    expect(() => new Checkpoints(db, options)).toThrow(Object.keys(options)[0]);
  }
});

test.for(["no base", "a capture", "a restore", "format 1"])(
  "captures that keep the files of %s take the conversation alone, and outlast that base",
  async (base) => {
    const session = new TestSession(await openDatabase(), { keep: 1 });
    const everything = "cat * ../home/* ../tmp/* ../runtime/claude/projects/*/* 2>/dev/null || true";
    if (base === "format 1") {
      const files = tree(file("a", extent(DATA)));
      const areas = [{ ...folder("workspace", files), mode: 0o755 }];
      await session.commit(await session.receive(capture([DATA, files], areas), await session.begin()));
      await session.guest.restore((await session.open()).stream);
      await session.guest.sh("chmod 700 ../runtime/claude/projects; rm ../runtime/claude/projects/*");
    } else if (base !== "no base") await session.turn("printf data > a; echo home > ../home/h");
    if (base === "a restore") await session.goCold();

    for (const word of ["one", "two"]) {
      await session.guest.sh(`echo ${word} | tee a new ../home/h ../tmp/t; head -c 1M /dev/urandom > large`);
      await session.guest.say(word);
      const { bytes, read } = await session.guest.measure({ keepsFiles: true });
      expect(read).toBeLessThan(500_000);
      await session.commit(await session.receive(bytes, await session.begin(), CONVERSATION, true));
      await session.checkpoints.collect(signal);
    }
    const fresh = startGuest();
    await fresh.restore((await session.open()).stream);
    const kept = { "no base": "", "format 1": "data" }[base] ?? "datahome\n{}\n";
    expect(await fresh.sh(everything)).toBe(`${kept}one\ntwo\n`);
    expect((await checkCheckpoints(session.checkpoints)).problems).toEqual([]);

    // What was left out is not taken for captured.
    await session.turn("true");
    await session.goCold();
  },
);
