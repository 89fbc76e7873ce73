import { randomUUID } from "node:crypto";
import { rmSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { Checkpoints } from "../src/checkpoint/checkpoints.js";
import { readStream } from "../src/checkpoint/format/stream.js";
import { checkCheckpoints } from "../src/sessions/check.js";
import { startGuest } from "./support/checkpoint-guest.js";
import { newFileStore, rowCounts, signal, TestSession } from "./support/checkpoint-host.js";
import { openDatabase } from "./support/database.js";
import { ALL_ONLY } from "./support/tiers.js";

const random = (name, bytes) => `head -c ${bytes} /dev/urandom > ${name};`;
const stored = (store) => store.files().reduce((sum, file) => sum + statSync(file).size, 0);
const NOTHING = { deletedPacks: 0, repackedPacks: 0, freedBytes: 0 };

async function expectNothingLeft(session, store) {
  await session.delete();
  await session.checkpoints.collect(signal);
  expect(store?.files() ?? []).toEqual([]);
  expect(Object.entries(await rowCounts(session.db)).filter(([, count]) => count > 0)).toEqual([]);
}

/** Runs `meanwhile` before the store's next call of that method. */
function before(store, method, meanwhile) {
  store[method] = async (...args) => {
    delete store[method];
    await meanwhile();
    return store[method](...args);
  };
}

/** A session whose first pack is mostly dead. */
async function mostlyDead(db, store) {
  const session = new TestSession(db, { store, keep: 1 });
  await session.turn(`${random("a", 20_000)} ${random("b", 200_000)} ${random("c", 20_000)}`);
  await session.turn("rm b");
  return session;
}

test("a deleted session's packs are freed from Postgres, and another session's are not", async () => {
  const db = await openDatabase();
  const [one, two] = [new TestSession(db), new TestSession(db)];
  await one.turn(random("a", 9_000_000));
  await two.turn("echo two > a");
  expect(await one.checkpoints.collect(signal)).toEqual(NOTHING);
  await one.goCold();
  await one.delete();
  expect((await one.checkpoints.collect(signal)).freedBytes).toBeGreaterThan(9_000_000);
  await two.goCold();
  await expectNothingLeft(two);
});

test("a live attempt holds its packs, and a dead one does not", async () => {
  const store = newFileStore();
  const session = new TestSession(await openDatabase(), { store, keep: 1 });
  await session.turn("echo one > a");
  await session.turn("echo two > a");
  const staged = await session.stage(random("b", 5000));
  await session.checkpoints.collect(signal);
  await session.commit(staged);
  await session.goCold();
  await session.checkpoints.collect(signal);

  const kept = store.files();
  const lost = await session.stage(random("c", 5000));
  await session.db.query("UPDATE runs SET attempt = 2 WHERE id = $1", [lost.writer.runId]);
  expect(await session.checkpoints.collect(signal)).toMatchObject({ deletedPacks: 1 });
  expect(store.files()).toEqual(kept);
  await expect(session.commit(lost)).rejects.toMatchObject({ code: "lease_lost" });
});

test.each(["reports it", "dies"])(
  "a put that lands after its pack was collected is freed, if its writer %s",
  async (fate) => {
    const store = newFileStore();
    const session = new TestSession(await openDatabase(), { store });
    const writer = await session.begin();
    const put = store.put.bind(store);
    store.put = async (...args) => {
      await session.end(writer);
      await session.checkpoints.collect(signal);
      await put(...args);
      if (fate === "dies") throw new Error("killed");
    };
    await session.guest.say();
    await session.receive(await session.guest.capture(), writer).catch(() => {});
    expect(store.files()).toHaveLength(1);
    await expect.poll(() => session.checkpoints.collect(signal).then(store.files), { timeout: 60_000 }).toEqual([]);
    expect((await rowCounts(session.db)).packs).toBe(fate === "dies" ? 1 : 0);
  },
);

test("a mostly dead pack is rewritten under a warm handle, a staged turn and a reader", async () => {
  const db = await openDatabase();
  const store = newFileStore();
  const session = await mostlyDead(db, store);
  const files = await session.guest.describe();
  const staged = await session.stage("mv a moved");
  const { stream } = await session.open();
  let report = NOTHING;
  const replica = new Checkpoints(await openDatabase(db.schema), { store });
  before(store, "get", async () => {
    report = await replica.collect(signal);
  });
  const reader = startGuest();
  await reader.restore(stream);
  expect(await reader.describe()).toBe(files);
  expect(report).toMatchObject({ repackedPacks: 1, deletedPacks: 1 });
  expect(stored(store)).toBeLessThan(50_000);

  await session.commit(staged);
  await session.turn("cp c copy");
  await session.goCold();
  await expectNothingLeft(session, store);
});

test("a restore stream holds no deleted file, even from a block that is still in use", async () => {
  const session = new TestSession(await openDatabase());
  await session.turn(`${random("a", 70_000)} echo my-password > b; ${random("c", 70_000)}`);
  await session.turn("rm b");
  const objects = [];
  for await (const record of readStream((await session.open()).stream)) objects.push(...(record.objects ?? []));
  expect(Buffer.concat(objects).length).toBeGreaterThan(140_000);
  expect(Buffer.concat(objects).includes("my-password")).toBe(false);
});

test("many small packs are merged, so that a restore takes a few requests and every kept turn still restores", async () => {
  const store = newFileStore();
  const session = new TestSession(await openDatabase(), { store });
  const first = await session.turn("mkdir 0; echo 0 > 0/f");
  const firstFiles = await session.guest.describe();
  for (let n = 1; n < 18; n++) await session.turn(`mkdir ${n}; echo ${n} > ${n}/f`);
  expect(await session.checkpoints.collect(signal)).toMatchObject({ repackedPacks: 18 });
  expect(store.files()).toHaveLength(1);
  let requests = 0;
  const get = store.get.bind(store);
  store.get = (...args) => ++requests && get(...args);
  await session.goCold();
  expect(requests).toBe(3);
  expect(await session.describe(first.id)).toBe(firstFiles);
});

test("rows alone make a fork, which keeps its files through the parent's deletion and a repack", async () => {
  const db = await openDatabase();
  const store = newFileStore();
  const [parent, fork] = [new TestSession(db, { store, keep: 1 }), new TestSession(db, { store })];
  await parent.turn(`${random("a", 20_000)} ${random("b", 200_000)} ${random("c", 20_000)}`);
  await parent.turn("rm b");
  const [id, files] = [randomUUID(), await parent.guest.describe()];
  await fork.create();
  await db.query(
    `WITH holds AS (INSERT INTO checkpoint_segments
       SELECT $1, position, segment_id, used, used_bytes FROM checkpoint_segments WHERE checkpoint_id = $3)
     INSERT INTO checkpoints (id, session_id, run_id, kind, family, format, root, conversation, bytes, entries)
     SELECT $1, $2, run_id, kind, family, format, root, conversation, bytes, entries FROM checkpoints WHERE id = $3`,
    [id, fork.id, parent.head.id],
  );
  await parent.turn("rm a");
  expect(await parent.checkpoints.collect(signal)).toMatchObject({ repackedPacks: 1 });
  await parent.goCold();
  await parent.delete();
  await fork.checkpoints.collect(signal);
  expect(await fork.describe(id)).toBe(files);
  await expectNothingLeft(fork, store);
});

test("a collector that dies after any step loses nothing, and the next one finishes its work", ALL_ONLY, async () => {
  const db = await openDatabase();
  const store = newFileStore();
  const template = await mostlyDead(db, store);
  await template.guest.sh(random("b", 200_000));
  const whole = await template.guest.capture({ full: true });
  await template.guest.sh("rm b");
  const thinned = await template.guest.capture({ full: true });
  await expectNothingLeft(template, store);

  for (let steps = 1, finished = false; !finished; steps++) {
    const session = new TestSession(db, { store, keep: 1 });
    for (const bytes of [whole, thinned]) await session.commit(await session.receive(bytes, await session.begin()));
    // After its last step it does nothing more, not even clean up, and its connections close.
    const replica = await openDatabase(db.schema);
    let left = steps;
    const mortal = (target, names) => {
      const step =
        (name) =>
        async (...args) => {
          if (left-- <= 0) throw new Error("killed");
          return target[name](...args);
        };
      return Object.assign(Object.create(target), Object.fromEntries(names.map((name) => [name, step(name)])));
    };
    const dying = new Checkpoints(mortal(replica, ["query", "transaction"]), {
      store: mortal(store, ["put", "get", "delete"]),
    });
    finished = await dying.collect(signal).then(Boolean, () => false);
    await replica.close();

    expect((await checkCheckpoints(session.checkpoints)).problems).toEqual([]);
    const settle = () => session.checkpoints.collect(signal).then(() => stored(store));
    await expect.poll(settle, { timeout: 60_000 }).toBeLessThan(50_000);
    expect((await checkCheckpoints(session.checkpoints)).problems).toEqual([]);
    await session.delete();
    await session.checkpoints.collect(signal);
    expect(store.files()).toEqual([]);
  }
});

test("turns, restores and checks go on beside two collectors", ALL_ONLY, async () => {
  const db = await openDatabase();
  const store = newFileStore();
  const sessions = [new TestSession(db, { store, keep: 2 }), new TestSession(db, { keep: 1 })];
  const replicas = [new Checkpoints(await openDatabase(db.schema), { store }), sessions[0].checkpoints];
  let [running, repacked] = [true, 0];
  const background = Promise.all([
    ...replicas.map(async (replica) => {
      while (running) {
        const { repackedPacks } = await replica.collect(signal);
        repacked += repackedPacks;
      }
    }),
    (async () => {
      while (running) expect((await checkCheckpoints(replicas[0])).problems).toEqual([]);
    })(),
  ]);
  const turns = Promise.all(
    sessions.map(async (session) => {
      for (let n = 1; n <= 10; n++) {
        await session.turn(`${random("scratch", 100_000)} ${random(`f${n}`, 3000)} cp f1 again${n}`);
        if (n % 5 === 0) await session.goCold();
      }
    }),
  );
  await Promise.all([background, turns.finally(() => (running = false))]);
  expect(repacked).toBeGreaterThan(0);
  await sessions[1].delete();
  await expectNothingLeft(sessions[0], store);
});

test("a collector leaves alone other stores' packs, and other databases' packs in its own folder", async () => {
  const [db, store, otherStore] = [await openDatabase(), newFileStore(), newFileStore()];
  const neighbour = new TestSession(await openDatabase(), { store });
  const session = new TestSession(db, { store });
  await Promise.all([neighbour.turn("echo one > a"), session.turn("echo two > a")]);
  await session.delete();
  expect(await new Checkpoints(db, { store: otherStore }).collect(signal)).toEqual(NOTHING);
  expect(await session.checkpoints.collect(signal)).toMatchObject({ deletedPacks: 1 });
  await neighbour.goCold();
});

test("a missing pack is not repacked away, so that it can still be put back", async () => {
  const store = newFileStore();
  const session = await mostlyDead(await openDatabase(), store);
  rmSync(store.files().find((file) => statSync(file).size > 200_000));
  const warned = new Promise((resolve) => process.once("warning", resolve));
  expect(await session.checkpoints.collect(signal)).toEqual(NOTHING);
  expect(await warned).toMatchObject({ code: "checkpoint_corrupt" });
  expect((await rowCounts(session.db)).packs).toBe(2);
});
