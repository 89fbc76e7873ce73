import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { packageDir } from "../src/core/folders.js";
import { KEY, newDb, scratchDir, startModel } from "./support/agents.js";
import { databaseUrl, newSchemaName } from "./support/database.js";
import { startNode } from "./support/processes.js";
import { post, startServe } from "./support/replicas.js";
import { describeDocker, describeLocal, testEngine } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

/** A folder outside any project, with these files, and a user who has no Docker engine. */
function project(files = {}, more = {}) {
  const dir = scratchDir();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), content);
  }
  const DB = JSON.stringify({ url: databaseUrl(), schema: newSchemaName(), poolSize: 2 });
  const env = { DOCKER_HOST: `unix://${dir}/no-engine.sock`, DB, ...more };
  return {
    dir,
    schema: JSON.parse(DB).schema,
    serve: (...args) => startServe(args, env, dir),
    turnhold: (...args) => startNode("dist/cli/main.js", args, env, dir).exited,
  };
}

async function tryCurlLine({ output }, env = {}) {
  const line = /^Try: (.*)$/m.exec(output.stdout)[1];
  const options = { env: { PATH: process.env.PATH, HOME: scratchDir(), ...env } };
  return (await promisify(execFile)("sh", ["-c", line], options)).stdout;
}

async function stop({ child, exited }) {
  child.kill("SIGTERM");
  expect(await exited).toMatchObject({ code: 0 });
}

const IMPORTS = `import { AgentServer, ClaudeAgent, ExternalAgent, PostgresDb } from "turnhold";\n`;
const PARTS = `class Shouter extends ExternalAgent {
  async runTurn({ prompt }) { return { content: prompt.toUpperCase() }; }
}
const db = new PostgresDb(JSON.parse(process.env.DB));
const agents = [new Shouter({ id: "shouter", db })];\n`;
const PLAIN = `${IMPORTS + PARTS}export default { db, agents };\n`;

describeLocal("with no config", () => {
  test("turnhold alone serves both agents, labels the one that has no key, and prints a curl line that works", async () => {
    const model = await startModel(() => ({ text: "From the real endpoint" }));
    const env = { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: model.openaiUrl, XDG_DATA_HOME: scratchDir() };
    const { serve, turnhold } = project({}, env);
    const served = await serve();
    expect(served.output.stderr).toMatch(/No key: claude .*scripted.*ANTHROPIC_API_KEY/);
    expect(await (await fetch(`${served.url}/agents`)).json()).toMatchObject([
      { id: "claude", description: expect.stringMatching(/^\[scripted\]/) },
      { id: "codex", description: "Codex" },
    ]);
    expect(await tryCurlLine(served)).toMatch(/event: RunCompleted.*\[scripted\] This is turn 1. You said: Hello/s);
    const run = await post(`${served.url}/agents/codex/runs`, { message: "hi", stream: false });
    expect(await run.json()).toMatchObject({ content: "From the real endpoint" });
    expect((await fetch(/^API docs: (.*)$/m.exec(served.output.stdout)[1])).status).toBe(200);
    // The server would take the turn, and ask nobody.
    expect(await turnhold("run", "$ echo unasked", "--require-approval", "Bash")).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining("would not honour --require-approval"),
    });

    // As a terminal does it, to the whole group, and as npm then does again.
    process.kill(-served.child.pid, "SIGINT");
    served.child.kill("SIGINT");
    expect(await served.exited).toMatchObject({ code: 0, stderr: expect.stringContaining('"stopped"') });
    expect(served.output.stdout + served.output.stderr).not.toContain(KEY);
  });
});

test("with a key and a base path, the curl line works and shows no key; a config's timer does not delay the exit", async () => {
  const env = { OS_SECURITY_KEY: "made-up-server-key" };
  const config = `${IMPORTS + PARTS}setInterval(() => {}, 1000); export default { db, agents, basePath: "/os" };`;
  const served = await project({ "c.mts": config }, env).serve("serve", "c.mts");
  expect(await tryCurlLine(served)).toContain("detail");
  expect(await tryCurlLine(served, env)).toContain('"HELLO"');
  await stop(served);
  expect(served.output.stdout + served.output.stderr).not.toContain(env.OS_SECURITY_KEY);
});

test.each([
  [
    "TypeScript with top-level await and an import, in a CommonJS project",
    {
      "c.ts": `import { AgentServer, type AgentServerOptions } from "turnhold"; import options from "./parts.js";
        export default new AgentServer((await options) as AgentServerOptions);`,
      "parts.ts": PLAIN,
      "package.json": "{}",
    },
  ],
  ["an async function", { "c.js": `${IMPORTS + PARTS}export default async () => new AgentServer({ agents });` }],
  [
    "CommonJS",
    { "c.cjs": `const { ExternalAgent, PostgresDb } = require("turnhold");\n${PARTS}module.exports = { agents };` },
  ],
  ["UTF-16 with CRLF", { "c.mjs": Buffer.from(`\ufeff${PLAIN.replaceAll("\n", "\r\n")}`, "utf16le") }],
  [
    "plain modules, in a project with another copy of turnhold",
    {
      "c.mjs": `export { default } from "./parts.mjs";`,
      "parts.mjs": PLAIN,
      "node_modules/turnhold/package.json": "{}",
      "node_modules/turnhold/index.js":
        "exports.ExternalAgent = exports.PostgresDb = exports.AgentServer = exports.ClaudeAgent = class {};",
    },
  ],
])("a config may be %s", onceOn("TypeScript"), async (_, files) => {
  const served = await project(files).serve("serve", Object.keys(files)[0]);
  expect(await tryCurlLine(served)).toContain('"HELLO"');
  await stop(served);
});

test.each([
  [["serve", "nope.ts"], "", /no config file at .*nope\.ts/],
  [["serve", "."], "", /not a TypeScript or JavaScript file/],
  [["serve", "c.ts"], "const a = 1;\nexport default {;", /c\.ts.*Unexpected token.*c\.ts:2/s],
  [["serve", "c.ts"], "export default 7", /default export must be an AgentServer/],
  [["serve", "c.ts"], 'import "absent-package";', /Cannot find module 'absent-package'.*install it/],
  [["serve", "c.ts"], `${IMPORTS}\nnew ClaudeAgent({ modle: "x" });`, /c\.ts, line 3: ClaudeAgent: modle/],
  [["serve", "c.ts", "--sandbox", "local", "--warm-seconds", "0"], PLAIN, /--sandbox, --warm-seconds cannot apply/],
  [["serve", "c.ts", "--require-approval", "*", "--max-tokens", "9"], PLAIN, /--require-approval, --max-tokens cannot/],
  [["serve", "--port", "70000"], "", /0 to 65535/],
  [["--host", "192.0.2.1"], "", /not a loopback address.*OS_SECURITY_KEY/],
])("turnhold %j is refused with the reason and no stack trace: %#", onceOn("nope"), async (args, config, reason) => {
  const { code, stdout, stderr } = await project({ "c.ts": config }).turnhold(...args);
  expect({ code, stdout, stderr }).toEqual({ code: 1, stdout: "", stderr: expect.stringMatching(reason) });
  expect(stderr).not.toMatch(/^\s+at /m);
});

test("off loopback, a server with no model key is refused rather than scripted", async () => {
  const { turnhold } = project({}, { OS_SECURITY_KEY: "made-up-server-key", DATABASE_URL: databaseUrl() });
  expect(await turnhold("serve", "--host", "192.0.2.1")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^credentials_missing: .*ANTHROPIC_API_KEY/),
  });
});

test("doctor names the problems that serve refuses to start with, and creates no schema", ALL_ONLY, async () => {
  const broken = `${IMPORTS + PARTS}import { DockerSandbox } from "turnhold/docker";
    export default { db, agents: [new ClaudeAgent({ db, apiKey: "k", sandbox: new DockerSandbox() })] };`;
  const { turnhold, schema } = project({ "good.ts": PLAIN, "broken.ts": broken });
  expect(await turnhold("doctor", "good.ts")).toMatchObject({ code: 0, stdout: expect.stringContaining("can start") });
  const doctor = await turnhold("doctor", "broken.ts");
  expect(doctor).toMatchObject({ code: 1, stdout: expect.stringMatching(/^problem .*no-engine\.sock/m) });
  expect(await newDb().sql("SELECT FROM pg_namespace WHERE nspname = $1", [schema])).toEqual([]);

  const serve = await turnhold("serve", "broken.ts", "--port", "0");
  expect(serve).toMatchObject({ code: 1, stdout: "", stderr: expect.stringMatching(/^sandbox_unavailable: /) });
  expect(serve.stderr).toContain(/^problem +\S+ +(.*)$/m.exec(doctor.stdout)[1]);
});

test("doctor reads the state of a config's own schema", ALL_ONLY, async () => {
  const { turnhold, schema } = project({ "c.ts": PLAIN });
  const db = newDb({ schema });
  const { version } = await db.migrate();
  expect((await turnhold("doctor", "c.ts")).stdout).toMatch(new RegExp(`^ok +Database .*version ${version}$`, "m"));
  await db.sql("UPDATE turnhold SET version = 999");
  expect(await turnhold("doctor", "c.ts")).toMatchObject({ code: 1, stdout: expect.stringContaining("Upgrade") });
});

test("doctor creates no embedded cluster for a config, and reports one that does not load", ALL_ONLY, async () => {
  const config = PLAIN.replace("JSON.parse(process.env.DB)", '{ dataDir: "data" }');
  const { turnhold, dir } = project({ "c.ts": config, "bad.ts": "export default 7" });
  expect(await turnhold("doctor", "c.ts")).toMatchObject({ code: 0 });
  expect(readdirSync(dir).sort()).toEqual(["bad.ts", "c.ts"]);
  expect(await turnhold("doctor", "bad.ts")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^problem +Config/m),
  });
});

test("importing turnhold loads none of the server's libraries, and a closed server lets its script end", async () => {
  const script = `${IMPORTS + PARTS}import { createRequire } from "node:module";
    const loaded = () => Object.keys(createRequire(import.meta.url).cache).some((path) => /pino|prom-client/.test(path));
    const server = new AgentServer({ db, agents, logger: false });
    const before = loaded();
    await fetch((await server.listen({ port: 0 })).url + "/metrics");
    await server.close();
    console.log(before, loaded());`;
  const { dir, schema } = project({ "main.mjs": script, "node_modules/.keep": "" });
  symlinkSync(packageDir(), join(dir, "node_modules/turnhold"));
  const env = { HOME: dir, DB: JSON.stringify({ url: databaseUrl(), schema }) };
  const result = await promisify(execFile)(process.execPath, ["main.mjs"], { cwd: dir, env });
  expect(result).toEqual({ stdout: "false true\n", stderr: "" });
});

describeDocker("the deployment's config", () => {
  test("runs a turn in Docker, never on the scripted model, and drains within the compose file's grace", async () => {
    const model = await startModel();
    const { host, image } = testEngine();
    const DATABASE_URL = Object.assign(new URL(databaseUrl()), { pathname: newSchemaName() });
    await newDb().sql(`CREATE DATABASE ${DATABASE_URL.pathname.slice(1)}`);
    const keys = { ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: model.anthropicUrl };
    const { serve, dir } = project({}, { DOCKER_HOST: host, SANDBOX_IMAGE: image, DATABASE_URL, ...keys });
    cpSync(join(packageDir(), "deploy/turnhold.config.ts"), join(dir, "c.ts"));
    const served = await serve("serve", "c.ts");
    expect(await tryCurlLine(served)).toContain("event: RunCompleted");
    const keyless = await post(`${served.url}/agents/codex/runs`, { message: "hi", stream: false });
    expect(await keyless.text()).toContain("Set OPENAI_API_KEY");
    await stop(served);

    const grace = /stop_grace_period: (\d+)s/.exec(readFileSync(join(packageDir(), "deploy/compose.yaml"), "utf8"))[1];
    expect(Number(grace)).toBeGreaterThan(served.logs("draining")[0].stopTimeoutSeconds + 15);
  });
});
