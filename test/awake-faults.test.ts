import { expect, test } from "vitest";
import { FileCheckpointStore } from "../src/index.js";
import { load } from "./compatibility/dump.js";
import { releases } from "./compatibility/release.js";
import { completed, eventually, gate, HARNESSES, harnessAgent, newDb, startModel } from "./support/agents.js";
import { visitor, WEB, withService } from "./support/awake.js";
import { postgresProxy } from "./support/postgres-proxy.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

const start = (options?, kind = "claude") => withService(kind, localSandbox(), options);

describeLocal("a service's write", () => {
  /** A turn whose model is refused, once `meanwhile` is done. */
  async function failedTurn(kind, meanwhile) {
    const [reached, go] = [gate(), gate()];
    const script = () => {
      reached.open();
      return go.opened.then(() => ({ status: 400 }));
    };
    const rig = await start({ script }, kind);
    await rig.begin();
    const running = rig.run("Fail");
    await reached.opened;
    await meanwhile(rig);
    go.open();
    return { ...rig, failed: await running };
  }

  test.for(HARNESSES)("is in the draft of %s's turn, though the agent did nothing", ALL_ONLY, async (kind) => {
    const { failed, session } = await failedTurn(kind, ({ get }) => get("/write/note"));
    completed(await session.keep(failed.runId));
    expect(await session.read("note").text()).toBe("note");
  });

  test("makes such a draft, where a request alone does not", ALL_ONLY, async () => {
    const { failed } = await failedTurn("claude", ({ get }) => get("/id"));
    expect([failed.status, failed.draft]).toEqual(["ERROR", undefined]);
  });

  test("in a live pause outlasts its replica's closing", ALL_ONLY, async () => {
    const { begin, run, get, db, replica } = await start({ requireApproval: true }, "codex");
    await begin();
    const { runId } = await run("$ echo no > never");
    await get("/write/note");
    const other = replica();
    await db.close();
    expect(await other.agent.session("s1").read("note", { at: runId }).text()).toBe("note");
  });

  test("is committed though package caches have taken HOME over its limit", ALL_ONLY, async () => {
    const fill = "head -c 3000000 /dev/urandom > ~/.npm/_cacache/big";
    const command = `until [ -e go ]; do sleep 0.05; done; mkdir ~/.npm/_cacache; ${fill}; echo yes > done; sleep infinity`;
    const services = { web: WEB, install: { command } };
    const { begin, get, session } = await start({ services, checkpoints: { maxHomeBytes: 2_000_000 } });
    await begin();
    await get("/write/go");
    await eventually(async () => expect(await get("/read/done")).toBe("yes\n"));
    expect(await (await session.fork()).read("done").text()).toBe("yes\n");
  });

  /** The session's computer is on a replica whose way to Postgres can be made to fail. */
  async function behindProxy({ agent, db, model }) {
    await agent.coordinator.retireComputer("s1");
    const proxy = await postgresProxy();
    const away = newDb({ schema: db.schema, url: proxy.url });
    const options = { model, db: away, sandbox: localSandbox(), services: { web: WEB } };
    return { proxy, away, ...visitor(harnessAgent("claude", options), away) };
  }

  test("outlasts a sweep and a run that come while its replica reconnects to Postgres", ALL_ONLY, async () => {
    const rig = await start();
    const { agent, db, session } = rig;
    await rig.begin();
    const { proxy, away, get } = await behindProxy(rig);
    await get("/write/note");
    const { replicaId } = await away.open();
    proxy.cutOff();
    const isAbsent = "SELECT WHERE replica_is_absent($1)";
    await eventually(async () => expect(await db.sql(isAbsent, [replicaId])).toHaveLength(1));
    await agent.coordinator.sweepWarm();
    const uploading = session.upload([{ path: "b.txt", content: "b" }]);
    const claimed = "SELECT FROM runs WHERE seq > 1 AND attempt > 0";
    await eventually(async () => expect(await db.sql(claimed)).toHaveLength(1));
    proxy.down = false;
    completed(await uploading);
    expect(await session.read("note").text()).toBe("note");
  });

  test("joins a paused run after one whose commit went unanswered", ALL_ONLY, async () => {
    const rig = await start({ requireApproval: true });
    await rig.begin();
    const { runId } = await rig.run("$ echo no > never");
    const { proxy, get } = await behindProxy(rig);
    let lost = 0;
    proxy.loseAnswerTo = (sent) => /SET saved = json_with.*COMMIT.$/s.test(sent) && lost++ === 0;
    for (const name of ["first", "second"]) {
      await get(`/write/${name}`);
      // It has the edits saved.
      await rig.session.fork();
    }
    expect([lost > 0, await rig.session.read("second", { at: runId }).text()]).toEqual([true, "second"]);
  });
});

describeLocal("a session with services", () => {
  test("that was stored by the first release has no edit until something is written", ALL_ONLY, async () => {
    const { schema, packsDir } = await load(releases().find(({ version }) => version === "0.1.0"));
    const [db, model] = [newDb({ schema }), await startModel()];
    const checkpoints = { store: new FileCheckpointStore({ dir: packsDir }) };
    const options = { id: "codex", db, model, sandbox: localSandbox(), services: { web: WEB }, checkpoints };
    const agent = harnessAgent("codex", options);
    for (const path of ["/id", "/write/note"]) {
      await visitor(agent, db).get(path, "codex");
      await agent.session("codex").fork();
    }
    expect((await agent.listRuns("codex")).runs.map(({ kind }) => kind)).toEqual(["turn", "turn", "edit"]);
  });

  test("keeps its computer and every write through queued turns, savepoints and forks", ALL_ONLY, async () => {
    const { begin, get, turn, session } = await start({ savepointSeconds: 0.01, queue: { maxConcurrency: 1 } });
    await begin();
    let isOver = false;
    const turns = Promise.all([1, 2, 3, 4, 5].map((n) => turn(`$ echo ${n} > turn`))).finally(() => {
      isOver = true;
    });
    const ids = [];
    while (!isOver) {
      ids.push(await get(`/write/${ids.length}`));
      if (ids.length % 10 === 0) await session.fork();
    }
    await turns;
    const fork = await session.fork();
    for (const at of ids.keys()) expect(await fork.read(String(at)).text()).toBe(String(at));
    expect(new Set(ids).size).toBe(1);
  });
});
