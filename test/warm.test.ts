import { expect, test } from "vitest";
import { sweep } from "../src/computers/maintenance.js";
import { completed, eventually, gate, harnessAgent, sandboxed } from "./support/agents.js";
import { describeAllSandboxes, describeDocker, dockerSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const resumed = (run) => run.metadata.sandbox.resumed;
const sessionsOf = async (computers) => (await computers()).map(({ sessionId }) => sessionId).sort();

/** A turn resolves at its commit, and its computer takes its place among the warm ones only when it has been frozen. */
function inOrderOfUse({ turn, db }) {
  return async (message, sessionId) => {
    const ended = gate();
    const stop = (await db.queue()).observe((end) => end.sessionId === sessionId && ended.open());
    const [run] = await Promise.all([turn(message, { sessionId }), ended.opened]).finally(stop);
    return run;
  };
}

describeAllSandboxes("a warm computer", (makeSandbox) => {
  test(
    "is frozen, serves turns that were queued behind its own, and is replaced if it vanishes",
    onceOn("docker"),
    async () => {
      const sandbox = makeSandbox();
      const { turn, computers } = await sandboxed("claude", sandbox);
      expect((await Promise.all([turn("$ echo kept > a"), turn("two"), turn("three")])).map(resumed)).toEqual([
        false,
        true,
        true,
      ]);
      await eventually(async () => expect(await computers()).toMatchObject([{ state: "paused" }]));
      await sandbox.destroy((await computers())[0].id);
      expect(await turn("$ cat a")).toMatchObject({
        attempts: 1,
        tools: [{ result: "kept" }],
        metadata: { sandbox: { resumed: false } },
      });
    },
  );
});

describeDocker("in Docker", () => {
  test.each([0, 0.2])(
    "a computer goes by itself after warmComputerSeconds: %d",
    ALL_ONLY,
    async (warmComputerSeconds) => {
      const { turn, computers, db } = await sandboxed("claude", dockerSandbox(), { warmComputerSeconds });
      await turn("one");
      await eventually(async () =>
        expect([await computers(), await db.sql("SELECT FROM computers")]).toEqual([[], []]),
      );
      expect(resumed(await turn("two"))).toBe(false);
    },
  );

  test("past maxWarmComputers, the least recently used goes", ALL_ONLY, async () => {
    const { computers, ...session } = await sandboxed("claude", dockerSandbox(), { maxWarmComputers: 2 });
    const turn = inOrderOfUse(session);
    for (const sessionId of ["a", "b", "a", "c"]) await turn("hello", sessionId);
    await eventually(async () => expect(await sessionsOf(computers)).toEqual(["a", "c"]));
  });

  test("warm computers keep within their share of the engine's memory", ALL_ONLY, async () => {
    const sandbox = dockerSandbox();
    const warmMemoryShare = (400 * 2 ** 20) / (await sandbox.provider.engine()).memoryBytes;
    const { computers, ...session } = await sandboxed("claude", sandbox, { warmMemoryShare });
    const turn = inOrderOfUse(session);
    for (const sessionId of ["a", "b"]) await turn("hello", sessionId);
    expect(resumed(await turn("hello", "a"))).toBe(true);
    await turn("$ head -c 200M /dev/zero > /tmp/ballast", "b");
    await eventually(async () => expect(await sessionsOf(computers)).toEqual(["b"]));
  });

  test("a computer is not reused under other settings", ALL_ONLY, async () => {
    const { turn, db, model, computers } = await sandboxed("claude", dockerSandbox());
    await turn("one");
    const changed = harnessAgent("claude", { db, model, sandbox: dockerSandbox({ env: { NEW: "yes" } }) });
    const run = completed(await changed.run("$ echo $NEW", { sessionId: "s1" }));
    expect([resumed(run), run.tools[0].result]).toEqual([false, "yes"]);
    expect(await computers()).toMatchObject([{ generation: 2 }]);
  });

  test("deleting a session removes its computer, its checkpoints and their bytes, and its id then starts afresh", async () => {
    const { turn, agent, db, computers, model } = await sandboxed("claude", dockerSandbox());
    await turn("$ echo secret > a.txt");
    expect(await agent.deleteSessions({ sessionId: "s1" })).toBe(1);
    expect(await computers()).toEqual([]);
    for (const table of ["sessions", "runs", "events", "computers", "checkpoints", "pack_bytes"]) {
      expect(await db.sql(`SELECT FROM ${table}`), table).toEqual([]);
    }
    expect((await turn("$ ls | wc -l")).tools[0].result).toBe("0");
    expect(model.requests.at(-1).prompts).toHaveLength(1);
  });

  test("deleting a session removes its computer though another sweep holds the computer's row", ALL_ONLY, async () => {
    const { turn, agent, db, computers } = await sandboxed("claude", dockerSandbox());
    await turn("one");
    let deleting: Promise<number>;
    await (await db.open()).transaction(async (tx) => {
      await tx.query("SELECT FROM computers FOR NO KEY UPDATE");
      deleting = agent.deleteSessions({ sessionId: "s1" });
      await eventually(async () => {
        // Or Postgres would end the idle transaction, and with it the lock.
        await tx.query("SELECT");
        expect(await computers()).toEqual([]);
      });
    });
    expect(await deleting).toBe(1);
    expect(await db.sql("SELECT FROM computers")).toEqual([]);
  });

  test("a late sweep for a deleted session leaves the record of the next session with its id", ALL_ONLY, async () => {
    const sandbox = dockerSandbox();
    const { turn, agent, db, computers } = await sandboxed("claude", sandbox);
    await turn("one");
    const [{ id }] = await computers();
    const [destroyed, goOn] = [gate(), gate()];
    const slow = {
      engine: () => sandbox.provider.engine(),
      destroy: (doomed) =>
        sandbox.provider
          .destroy(doomed)
          .then(destroyed.open)
          .then(() => goOn.opened),
    };
    await db.sql("UPDATE computers SET expires_at = now()");
    const late = sweep(await db.open(), slow);
    await destroyed.opened;
    await agent.deleteSessions({ sessionId: "s1" });
    await turn("afresh");
    goOn.open();
    await late;
    expect(await db.sql("SELECT id, state FROM computers")).toEqual([{ id, state: "warm" }]);
    expect(resumed(await turn("two"))).toBe(true);
  });

  test("a sweep removes the expired and the unrecorded, but not a running turn's or another database's", async () => {
    const [asked, release] = [gate(), gate()];
    const script = async ({ prompt }) => {
      if (prompt !== "busy") return;
      asked.open();
      await release.opened;
    };
    const sandbox = dockerSandbox();
    const { turn, agent, db, computers } = await sandboxed("claude", sandbox, { script });
    // Takes the place of the sweep that comes every 30 s, which would otherwise be free to come first.
    const nowhere = { engine: async () => ({ id: "nowhere" }), probing: { address: "nowhere" } };
    (await db.runtime()).maintenance.watchEngine(await sandbox.provider.engine(), nowhere);
    const neighbour = await sandboxed("claude", dockerSandbox());
    await Promise.all([
      turn("hello", { sessionId: "expired" }),
      turn("hello", { sessionId: "fresh" }),
      neighbour.turn("hello"),
    ]);
    const busy = turn("busy", { sessionId: "busy" });
    await asked.opened;
    await sandbox.create({ namespace: (await db.open()).namespace, sessionId: "unrecorded" });
    await db.sql("UPDATE computers SET expires_at = now() WHERE session_id = 'expired'");

    expect(await agent.coordinator.retireComputer("busy")).toBe(false);
    expect(await agent.coordinator.sweepWarm()).toBe(2);
    expect(await sessionsOf(computers)).toEqual(["busy", "fresh"]);
    expect(await neighbour.computers()).toHaveLength(1);
    release.open();
    expect((await busy).attempts).toBe(1);
  });
});
