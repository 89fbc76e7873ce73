import { expect, test, vi } from "vitest";
import { collect } from "../../../test/support/agents.js";
import { signal } from "../../../test/support/checkpoint-host.js";
import { filesRig } from "../../../test/support/session-files.js";
import { releasePacks } from "../../checkpoint/collect.js";
import { publishCheckpoint } from "../../sessions/publish.js";
import { AgentSession } from "../session.js";

/** A session with one committed turn, and a second that is open. */
async function openRun() {
  const { db, rig, session, turn } = await filesRig();
  await turn("echo first > a; echo kept > b");
  const writer = await rig.begin();
  async function save(script) {
    await rig.guest.sh(script);
    const staged = await rig.receive(await rig.guest.capture(), writer);
    rig.head = await writer.write(async (tx) => {
      await releasePacks(tx, staged);
      return publishCheckpoint(tx, { checkpoints: rig.checkpoints, staged, kind: "savepoint" });
    });
  }
  return { db, rig, session, save, at: writer.runId };
}

test("an open run's changes are counted from where it began, and another session does not reach it", async () => {
  const { db, rig, session, save, at } = await openRun();
  expect([await session.read("a", { at }).text(), await session.diff({ runId: at }).text()]).toEqual(["first\n", ""]);
  await save("echo second > a");
  await save("echo new > c");
  expect(await collect(session.changes({ runId: at }))).toEqual([
    { path: "a", change: "modified" },
    { path: "c", change: "added" },
  ]);
  await db.query("INSERT INTO sessions (id, component_type, component_id) VALUES ('other', 'agent', 'a')");
  const other = new AgentSession({ open: async () => ({ db, checkpoints: rig.checkpoints }) }, "other");
  for (const name of [at, rig.head.id])
    await expect(other.stat("a", { at: name })).rejects.toMatchObject({ code: "checkpoint_not_found" });
});

test("a savepoint that is replaced while its name is looked up gives way to the next", async () => {
  const { db, session, save, at } = await openRun();
  await save("echo 0 > a");
  const query = db.query.bind(db);
  let saves = 0;
  for (const read of [() => session.read("a", { at }), () => session.diff({ runId: at })]) {
    const spy = vi.spyOn(db, "query").mockImplementation(async (text, values) => {
      const rows = await query(text, values);
      if (!text.includes('"isOpen"')) return rows;
      spy.mockRestore();
      await save(`echo version ${++saves} > a`);
      return rows;
    });
    expect(await read().text()).toContain(`version ${saves}`);
  }
  expect(saves).toBe(2);
});

test.for([
  ["deleted", "true"],
  ["repacked", "echo stays > c"],
])("a read outlasts its savepoint, and fails as not found once the data has been %s", async ([, beside]) => {
  const { rig, session, save, at } = await openRun();
  await save(`${beside}; head -c 200K /dev/urandom > a`);
  const [early, late] = [session.read("a", { at }), session.read("a", { at })];
  await Promise.all([early.stat(), late.stat()]);
  await save("echo later > a");
  expect(await early.bytes()).toHaveLength(200 << 10);
  await rig.checkpoints.collect(signal);
  await expect(late.bytes()).rejects.toMatchObject({ code: "checkpoint_not_found" });
  expect(await session.read("a", { at }).text()).toBe("later\n");
});
