import { expect, test } from "vitest";
import { runnerOf } from "../src/agents/component.js";
import { prepareEnvironment } from "../src/agents/environments.js";
import { submitRun } from "../src/agents/submission.js";
import { Checkpoints } from "../src/checkpoint/checkpoints.js";
import { Workflow } from "../src/index.js";
import { checkCheckpoints } from "../src/sessions/check.js";
import { expireEnvironments } from "../src/sessions/environments.js";
import { collect, completed, eventually, gate, harnessAgent, newDb, sandboxed } from "./support/agents.js";
import { commit, git, newRepository, serveRepository } from "./support/git.js";
import { describeEachSandbox, describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const TOKEN = "made-up-git-token";
/** Each time that it runs it adds a line, which tells that run from all others. */
const SETUP = "mkdir -p deps && cat /proc/sys/kernel/random/uuid >> deps/runs && cp lock deps/ && echo kept > ~/cache";

async function project(sandbox = localSandbox(), { workspaces = {}, kind = "claude", ...options } = {}) {
  const dir = newRepository({ ".gitignore": "deps\n", lock: "1\n", "app.txt": "first\n" });
  const { url, requests } = await serveRepository(dir, TOKEN);
  const settings = { workspaces: { gitToken: () => TOKEN, ...workspaces }, warmComputerSeconds: 0, ...options };
  const rig = await sandboxed(kind, sandbox, settings);
  const workspace = { repository: url, setup: SETUP, cache: true };
  const { queue, ...own } = settings;
  const replica = (more = {}) =>
    harnessAgent(kind, { model: rig.model, db: newDb({ schema: rig.db.schema, queue }), sandbox, ...own, ...more });
  /** Starts a session with no harness: it remembers the workspace of a cancelled run, and an upload then sets it up. */
  async function start(sessionId, { userId, agent = rig.agent, signal, ...differences } = {}) {
    const given = { sessionId, userId, workspace: { ...workspace, ...differences } };
    await agent.cancel((await submitRun(runnerOf(agent), "Begin", given)).run.runId);
    return agent.session(sessionId).upload([{ path: "own.txt", content: sessionId }], { signal });
  }
  const read = (sessionId, path) => rig.agent.session(sessionId).read(path).text();
  const setups = async (sessionId) => (await read(sessionId, "deps/runs")).trim().split("\n");
  const changed = async (sessionId) => (await collect(rig.agent.session(sessionId).changes())).map(({ path }) => path);
  const onBranch = (name, files) => {
    git(dir, ["checkout", "-qb", name]);
    const id = commit(dir, files);
    git(dir, ["checkout", "-q", "trunk"]);
    return id;
  };
  return { ...rig, dir, requests, workspace, replica, start, read, setups, changed, onBranch };
}

const storedBytes = async (db) => (await db.sql("SELECT coalesce(sum(size), 0)::float AS n FROM packs"))[0].n;

async function collectAll(db) {
  const checkpoints = new Checkpoints(await db.open());
  await checkpoints.collect(new AbortController().signal);
  return checkpoints;
}

describeEachSandbox("a prepared environment", (makeSandbox) => {
  test(
    "gives a later session its files and HOME, with no set-up, no fetch and nothing of a turn",
    onceOn("local"),
    async () => {
      const { agent, db, workspace, requests, dir, setups, changed } = await project(makeSandbox());
      const big = { ...workspace, setup: `${SETUP} && head -c 3000000 /dev/urandom > deps/big && echo installed` };
      const events = await collect(
        agent.stream("$ echo mine > turn.txt; echo mine > ~/turn", { sessionId: "s1", workspace: big }),
      );
      expect(events.find(({ type }) => type === "ToolCallOutput").output).toBe("installed\n");
      const [before, asked] = [await storedBytes(db), requests.length];

      const second = completed(await agent.run("$ ls . ~; git status -sb", { sessionId: "s2", workspace: big }));
      expect(second.tools).toHaveLength(1);
      expect(second.tools[0].result).toMatch(/\bcache\b.*## trunk...origin\/trunk$/s);
      expect(second.tools[0].result).not.toContain("turn");
      expect(await setups("s2")).toEqual(await setups("s1"));
      expect(await changed("s2")).toEqual([]);
      expect((await storedBytes(db)) - before).toBeLessThan(500_000);
      // The listing of refs, and no pack.
      expect(requests.length - asked).toBeLessThanOrEqual(2);

      const [environment, ...others] = await agent.environments();
      expect(others).toEqual([]);
      expect(environment).toMatchObject({
        status: "ready",
        commit: git(dir, ["rev-parse", "HEAD"]),
        usedAt: expect.any(Date),
      });
      expect(second.metadata.preparedEnvironment).toEqual({
        environmentId: environment.environmentId,
        refreshed: false,
      });
    },
  );
});

describeLocal("prepared environments", () => {
  test("a workflow's parallel steps start from one build, though the worker has one slot", ALL_ONLY, async () => {
    const { agent, db, workspace } = await project(localSandbox(), { queue: { maxConcurrency: 1 } });
    const step = (name) => ({ name, session: name, run: agent, input: "$ cat deps/runs", workspace });
    const flow = new Workflow({ id: "flow", db, steps: [{ name: "both", parallel: [step("a"), step("b")] }] });
    const { children } = completed(await flow.run("Begin", { userId: "ada" }));
    const [first, second] = children.map(({ tools }) => tools.at(-1).result);
    expect([first, second]).toEqual([expect.stringMatching(/^[\da-f-]{36}\s*$/), first]);
    expect(await agent.environments({ userId: "ada" })).toMatchObject([{ status: "ready" }]);
  });

  test("another ref is checked out and refreshed in its own session alone", async () => {
    const { start, read, setups, changed, onBranch, agent, dir } = await project();
    const id = onBranch("pr", { lock: "2\n", "pr.txt": "new\n" });
    const run = completed(await start("pr", { ref: "pr" }));
    expect(run.metadata.preparedEnvironment.refreshed).toBe(true);
    expect([await read("pr", "deps/lock"), await read("pr", ".git/HEAD")]).toEqual(["2\n", "ref: refs/heads/pr\n"]);
    expect(await changed("pr")).toEqual(["own.txt"]);

    completed(await start("trunk"));
    expect(await read("trunk", "deps/lock")).toBe("1\n");
    expect(await setups("pr")).toEqual([...(await setups("trunk")), expect.any(String)]);

    completed(await start("commit", { ref: id, refresh: "echo refreshed > deps/runs" }));
    expect([await setups("commit"), await read("commit", ".git/HEAD")]).toEqual([["refreshed"], `${id}\n`]);

    git(dir, ["branch", "twin"]);
    completed(await start("twin", { ref: "twin" }));
    expect([await setups("twin"), await read("twin", ".git/HEAD")]).toEqual([
      await setups("trunk"),
      "ref: refs/heads/twin\n",
    ]);
    expect(await changed("twin")).toEqual(["own.txt"]);

    commit(dir, { "app.txt": "second\n" });
    completed(await start("later"));
    expect([await read("later", "app.txt"), await changed("later")]).toEqual(["second\n", ["own.txt"]]);
    expect((await agent.session("later").checkpoints()).map(({ kind }) => kind)).toEqual(["base", "setup", "upload"]);
    expect(await agent.environments()).toHaveLength(1);
  });

  test("twenty sessions on two replicas with two slots each cause one build", ALL_ONLY, async () => {
    let [running, most] = [0, 0];
    const { start, setups, replica, agent, db } = await project(localSandbox(), { queue: { maxConcurrency: 2 } });
    const agents = [agent, replica()];
    const ids = Array.from({ length: 20 }, (_, at) => `s${at}`);
    const watch = setInterval(async () => {
      [{ running }] = await db.sql("SELECT count(*) AS running FROM computers WHERE state = 'active'");
      most = Math.max(most, running);
    }, 20);
    const runs = await Promise.all(ids.map((id, at) => start(id, { agent: agents[at % 2] }))).finally(() =>
      clearInterval(watch),
    );
    runs.forEach(completed);
    expect(new Set((await Promise.all(ids.map(setups))).flat()).size).toBe(1);
    expect(await db.sql("SELECT FROM environments")).toHaveLength(1);
    expect(most).toBeLessThanOrEqual(4);
  });

  test("runs beyond those that may wait for a build stay in the queue", ALL_ONLY, async () => {
    const gitToken = (_, { sessionId }) => (sessionId.startsWith("environment-") ? new Promise(() => {}) : TOKEN);
    const { agent, workspace, db } = await project(localSandbox(), { workspaces: { gitToken } });
    const runs = Array.from({ length: 34 }, () => agent.run("Hello", { workspace }).catch(() => {}));
    const waiting = `SELECT count(*) FILTER (WHERE status = 'RUNNING') AS running,
      count(*) FILTER (WHERE status = 'PENDING' AND ready_at > now()) AS later
      FROM runs JOIN lanes ON head_run_id = runs.id WHERE served_by <> 'environment'`;
    await eventually(async () => expect(await db.sql(waiting)).toEqual([{ running: 32, later: 2 }]));
    await db.close();
    await Promise.all(runs);
  });

  test("users share one only if cacheScope says so, and deleting a user deletes only theirs", async () => {
    const cacheScope = ({ userId }) => (userId?.startsWith("acme/") ? "acme" : undefined);
    const allowRepository = (_, { userId }) => userId !== "acme/eve";
    const { start, setups, agent, db } = await project(localSandbox(), { workspaces: { cacheScope, allowRepository } });
    // A user whose id is another's scope.
    const users = ["acme/ada", "acme/bob", "acme", undefined];
    for (const [at, userId] of users.entries()) completed(await start(`s${at}`, { userId }));
    const [ada, bob, ...others] = (await Promise.all(users.map((_, at) => setups(`s${at}`)))).flat();
    expect(bob).toBe(ada);
    expect(new Set([ada, ...others]).size).toBe(3);
    await expect(start("eve", { userId: "acme/eve" })).rejects.toMatchObject({ code: "permission_denied" });

    const [own] = await agent.environments({ userId: "acme" });
    await expect(agent.dropEnvironment(own.environmentId, { userId: "acme/ada" })).rejects.toMatchObject({
      code: "environment_not_found",
    });
    const [{ id: hidden }] = await db.sql("SELECT session_id AS id FROM environments WHERE id = $1", [
      own.environmentId,
    ]);
    await expect(agent.run("$ touch poison", { sessionId: hidden, userId: "acme" })).rejects.toMatchObject({
      code: "session_not_found",
    });
    expect([
      await agent.deleteSessions({ userId: "acme" }),
      await agent.deleteSessions({ userId: "acme/ada" }),
    ]).toEqual([1, 1]);
    expect(await db.sql("SELECT FROM runs WHERE request::text LIKE '%acme/ada%'")).toEqual([]);
    expect((await agent.environments()).map(({ scope, userId }) => [scope, userId])).toEqual([
      [undefined, undefined],
      ["acme", undefined],
    ]);
  });

  test("a session outlives its environment, and the last to go frees its bytes", async () => {
    const { start, setups, agent, db } = await project();
    completed(await start("s1", { setup: `${SETUP} && head -c 2000000 /dev/urandom > deps/big` }));
    await agent.session("s1").fork({ sessionId: "fork" });
    await agent.dropEnvironment((await agent.environments())[0].environmentId);
    await agent.deleteSessions({ sessionId: "s1" });
    expect(await checkCheckpoints(await collectAll(db))).toMatchObject({ sessions: 1, problems: [] });
    completed(await agent.session("fork").upload([{ path: "more", content: "" }]));
    expect(await setups("fork")).toHaveLength(1);
    await agent.deleteSessions({ sessionId: "fork" });
    await eventually(async () => expect(await collectAll(db).then(() => storedBytes(db))).toBe(0));
  });

  test("each setting that shapes the set-up has an environment of its own", ALL_ONLY, async () => {
    const { agent, replica, workspace } = await project();
    const gitToken = () => TOKEN;
    const others = [
      replica({ id: "other" }),
      replica({ sandbox: localSandbox({ env: { NODE_ENV: "test" } }) }),
      replica({ workspaces: { gitToken, setupNetwork: { allow: ["example.com"] } } }),
      replica({ secrets: [{ host: "example.com", headers: () => ({ a: "made-up" }) }] }),
    ];
    const first = await agent.prepare(workspace);
    const ids = [first, await agent.prepare({ ...workspace, setup: "true" })];
    for (const other of others) ids.push(await other.prepare(workspace));
    expect(new Set(ids.map(({ environmentId }) => environmentId)).size).toBe(6);
    const same = replica({ sandbox: localSandbox({ homeBytes: 2 ** 30 }), instructions: "Be brief." });
    expect(await same.prepare(workspace)).toEqual(first);
  });

  test("an old one serves while it is rebuilt from the ref that it was prepared from", async () => {
    const building = gate();
    let isHeld = false;
    const gitToken = async (_, { sessionId }) => {
      if (isHeld && sessionId.startsWith("environment-")) await building.opened;
      return TOKEN;
    };
    const { start, setups, agent, db, workspace, onBranch } = await project(localSandbox(), {
      workspaces: { gitToken, allowRepository: () => true },
    });
    const id = onBranch("develop", { lock: "2\n" });
    const output = [];
    const loud = { ...workspace, ref: "develop", setup: `${SETUP}; echo built` };
    const old = await agent.prepare(loud, { onEvent: (event) => output.push(event.output ?? "") });
    expect([old.commit, output.join("")]).toEqual([id, "built\n"]);

    const overHttp = { remote: true, wait: true };
    expect(await prepareEnvironment(runnerOf(agent), { ...loud, ref: undefined }, overHttp)).toEqual(old);

    await db.sql("UPDATE runs SET finished_at = now() - interval '13 hours'");
    isHeld = true;
    for (const sessionId of ["s1", "s2"]) expect(completed(await start(sessionId, loud)).tools).toEqual([]);
    expect((await agent.environments()).map(({ status }) => status)).toEqual(["building", "ready"]);
    building.open();
    await eventually(async () =>
      expect(await agent.environments()).toMatchObject([{ status: "ready", ref: "develop" }]),
    );
    expect(await expireEnvironments(await db.open())).toBeLessThanOrEqual(1);
    expect(await db.sql("SELECT FROM environments")).toHaveLength(1);
    completed(await start("s3", loud));
    expect(await setups("s3")).not.toEqual(await setups("s2"));
  });

  test("a set-up that fails on the default branch fails its sessions, but not one whose ref mends it", async () => {
    const { start, agent, onBranch, workspace } = await project();
    onBranch("fix", { mended: "" });
    const setup = "seq 300000; test -e mended || { echo broken at the end; exit 3; }";
    const failed = await start("s1", { setup });
    expect(failed.error).toEqual({
      code: "setup_failed",
      message: expect.stringMatching(/exited with 3.*broken at the end$/s),
    });
    expect(failed.tools).toMatchObject([{ name: "workspace_setup", isError: true }]);
    expect(await agent.environments()).toMatchObject([{ status: "failed", error: failed.error }]);

    const mended = completed(await start("s2", { setup, ref: "fix" }));
    expect(mended.metadata.warnings).toEqual([expect.stringContaining("its build failed with setup_failed")]);
    expect(mended.tools).toHaveLength(1);
    await expect(agent.prepare({ ...workspace, setup })).rejects.toMatchObject({ code: "setup_failed" });
  });

  test("a refresh that fails leaves the session on no commit, and a later run starts it", ALL_ONLY, async () => {
    const { start, agent, onBranch, read, db } = await project();
    onBranch("pr", { lock: "2\n" });
    expect((await start("s1", { ref: "pr", refresh: "false" })).error.code).toBe("setup_failed");
    expect(await agent.session("s1").checkpoints()).toEqual([]);
    completed(await start("s1", { ref: "pr" }));
    expect(await read("s1", "deps/lock")).toBe("2\n");
    expect(await db.sql("SELECT FROM checkpoints WHERE kind = 'environment'")).toEqual([]);
    expect((await start("s2", { ref: "absent" })).error.code).toBe("source_unavailable");
  });

  test(
    "a build whose replica stops is finished by one that waits, though its first session was cancelled",
    ALL_ONLY,
    async () => {
      const reached = gate();
      const { start, replica, agent, setups } = await project();
      const gitToken = (_, { sessionId }) => {
        if (!sessionId.startsWith("environment-")) return TOKEN;
        reached.open();
        return new Promise(() => {});
      };
      const cancel = new AbortController();
      const leaving = replica({ workspaces: { gitToken } });
      const first = start("s1", { agent: leaving, signal: cancel.signal });
      await reached.opened;
      cancel.abort();
      expect((await first).status).toBe("CANCELLED");
      const [{ environmentId }] = await agent.environments();
      await runnerOf(leaving).db.close();
      const second = completed(await start("s2"));
      expect([second.metadata.preparedEnvironment.environmentId, await setups("s2")]).toEqual([
        environmentId,
        [expect.any(String)],
      ]);
    },
  );

  test(
    "a user whose token cannot read the repository gets nothing from the scope's environment",
    ALL_ONLY,
    async () => {
      const workspaces = { cacheScope: () => "all", gitToken: (_, { userId }) => (userId === "ada" ? TOKEN : "wrong") };
      const { start, dir } = await project(localSandbox(), { workspaces });
      completed(await start("s1", { userId: "ada" }));
      const run = await start("s2", { userId: "eve", ref: git(dir, ["rev-parse", "HEAD"]) });
      expect(run.error.code).toBe("source_unavailable");
    },
  );

  test("cache and refresh are refused where they would mean nothing", async () => {
    const { agent, dir } = await project();
    await expect(agent.run("Hi", { workspace: { folder: dir, cache: true } })).rejects.toThrow(
      "cache needs a repository",
    );
    await expect(agent.run("Hi", { workspace: { setup: "true", refresh: "true" } })).rejects.toThrow(
      "refresh needs cache",
    );
    await expect(agent.prepare({ folder: dir })).rejects.toThrow("cache needs a repository");
    await expect(agent.dropEnvironment("nonsense")).rejects.toMatchObject({ code: "environment_not_found" });
  });
});
