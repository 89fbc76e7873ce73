import { once } from "node:events";
import { expect, test } from "vitest";
import { completed, eventually, gate, HARNESSES, KEY, modelUrl } from "./support/agents.js";
import { WEB, withService } from "./support/awake.js";
import { startUserScript } from "./support/processes.js";
import { describeAllSandboxes, describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const becomes = (stateOf, state, sessionId?) => eventually(async () => expect(await stateOf(sessionId)).toBe(state));

describeAllSandboxes("an idle computer", (sandbox, provider) => {
  test("commits what its service wrote and sleeps, and a request wakes it", onceOn("docker"), async () => {
    const { begin, get, session, kinds, stateOf } = await withService("claude", sandbox(), { awakeSeconds: 0.2 });
    await begin();
    const id = await get("/write/note");
    // AgentCore cannot freeze a computer.
    await eventually(async () => expect(await stateOf()).not.toBe("awake"));
    expect(await kinds()).toEqual(["upload", "edit"]);
    expect(await session.read("note").text()).toBe("note");
    if (provider !== "agentcore") expect([await stateOf(), await get("/id")]).toEqual(["frozen", id]);
    expect(await get("/read/note")).toBe("note");
  });
});

describeLocal("an awake computer", () => {
  const start = (options?, kind = "claude") => withService(kind, localSandbox(), options);

  test("has its edits committed ahead of the next turn, and a failed turn does not undo them", async () => {
    const script = ({ toolResults }) => (toolResults.length ? { status: 400 } : { shell: "echo lost > turn" });
    const { begin, get, run, kinds, session } = await start({ script });
    await begin();
    await get("/write/note");
    expect((await run("Fail")).status).toBe("ERROR");
    expect(await kinds()).toEqual(["upload", "edit", "turn"]);
    expect([await get("/read/note"), await get("/read/turn")]).toEqual(["note", "absent"]);
    expect((await session.checkpoints()).at(-1).kind).toBe("edit");
  });

  test.for(HARNESSES)("commits nothing between %s's turns if nothing changed", ALL_ONLY, async (kind) => {
    const { get, turn, kinds, db, agent } = await start({}, kind);
    await turn("$ echo one > one");
    const id = await get("/write/scratch");
    await get("/remove/scratch");
    expect((await turn("$ echo two > two")).metadata.sandbox.resumed).toBe(true);
    expect(await get("/id")).toBe(id);
    await agent.session("s1").fork();
    expect(await kinds()).toEqual(["turn", "turn"]);
    expect(await db.sql("SELECT FROM lanes WHERE shared IS NULL")).toEqual([]);
  });

  test("has its edits committed soon after its traffic ends, and stays awake", ALL_ONLY, async () => {
    const { begin, get, kinds, stateOf } = await start();
    await begin();
    await get("/write/note");
    await eventually(async () => expect(await kinds()).toEqual(["upload", "edit"]));
    expect(await stateOf()).toBe("awake");
  });

  test("gives a fork its edits, on any replica", async () => {
    const { begin, get, session, replica } = await start();
    await begin();
    await get("/write/note/first");
    expect(await (await session.fork()).read("note").text()).toBe("first");
    await get("/write/note/second");
    expect(await (await replica().agent.session("s1").fork()).read("note").text()).toBe("second");
  });

  test("is given up, with its edits committed, for a run on another replica", async () => {
    const { begin, get, connect, kinds, replica } = await start();
    await begin();
    await get("/write/note");
    const ended = once(await connect(), "error");
    const other = replica();
    completed(await other.agent.session("s1").upload([{ path: "b.txt", content: "b" }]));
    expect((await ended)[0].message).toContain("All changes to the files were saved");
    expect(await kinds()).toEqual(["upload", "edit", "upload"]);
    expect([await get("/read/note"), await get("/id")]).toEqual(["note", await other.get("/id")]);
  });

  test("commits its edits when its database is closed", ALL_ONLY, async () => {
    const { begin, replica, agent, session } = await start();
    await begin();
    await agent.coordinator.retireComputer("s1");
    const other = replica();
    await other.get("/write/note");
    await other.db.close();
    expect(await session.read("note").text()).toBe("note");
  });

  test("commits its edits when a script ends without closing anything", ALL_ONLY, async () => {
    const rig = await start();
    const agent = { id: "coder", apiKey: KEY, baseUrl: modelUrl("claude", rig.model), services: { web: WEB } };
    const script = startUserScript("claude", "local", rig, { message: "hello", linger: true, agent });
    await script.printed(/RunCompleted/);
    await rig.get("/write/note");
    script.child.stdin.end();
    expect(await script.exited).toMatchObject({ code: 0, stderr: "" });
    expect([await rig.session.read("note").text(), await rig.computers()]).toEqual(["note", []]);
  });

  test("is restored once for requests that reach two replicas at the same time", ALL_ONLY, async () => {
    const { begin, get, session, replica } = await start();
    await begin();
    const { id: forkId } = await session.fork();
    const ids = await Promise.all([get, replica().get].flatMap((ask) => [1, 2, 3].map(() => ask("/id", forkId))));
    expect(new Set(ids).size).toBe(1);
    expect(ids[0]).not.toBe(await get("/id"));
  });

  test("serves the rewound files after a rewind, which has its edits behind it", ALL_ONLY, async () => {
    const { begin, get, session, kinds } = await start();
    const first = await begin();
    await get("/write/note");
    completed(await session.rewind(first.runId));
    expect(await get("/read/note")).toBe("absent");
    expect(await kinds()).toEqual(["upload", "edit", "rewind"]);
  });

  test("serves a running turn's files, and what is written then is that turn's", ALL_ONLY, async () => {
    const [reached, go] = [gate(), gate()];
    const script = async ({ toolResults }) => {
      if (toolResults.length === 0) return { shell: "printf live > page" };
      reached.open();
      return go.opened.then(() => ({ text: "Done." }));
    };
    const { turn, replica, kinds } = await start({ script });
    const running = turn("Build");
    await reached.opened;
    const { get } = replica();
    expect(await get("/read/page")).toBe("live");
    await get("/write/note");
    go.open();
    expect((await running).changedFiles.map(({ path }) => path)).toEqual(["note", "page"]);
    expect(await kinds()).toEqual(["turn"]);
  });

  test("keeps edits that are too large to commit, for a run that makes room", ALL_ONLY, async () => {
    const { begin, get, turn, session } = await start({ checkpoints: { maxEntries: 1000, maxBytes: 400_000 } });
    await begin();
    await get("/write/note");
    for (let at = 0; at < 8; at++) await get(`/fill/big-${at}`);
    const run = await turn("$ rm big-*");
    expect(run.metadata.warnings.join()).toContain("could not be committed");
    expect(await session.read("note").text()).toBe("note");
  });

  test.for([2000, 100])("is not kept by a socket's heartbeats, %i ms apart", ALL_ONLY, async (everyMs) => {
    const upgrade = String.raw`socket.once("data", () => socket.pipe(socket).write("HTTP/1.1 101 Yes\r\n\r\n"))`;
    const command = `exec node -e 'require("net").createServer((socket) => ${upgrade}).listen(process.env.PORT)'`;
    const services = { web: { command, port: 8000 } };
    const { begin, connect } = await start({ services, awakeSeconds: 0.2, warmComputerSeconds: 3 });
    await begin();
    const socket = await connect();
    socket.write("GET / HTTP/1.1\r\n\r\n");
    await once(socket, "data");
    const echoes = [];
    socket.on("data", (bytes) => echoes.push(String(bytes)));
    const beats = setInterval(() => socket.write("ping"), everyMs);
    const [why] = await once(socket, "error").finally(() => clearInterval(beats));
    expect([echoes[1], why.message]).toEqual(["ping", expect.stringContaining("nobody was using it")]);
  });

  test("stays awake for a request that takes longer to answer than that", ALL_ONLY, async () => {
    const slow = `require("http").createServer((_, reply) => setTimeout(() => reply.end("late"), 2500))`;
    const services = { web: { command: `exec node -e '${slow}.listen(process.env.PORT)'`, port: 8000 } };
    const { begin, get } = await start({ services, awakeSeconds: 0.2 });
    await begin();
    expect(await get("/")).toBe("late");
  });

  test("is refused beyond its user's limit, on any replica, and another user's is not", ALL_ONLY, async () => {
    const { begin, get, stateOf, replica, agent } = await start({ queue: { maxAwakePerUser: 1 } });
    await begin("ada-1", "ada");
    await get("/id", "ada-1");
    await agent.session("ada-1").fork({ sessionId: "ada-2" });
    const other = replica();
    await expect(other.get("/id", "ada-2")).rejects.toMatchObject({ code: "server_busy" });
    await begin("bob-1", "bob");
    await begin("ada-3", "ada");
    await becomes(stateOf, "frozen", "ada-1");
    expect([await stateOf("bob-1"), await stateOf("ada-3")]).toEqual(["awake", "awake"]);
  });

  test("makes room for another at its replica's limit, once it has been quiet", ALL_ONLY, async () => {
    const { begin, get, stateOf, session } = await start({ queue: { maxAwakeComputers: 1 } });
    await begin();
    await session.fork({ sessionId: "s2" });
    await get("/write/note");
    await expect(get("/id", "s2")).rejects.toThrow("queue.maxAwakeComputers is 1");
    await eventually(() => get("/id", "s2"));
    expect([await stateOf(), await session.read("note").text()]).toEqual(["frozen", "note"]);
  });

  test("is not reached by another user, who has the same session id before its owner knows", ALL_ONLY, async () => {
    const { begin, get, connect, db } = await start();
    await begin("s1", "ada");
    await get("/id");
    await db.sql("UPDATE sessions SET user_id = 'bob'");
    expect(await connect("s1", "thaw")).toBeUndefined();
  });

  test("goes with its session", ALL_ONLY, async () => {
    const { begin, connect, agent, computers } = await start();
    await begin();
    const ended = once(await connect(), "error");
    await agent.deleteSessions({ sessionId: "s1" });
    await ended;
    expect(await computers()).toEqual([]);
    await expect(connect()).rejects.toMatchObject({ code: "session_not_found" });
  });
});

describeLocal("a paused run", () => {
  const requireApproval = ({ args }) => JSON.stringify(args).includes("second");
  async function paused(kind) {
    const rig = await withService(kind, localSandbox(), { requireApproval });
    await rig.begin();
    const id = await rig.get("/id");
    const run = await rig.run("$ printf first > page\n$ cat note > second");
    expect(run.status).toBe("PAUSED");
    const answers = run.pendingApprovals.map(({ id }) => ({ callId: id, approved: true }));
    return { ...rig, id, runId: run.runId, answers };
  }

  test.for(HARNESSES)("of %s is served as it stands, and writes join it", onceOn("claude"), async (kind) => {
    const { get, agent, session, kinds, id, runId, answers } = await paused(kind);
    expect([await get("/read/page"), await get("/write/note")]).toEqual(["first", id]);
    const run = completed(await agent.continue(runId, answers));
    expect(run.changedFiles.map(({ path }) => path)).toEqual(["note", "page", "second"]);
    expect([await session.read("second").text(), await get("/id")]).toEqual(["note", id]);
    expect(await kinds()).toEqual(["upload", "turn"]);
  });

  test.for(HARNESSES)("of %s has those writes in its draft when it is cancelled", ALL_ONLY, async (kind) => {
    const { get, agent, session, kinds, runId } = await paused(kind);
    await get("/write/note");
    await eventually(() => session.read("note", { at: runId }).text());
    await agent.cancel(runId);
    await eventually(async () => expect(await get("/read/page")).toBe("absent"));
    expect([await get("/read/note"), await session.read("note", { at: runId }).text()]).toEqual(["absent", "note"]);
    expect(await kinds()).toEqual(["upload", "turn"]);
  });

  test(
    "has its savepoint restored for a request, and goes on with the writes on another replica",
    ALL_ONLY,
    async () => {
      const { get, agent, session, runId, answers, replica, id } = await paused("claude");
      await agent.coordinator.retireComputer("s1");
      expect(await get("/write/note")).not.toBe(id);
      expect(await get("/read/page")).toBe("first");
      completed(await replica().agent.continue(runId, answers));
      expect(await session.read("second").text()).toBe("note");
    },
  );

  test("has a write that came just before its cancel in its draft", ALL_ONLY, async () => {
    const { get, agent, session, runId } = await paused("claude");
    await get("/write/note");
    expect((await agent.cancel(runId)).draft.canContinue).toBe(true);
    completed(await session.keep(runId));
    expect(await session.read("note").text()).toBe("note");
  });
});
