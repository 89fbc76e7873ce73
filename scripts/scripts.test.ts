import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";

// A checkout in miniature: the real scripts, compiler and bundler, a few lines of source, and a stand-in for npm.
const real = join(import.meta.dirname, "..");
const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "turnhold checkout ")));
const at = (path) => join(root, path);
const lock = (version) => JSON.stringify({ packages: { "": {}, "node_modules/left": { version } } });
const installs = () => fs.readFileSync(at("npm.log"), "utf8").trim().split("\n");

function write(files) {
  for (const [path, text] of Object.entries(files)) {
    fs.mkdirSync(dirname(at(path)), { recursive: true });
    fs.writeFileSync(at(path), text, { mode: 0o755 });
  }
}

beforeAll(() => {
  fs.cpSync(join(real, "scripts"), at("scripts"), { recursive: true });
  const compilerOptions = { module: "NodeNext", rootDir: "src", lib: ["ES5"] };
  write({
    "package.json": JSON.stringify({ type: "module" }),
    "package-lock.json": lock("1.0.0"),
    "tsconfig.json": JSON.stringify({ compilerOptions, include: ["src"] }),
    "src/guest/main.ts": "export {};",
    "src/sandbox/agentcore/root/main.ts": "export {};",
    "src/old.ts": "export {};",
    "src/core/folders.ts": `export const cacheDir = () => process.env.HOME + "/cache";`,
    "src/cli/setup/machine.ts": "export const inCi = () => Boolean(process.env.CI);",
    "src/cli/main.ts": `
      if (process.argv[2] === "setup") process.exit(Number(process.env.SETUP_EXIT ?? 0));
      console.log(JSON.stringify([process.cwd(), ...process.argv.slice(2)]));`,
    "bin/npm": `#!/bin/sh
      echo "$*" | tee -a npm.log
      mkdir -p node_modules/vitest
      ln -sf '${real}/node_modules/typescript' '${real}/node_modules/esbuild' '${real}/node_modules/@scalar' node_modules/
      echo 'console.log(JSON.stringify([process.argv.slice(2), process.env])); process.exit(3)' > node_modules/vitest/vitest.mjs
      cp package-lock.json node_modules/.package-lock.json`,
  });
});
afterAll(() => fs.rmSync(root, { recursive: true }));

function run(script, args = [], env = {}) {
  const child = spawn(process.execPath, [`scripts/${script}.mjs`, ...args], {
    cwd: root,
    env: { PATH: `${at("bin")}:/usr/bin:/bin`, HOME: root, npm_lifecycle_event: script, INIT_CWD: at("src"), ...env },
  });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].on("data", (chunk) => (output[name] += chunk));
  return once(child, "close").then(([code]) => ({ code, ...output }));
}

test("two starts at once install and build once, past a dead process's lock, with only the CLI on stdout", async () => {
  write({ ".turnhold/lock/2147483647-dead": "" });
  const results = await Promise.all([run("start", ["a b"]), run("start", ["a b"])]);
  for (const result of results) expect(result).toMatchObject({ code: 0, stdout: `["${at("src")}","a b"]\n` });
  expect(installs()).toEqual([expect.stringMatching(/^ci .*--include=dev/)]);
  expect(results.flatMap(({ stderr }) => stderr.match(/Building/g) ?? [])).toHaveLength(1);
});

test("when nothing has changed, a start does no set-up", async () => {
  write({ "src/new.test.ts": "" });
  expect(await run("start")).toMatchObject({ code: 0, stderr: "" });
});

test("a change of source builds and removes stale output, and only a change of lock installs", async () => {
  fs.renameSync(at("src/old.ts"), at("src/new.ts"));
  await run("build");
  expect(fs.readdirSync(at("dist"))).toEqual(expect.arrayContaining(["new.js", "guest.mjs"]));
  expect([fs.existsSync(at("dist/old.js")), installs().length]).toEqual([false, 1]);
  write({ "package-lock.json": lock("2.0.0") });
  expect([(await run("build")).code, installs().length]).toEqual([0, 2]);
});

test("the tests get their arguments, a scratch HOME and none of the developer's keys or services", async () => {
  const names = "ANTHROPIC_API_KEY CLAUDECODE OPENAI_BASE_URL AWS_PROFILE DATABASE_URL DOCKER_HOST PGHOST".split(" ");
  const outer = Object.fromEntries(names.map((name) => [name, "made-up"]));
  const { code, stdout } = await run("test", ["-t", "a b"], { ...outer, CI: "true" });
  const [args, env] = JSON.parse(stdout);
  expect([code, args]).toEqual([3, ["run", "-t", "a b"]]);
  expect(stdout).not.toContain("made-up");
  expect(env).toMatchObject({ CI: "true", TURNHOLD_TEST_CACHE_DIR: at("cache/tests") });
  expect([env.HOME === root, fs.existsSync(env.HOME)]).toEqual([false, false]);
});

test("a failed set-up stops the tests in CI, and is named elsewhere", async () => {
  expect(await run("test", [], { SETUP_EXIT: "1", CI: "true" })).toMatchObject({ code: 1, stdout: "" });
  expect(await run("test", [], { SETUP_EXIT: "1" })).toMatchObject({
    code: 3,
    stderr: expect.stringMatching(/incomplete/),
  });
});

test("the unit tests set up nothing on the machine, and get none of the developer's keys either", async () => {
  const outer = { TURNHOLD_TEST_TIER: "unit", SETUP_EXIT: "1", CI: "true", OPENAI_API_KEY: "made-up" };
  const { code, stdout, stderr } = await run("test", [], outer);
  expect([code, stderr, JSON.parse(stdout)[1].TURNHOLD_TEST_TIER]).toEqual([3, "", "unit"]);
  expect(stdout).not.toContain("made-up");
});

test("an old Node is refused before anything is done", async () => {
  write({ "old.cjs": `Object.defineProperty(process.versions, "node", { value: "20.18.3" });` });
  const stderr = expect.stringMatching(/^turnhold needs Node 20.19 or later, and this is 20.18.3/);
  expect(await run("start", [], { NODE_OPTIONS: "--require ./old.cjs" })).toEqual({ code: 1, stdout: "", stderr });
});
