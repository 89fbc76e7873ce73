// A session's base as a sync moves it, on real Postgres with the real capture and real git.

import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { releasePacks } from "../src/checkpoint/collect.js";
import { checkCheckpoints } from "../src/sessions/check.js";
import { copyDraft } from "../src/sessions/drafts.js";
import { publishCheckpoint } from "../src/sessions/publish.js";
import { rewind } from "../src/sessions/timeline.js";
import { findChanges } from "../src/turn/changes.js";
import { collect } from "./support/agents.js";
import { streamOf } from "./support/checkpoint-guest.js";
import { newFileStore, signal, TestSession } from "./support/checkpoint-host.js";
import { filesRig } from "./support/session-files.js";
import { ALL_ONLY } from "./support/tiers.js";

const changed = async (session, options?) =>
  (await collect(session.changes(options))).map(({ path, change }) => `${change} ${path}`);

/** A session that began from a repository with the file `a`. What is in its index stands for upstream. */
async function repository(options = {}) {
  const files = await filesRig(options);
  const { db, rig } = files;
  const { checkpoints } = rig;
  await files.turn("git init -q --template=; echo '*.log' > .gitignore; echo 1 > a; git add .", "base");
  await files.turn("", "setup");
  async function stageBase(writer) {
    const stream = streamOf(await rig.guest.capture({ onlyTracked: true }));
    return checkpoints.receive({ stream, base: rig.head, conversation: undefined, writer, signal });
  }
  async function sync(script) {
    const writer = await rig.begin();
    await rig.guest.sh(script);
    await rig.guest.say();
    const base = await stageBase(writer);
    const staged = await rig.receive(await rig.guest.capture(), writer);
    const scope = { attempt: { db, signal, claim: writer, report: {} }, agent: { checkpoints }, computer: {} };
    const changes = await findChanges(scope, rig.head, staged, "sync", base);
    rig.head = await writer.write(async (tx) => {
      await rig.end(writer, "COMPLETED", tx);
      return publishCheckpoint(tx, { checkpoints, staged, kind: "sync", base });
    });
    return { runId: writer.runId, baseId: base.id, ...changes.files };
  }
  /** An open run with a savepoint. The computer goes on as if it had not been taken. */
  async function savepoint(script) {
    await rig.guest.sh(script);
    const writer = await rig.begin();
    const staged = await rig.receive(await rig.guest.capture(), writer);
    await writer.write((tx) => publishCheckpoint(tx, { checkpoints, staged, kind: "savepoint" }));
    await db.query("UPDATE runs SET saved = '{}' WHERE id = $1", [writer.runId]);
    await rig.guest.restore(checkpoints.read(rig.head, signal));
    return writer;
  }
  const bases = async () =>
    (await db.query("SELECT FROM checkpoints WHERE session_id = $1 AND kind = 'base'", [rig.id])).length;
  return { ...files, sync, stageBase, savepoint, bases };
}

test("each checkpoint is compared with its own base, also after a rewind and in a fork", async () => {
  const { db, rig, session, turn, sync } = await repository();
  const first = await turn("echo mine > mine");
  const synced = await sync("echo 2 > a; echo new > theirs; git add a theirs");
  const pushed = await turn("echo more > more", "push");
  const readBase = (of) => of.read("a", { at: "base" }).text();

  expect(await changed(session)).toEqual(["added mine", "added more"]);
  expect(await changed(session, { to: first.runId })).toEqual(["added mine"]);
  expect(await changed(session, { from: first.runId, to: "base" })).toEqual(["deleted mine"]);
  expect(await changed(session, { runId: synced.runId })).toEqual(["modified a", "added theirs"]);
  expect([await readBase(session), await session.read("a", { at: "start" }).text()]).toEqual(["2\n", "1\n"]);
  const listed = await session.checkpoints();
  expect(listed.map(({ kind, runId, baseId }) => [kind, runId, baseId])).toEqual([
    ["base", undefined, undefined],
    ["setup", undefined, undefined],
    ["turn", first.runId, undefined],
    ["sync", synced.runId, synced.baseId],
    ["push", pushed.runId, synced.baseId],
  ]);

  const [early, late] = [await session.fork({ at: first.runId }), await session.fork()];
  expect(await readBase(await session.fork({ at: "base" }))).toBe("1\n");
  await expect(session.fork({ at: synced.baseId })).rejects.toMatchObject({ code: "invalid_request" });

  await rewind(db, rig.id, listed[2].checkpointId, randomUUID());
  expect([await readBase(session), await changed(session)]).toEqual(["1\n", ["added mine"]]);
  expect((await session.checkpoints()).map(({ rewound }) => rewound)).toEqual([false, false, false, true, true]);

  await rig.delete();
  await rig.checkpoints.collect(signal);
  expect([await readBase(early), await changed(early)]).toEqual(["1\n", ["added mine"]]);
  expect([await readBase(late), await changed(late)]).toEqual(["2\n", ["added mine", "added more"]]);
  expect((await checkCheckpoints(rig.checkpoints)).problems).toEqual([]);
});

test("a file that is ignored is in a sync's patch if upstream began or ceased to track it", ALL_ONLY, async () => {
  const { session, turn, sync } = await repository();
  await turn("mkdir logs; echo mine > logs/merged.log; echo x > logs/never.log");
  await sync("echo old > old.log; git add -f old.log");
  const { runId, changedFiles } = await sync("git rm -qf old.log; git add -f logs/merged.log");
  expect(changedFiles).toEqual([
    { path: "logs/merged.log", change: "added" },
    { path: "old.log", change: "deleted" },
  ]);
  expect(await collect(session.changes({ runId }))).toEqual(changedFiles);
});

test("pushes and syncs push no turn out, and a base goes with the last checkpoint or draft that has it", async () => {
  const { db, rig, session, turn, sync, savepoint, bases } = await repository({ keep: 1 });
  const only = await turn("echo mine > mine");
  await sync("echo 2 > a");
  const failed = await savepoint("echo half > half");
  expect(await changed(session, { to: failed.runId })).toEqual(["added half", "added mine"]);
  await rig.end(failed);
  const retry = await rig.begin();
  const copy = await copyDraft(db, retry, failed.runId);
  expect(await changed(session, { to: copy })).toEqual(["added half", "added mine"]);
  await db.query("DELETE FROM checkpoints WHERE id = $1", [copy]);

  await turn("", "push");
  await sync("echo 3 > a");
  await turn("", "push");
  const kept = await session.checkpoints();
  expect(kept.map(({ kind }) => kind)).toEqual(["base", "setup", "turn", "sync", "push"]);
  expect(await changed(session, { runId: only.runId })).toEqual(["added mine"]);
  expect(await changed(await session.fork({ at: failed.runId }))).toEqual(["added half", "added mine"]);
  expect(await bases()).toBe(3);
  await session.discard(failed.runId);
  expect(await bases()).toBe(2);
});

test("a base that is not yet published outlasts its attempt's savepoint and a collection", ALL_ONLY, async () => {
  const { rig, session, stageBase } = await repository({ store: newFileStore() });
  const { checkpoints } = rig;
  const writer = await rig.begin();
  await rig.guest.sh("echo upstream > a");
  const base = await stageBase(writer);
  await rig.guest.sh("echo mine > a");
  const staged = await rig.receive(await rig.guest.capture(), writer);
  await writer.write(async (tx) => {
    await publishCheckpoint(tx, { checkpoints, staged, kind: "savepoint" });
    await releasePacks(tx, staged);
    await tx.query("INSERT INTO pack_reviews (family, store) SELECT family, store FROM packs");
  });
  await checkpoints.collect(signal);
  const again = { ...staged, checkpoint: { ...staged.checkpoint, id: randomUUID() } };
  await writer.write((tx) => publishCheckpoint(tx, { checkpoints, staged: again, kind: "sync", base }));
  expect(await session.read("a", { at: "base" }).text()).toBe("upstream\n");
});

test("sessions that hold another family's segments outlast it and its repacking", ALL_ONLY, async () => {
  const store = newFileStore();
  const { db, rig: environment, turn } = await filesRig({ store });
  await turn("head -c 20000 /dev/urandom > kept; head -c 300000 /dev/urandom > removed", "setup");
  const sessions = [new TestSession(db, { store }), new TestSession(db, { store })];
  for (const session of sessions) {
    const id = randomUUID();
    await session.create();
    await db.query(
      `WITH copy AS (
         INSERT INTO checkpoints (id, session_id, run_id, kind, family, format, root, bytes, entries)
         SELECT $2, $3, run_id, 'environment', $2, format, root, bytes, entries FROM checkpoints WHERE id = $1
       ) INSERT INTO checkpoint_segments (checkpoint_id, position, segment_id, used, used_bytes)
         SELECT $2, position, segment_id, used, used_bytes FROM checkpoint_segments WHERE checkpoint_id = $1`,
      [environment.head.id, id, session.id],
    );
    const { checkpoint, stream } = await session.open(id);
    await session.guest.restore(stream);
    session.head = checkpoint;
    const staged = await session.stage("rm removed; echo own > own");
    session.head = await publishCheckpoint(db, { checkpoints: session.checkpoints, staged, kind: "setup" });
    await session.end(staged.writer, "COMPLETED");
    await db.query("DELETE FROM checkpoints WHERE id = $1", [id]);
  }
  const { checkpoints } = environment;
  expect(await checkCheckpoints(checkpoints)).toMatchObject({ sessions: 3, packs: 3, problems: [] });

  await environment.delete();
  expect(await checkpoints.collect(signal)).toMatchObject({ repackedPacks: 1 });
  for (const session of sessions) await session.goCold();
  expect(await checkCheckpoints(checkpoints)).toMatchObject({ sessions: 2, packs: 3, problems: [] });
});
