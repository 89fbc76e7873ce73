import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { AgentServer } from "../src/index.js";
import { functionAgent, harnessAgent, newDb, scratchDir } from "./support/agents.js";
import { newDatabaseUrl } from "./support/database.js";
import { newRepository, writeFiles } from "./support/git.js";
import { startNode } from "./support/processes.js";
import { startServe } from "./support/replicas.js";
import { describeLocal } from "./support/sandboxes.js";
import { stoppableSandbox } from "./support/scripted-guest.js";
import { ALL_ONLY } from "./support/tiers.js";

const OS_SECURITY_KEY = "made-up-key";
const NO_MODEL = { anthropicUrl: "http://127.0.0.1:9" };

/** A user with a database of their own. */
async function user() {
  const [DATABASE_URL, cwd] = [await newDatabaseUrl(), scratchDir()];
  const env = { DATABASE_URL, DOCKER_HOST: `unix://${cwd}/no-engine.sock` };
  const start = (args, more?) => startNode("dist/cli/main.js", args, { ...env, ...more }, cwd);
  return { env, cwd, start, db: newDb({ url: DATABASE_URL, schema: "turnhold" }) };
}

/** An AgentServer in a program of the user's own. */
function ownServer(db, options?) {
  const agent = functionAgent({ id: "claude", db }, async ({ prompt }) => ({ content: `server heard ${prompt}` }));
  const server = new AgentServer({ agents: [agent], logger: false, ...options });
  onTestFinished(() => server.close());
  return server;
}

describeLocal("while turnhold serve runs", () => {
  test("run, continue and upload go through it, with their files, and a flag that it would not honour is refused", async () => {
    const { env, cwd, start } = await user();
    const { url } = await startServe(["serve", "--require-approval", "Bash"], env);
    const repository = newRepository({ "a.txt": "one\n" });
    writeFiles(cwd, { "b.csv": "two\n" });
    const s1 = ["--session", "s1"];
    const same = ["--sandbox", "local", "--require-approval", "Bash"];
    const [paused, refused] = await Promise.all([
      start([
        "run",
        "$ cat a.txt .turnhold/uploads/*/b.csv",
        ...s1,
        ...same,
        "--repo",
        repository,
        "--ref",
        "HEAD",
        "--attach",
        "b.csv",
      ]).exited,
      start(["run", "hi", "--sandbox", "none", "--git-identity", "Ada <ada@example.com>"]).exited,
    ]);
    expect(paused).toMatchObject({
      code: 3,
      stderr: expect.stringMatching(`^Using the server at ${url}: its agent claude,`),
    });
    expect(refused).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("would not honour --sandbox, --git-identity."),
    });
    const continued = await start(["continue", ...s1, ...same, "--approve"]).exited;
    expect(continued).toMatchObject({ code: 0, stdout: expect.stringContaining("one\ntwo") });
    expect(await start(["upload", "b.csv", ...s1]).exited).toMatchObject({
      code: 0,
      stderr: expect.stringContaining(url),
    });
  });
});

test(
  "a command with --repo can be repeated in its session, and one too large for the server is told what to do",
  ALL_ONLY,
  async () => {
    const { cwd, start, db } = await user();
    const agent = harnessAgent("claude", { id: "claude", model: NO_MODEL, db, sandbox: stoppableSandbox().sandbox });
    const server = new AgentServer({ agents: [agent], logger: false, maxBodyBytes: 20_000 });
    onTestFinished(() => server.close());
    await server.listen({ port: 0 });
    writeFiles(cwd, { "app/a.txt": "one\n", "large/a.txt": randomBytes(30_000).toString("hex") });
    const run = (...args) => start(["run", "hi", "--session", "s2", "--repo", ...args]).exited;
    expect(await run("large")).toMatchObject({ code: 1, stderr: expect.stringContaining("turnhold upload --extract") });
    expect(await run("app")).toMatchObject({ code: 0 });
    writeFiles(cwd, { "app/a.txt": "two\n" });
    const [same, other] = await Promise.all([run("app"), run("app", "--setup", "make")]);
    expect(same).toMatchObject({ code: 0, stderr: expect.stringContaining("--repo is not read again") });
    expect(other).toMatchObject({ code: 1, stderr: expect.stringContaining("has already begun") });
  },
);

test("--sandbox none is never left to a server that would work in another folder", ALL_ONLY, async () => {
  const { env, start } = await user();
  await startServe(["serve", "--sandbox", "none"], env);
  expect(await start(["run", "hi", "--sandbox", "none"]).exited).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("would not honour --sandbox."),
  });
});

test("a server in the user's own program is used, under its base path and with its key", async () => {
  const { db, start } = await user();
  const { url } = await ownServer(db, { basePath: "/os", securityKey: OS_SECURITY_KEY }).listen({ port: 0 });
  const [keyed, keyless] = await Promise.all([
    start(["run", "hi"], { OS_SECURITY_KEY }).exited,
    start(["run", "hi"]).exited,
  ]);
  expect(keyed).toMatchObject({ code: 0, stdout: "server heard hi\n", stderr: expect.stringContaining(`at ${url}:`) });
  expect(keyless).toMatchObject({ code: 1, stderr: expect.stringContaining("Set OS_SECURITY_KEY or TURNHOLD_TOKEN") });
});

test("a server with no port of its own is never left to take the command's turn", async () => {
  const { db, start } = await user();
  await ownServer(db).start();
  expect(await start(["run", "hi"]).exited).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("with --url <its URL>"),
  });
  expect(await db.sql("SELECT FROM runs")).toEqual([]);
});

test(
  "after a kill -9, the program that takes the port gets no key, and the next command does not go there",
  ALL_ONLY,
  async () => {
    const { env, cwd, start, db } = await user();
    const config = `import { ExternalAgent, PostgresDb } from "turnhold";
    class Echo extends ExternalAgent { runTurn = async ({ prompt }) => ({ content: "heard " + prompt }); }
    export default { db: new PostgresDb({ url: process.env.DATABASE_URL }), agents: [new Echo({ id: "echo" })] };`;
    writeFiles(cwd, { "config.mjs": config });
    const served = await startServe(["serve", join(cwd, "config.mjs")], { ...env, OS_SECURITY_KEY });
    const chat = start(["chat"], { OS_SECURITY_KEY });
    chat.child.stdin.write("one\n");
    await chat.printed(/heard one.*\[session/s);
    served.child.kill("SIGKILL");
    await served.exited;

    const heard = [];
    const other = createServer(({ url, headers }, response) => {
      heard.push({ url, key: headers.authorization });
      response.end("{}");
    });
    onTestFinished(() => other.close().closeAllConnections());
    await once(other.listen(Number(new URL(served.url).port), "127.0.0.1"), "listening");
    chat.child.stdin.write("two\n");
    await chat.printed(/Trying again/);
    chat.child.kill("SIGKILL");
    expect(new Set(heard.map((request) => JSON.stringify(request)))).toEqual(new Set(['{"url":"/health"}']));

    expect(await db.sql("SELECT FROM servers")).toHaveLength(1);
    const next = await start(["run", "hi", "--agent", "echo"], { OS_SECURITY_KEY }).exited;
    expect(next).toMatchObject({ code: 1, stderr: expect.stringContaining("--agent must be one of claude, codex") });
  },
);

test("a run that waits out the server's outage says why, and then goes on", ALL_ONLY, async () => {
  const { db, start } = await user();
  const engine = stoppableSandbox();
  const agent = harnessAgent("claude", {
    id: "claude",
    db,
    model: { anthropicUrl: "http://127.0.0.1:9" },
    sandbox: engine.sandbox,
  });
  await ownServer(db, { agents: [agent] }).listen({ port: 0 });
  engine.stop();
  const run = start(["run", "hi"]);
  await run.printed(/No engine answers at engine\. Runs wait/);
  engine.start();
  expect(await run.exited).toMatchObject({ code: 0, stdout: "done\n" });
});
