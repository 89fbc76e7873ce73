import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, chownSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { promisify } from "node:util";
import { transformSync } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { packageDir } from "../../src/core/folders.js";
import { eventually, KEY, scratchDir, startModel } from "../support/agents.js";
import { databaseUrl, newSchemaName } from "../support/database.js";
import { TEST_BASE } from "../support/docker-engine.js";
import { plainUid } from "../support/node-program.js";
import { testEngine } from "../support/sandboxes.js";

const { PATH, TURNHOLD_TEST_NPM_REGISTRY, NODE_EXTRA_CA_CERTS } = process.env;

/** A user who is not root, with an empty home and no Docker engine. */
function newUser() {
  const HOME = scratchDir();
  chownSync(HOME, plainUid, process.geteuid() === 0 ? plainUid : process.getegid());
  const env = {
    ...{ PATH, HOME, LANG: "C.UTF-8", NODE_EXTRA_CA_CERTS, DOCKER_HOST: `unix://${HOME}/docker.sock` },
    ...{
      npm_config_registry: TURNHOLD_TEST_NPM_REGISTRY,
      npm_config_audit: "false",
      npm_config_update_notifier: "false",
    },
  };
  function start(command, more = {}) {
    const ids = process.geteuid() === 0 ? { uid: plainUid, gid: plainUid } : {};
    const child = spawn("sh", ["-ec", command], {
      cwd: HOME,
      env: { ...env, ...more },
      ...ids,
      stdio: ["ignore", "pipe", "pipe"],
    });
    const seen = { output: "" };
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (seen.output += text));
    const ended = once(child, "close").then(([code]) => ({ code, output: seen.output }));
    onTestFinished(() => void child.kill("SIGKILL"));
    return { child, seen, ended };
  }
  async function sh(command, more?) {
    const { code, output } = await start(command, more).ended;
    expect(code, `${command}\n${output}`).toBe(0);
    return output;
  }
  return { HOME, start, sh };
}

/** Lets the user reach the test's engine, whose own socket is root's. */
async function lendEngine({ HOME }) {
  const server = createServer({ allowHalfOpen: true }, (socket) =>
    pipeline(socket, connect({ path: new URL(testEngine().host).pathname, allowHalfOpen: true }), socket, () => {}),
  );
  await once(server.listen(join(HOME, "docker.sock")), "listening");
  chownSync(join(HOME, "docker.sock"), plainUid, process.getegid());
  onTestFinished(() => void server.close());
}

const SOURCES = {
  "npm pack"({ HOME }) {
    execFileSync("npm", ["pack", "--silent", "--pack-destination", HOME], { cwd: packageDir() });
    const tarball = readdirSync(HOME).find((name) => name.endsWith(".tgz"));
    const files = execFileSync("tar", ["tzf", join(HOME, tarball)], { encoding: "utf8" });
    expect(files).toContain("package/LICENSE");
    expect(files).not.toMatch(/node_modules|claude-agent-sdk|\.test\./);
    chmodSync(join(HOME, tarball), 0o644);
    return `./${tarball}`;
  },
  "a git URL"({ HOME }) {
    execFileSync("git", ["clone", "--quiet", "--bare", "--no-hardlinks", packageDir(), join(HOME, "turnhold.git")]);
    execFileSync("chown", ["-R", `${plainUid}`, join(HOME, "turnhold.git")]);
    return `git+file://${HOME}/turnhold.git`;
  },
};

const exampleIn = (page) => /```tsx?\n(.*?)```/s.exec(readFileSync(join(packageDir(), page), "utf8"))[1];

function typeCheck({ HOME }, ...args) {
  const tsc = join(packageDir(), "node_modules/typescript/bin/tsc");
  const flags = ["--noEmit", "--strict", "--types", "node", "--module", "nodenext", "--target", "esnext"];
  execFileSync(process.execPath, [tsc, ...args, ...flags], { cwd: HOME, stdio: "inherit" });
}

test.for(Object.keys(SOURCES))(
  "from %s, the demo, the server with its console and the README's example work",
  async (source) => {
    const user = newUser();
    const { HOME, sh } = user;
    await sh(`npm init -y; npm pkg set type=module; npm install ${SOURCES[source](user)} @types/node@20`);
    await sh("npx turnhold setup --yes");
    expect(await sh("npx turnhold demo")).toMatch(/Sandbox: local.*Claude Code.*Codex.*Every check passed/s);

    const server = user.start("exec node_modules/.bin/turnhold serve --port 0");
    const [, url] = await eventually(
      () => /at (http\S+).*^Try: /ms.exec(server.seen.output) ?? expect.fail(server.seen.output),
    );
    const page = await (await fetch(url, { headers: { accept: "text/html" } })).text();
    const script = await fetch(new URL(/<script[^>]* src="([^"]+)"/.exec(page)[1], `${url}/`));
    expect([script.status, script.headers.get("content-type")]).toEqual([200, expect.stringContaining("javascript")]);
    expect(await sh(/^Try: (.*)$/m.exec(server.seen.output)[1])).toMatch(/RunCompleted.*\[scripted\]/s);
    server.child.kill("SIGTERM");
    expect((await server.ended).code).toBe(0);

    // With none of the optional peers installed, every entry point's types must still compile, and its code load.
    const example = exampleIn("README.md");
    const entries = Object.keys(JSON.parse(readFileSync(join(packageDir(), "package.json"), "utf8")).exports)
      .filter((entry) => !entry.endsWith(".json"))
      .map((entry) => `import "turnhold${entry.slice(1)}";\n`)
      .join("");
    writeFileSync(join(HOME, "example.ts"), entries + example);
    typeCheck(user, "example.ts");
    writeFileSync(join(HOME, "example.js"), transformSync(entries + example, { loader: "ts", target: "node20" }).code);

    await lendEngine(user);
    await sh(`npx turnhold image build --base ${TEST_BASE}`);
    const model = await startModel();
    const output = await sh("node example.js", { ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: model.anthropicUrl });
    expect(output).toMatch(/COMPLETED \[scripted\] This is turn 1.*This is turn 2/s);
  },
);

const AGENT = `
import { createAnthropic } from "@ai-sdk/anthropic";
import { Agent, PostgresDb } from "turnhold";

const db = new PostgresDb({ url: process.env.DATABASE_URL, schema: process.env.SCHEMA });
const model = createAnthropic({ apiKey: "made-up", baseURL: process.env.MODEL_URL })("claude-sonnet-4-5");
console.log((await new Agent({ id: "a", db, model }).run("Hello")).content);
await db.close();`;

test.for([
  ["ai@6", "@ai-sdk/anthropic@3 @ai-sdk/react@3"],
  ["ai@7", "@ai-sdk/anthropic@4 @ai-sdk/react@4"],
])("it installs in an app on %s, where the manual's examples compile and a model agent runs", async (packages) => {
  const user = newUser();
  const { HOME, sh } = user;
  await sh(
    `npm init -y; npm pkg set type=module; npm install ${packages.join(" ")} zod react @types/react @types/node@20`,
  );
  await sh(`npm install ${SOURCES["npm pack"](user)}`);
  writeFileSync(join(HOME, "agent.ts"), exampleIn("docs/model-agents.md"));
  writeFileSync(join(HOME, "chat.tsx"), `${exampleIn("docs/use-chat.md")}declare function getUserToken(): string;`);
  typeCheck(user, "agent.ts", "chat.tsx", "--jsx", "react-jsx", "--skipLibCheck");

  writeFileSync(join(HOME, "run.js"), AGENT);
  const MODEL_URL = `${(await startModel()).anthropicUrl}/v1`;
  const env = { HOME, MODEL_URL, DATABASE_URL: databaseUrl(), SCHEMA: newSchemaName() };
  // Not as the new user, who cannot reach the test database's socket.
  const said = await promisify(execFile)(process.execPath, ["run.js"], { cwd: HOME, env });
  expect(said).toEqual({ stdout: "[scripted] This is turn 1. You said: Hello\n", stderr: "" });
});
