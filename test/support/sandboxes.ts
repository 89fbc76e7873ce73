import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmodSync, cpSync, mkdtempSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { guestBundlePath, packageDir } from "../../src/core/folders.js";
import { readProc } from "../../src/core/processes.js";
import { DockerSandbox, type DockerSandboxOptions } from "../../src/sandbox/docker/index.js";
import type { SandboxOptions } from "../../src/sandbox/limits.js";
import { LocalSandbox, type LocalSandboxOptions } from "../../src/sandbox/local/index.js";
import { probeLocal } from "../../src/sandbox/local/probe.js";
import type { Sandbox } from "../../src/sandbox/sandbox.js";
import { SDK_ENV } from "./agentcore/aws.js";
import { agentCoreAccess, agentCoreSandbox, REAL_RUNTIME, useStandIn } from "./agentcore/index.js";

const { TURNHOLD_TEST_DOCKER_HOST: host, TURNHOLD_TEST_IMAGE: image, TURNHOLD_TEST_NO_DOCKER, CI } = process.env;

// Only ever the engine that the test run started: never one that happens to be on the machine.
const noDocker = host && image ? undefined : TURNHOLD_TEST_NO_DOCKER || "no test engine was started; run: npm test";
const local = await probeLocal();
const noLocal = local.ok ? undefined : local.reason;

/** The test run's own engine, and the sandbox image on it. */
export function testEngine() {
  if (!host || !image) throw new Error(`Docker is unavailable: ${noDocker}`);
  return { host, image };
}

export const dockerSandbox = (options?: DockerSandboxOptions) => new DockerSandbox({ ...testEngine(), ...options });
export const localSandbox = (options?: LocalSandboxOptions) => new LocalSandbox(options);

function describeUnless(missing: string | undefined, name: string, suite: () => void) {
  if (!missing) describe(name, suite);
  else if (!CI) describe(`${name} (skipped: ${missing})`, () => test.skip("needs what is missing", () => {}));
  else {
    test(name, () => {
      throw new Error(`In CI every sandbox must be available: ${missing}`);
    });
  }
}

export const describeDocker = (name: string, suite: () => void) => describeUnless(noDocker, name, suite);
export const describeLocal = (name: string, suite: () => void) => describeUnless(noLocal, name, suite);

type SandboxSuite = (
  makeSandbox: (options?: SandboxOptions) => Sandbox,
  kind: "docker" | "local" | "agentcore",
) => void;

export function describeEachSandbox(name: string, suite: SandboxSuite) {
  describeDocker(`${name} [docker]`, () => suite(dockerSandbox, "docker"));
  describeLocal(`${name} [local]`, () => suite(localSandbox, "local"));
}

/** On the stand-in for AgentCore, or on a real account if one is named. */
export function describeAgentCore(name: string, suite: SandboxSuite) {
  describeUnless(REAL_RUNTIME ? undefined : noDocker, `${name} [agentcore]`, () => {
    useStandIn(testEngine, REAL_RUNTIME);
    suite(agentCoreSandbox, "agentcore");
  });
}

/** For tests that need the stand-in's own containers or clock. */
export function describeStandIn(name: string, suite: () => void) {
  describeDocker(`${name} [stand-in]`, () => {
    useStandIn(testEngine, undefined);
    suite();
  });
}

/** AgentCore too. Its computers are the slowest to start, so this is for what could differ there. */
export function describeAllSandboxes(name: string, suite: SandboxSuite) {
  describeEachSandbox(name, suite);
  describeAgentCore(name, suite);
}

/** Whether this kind's processes are out of the sight of {@link markedProcesses}. */
export const isRemote = (kind: string) => kind === "agentcore" && Boolean(REAL_RUNTIME);

/** The machine's processes, those in computers too, whose command line holds the mark. */
export function markedProcesses(mark: string) {
  return readdirSync("/proc")
    .filter((pid) => /^\d+$/.test(pid) && readProc(`${pid}/cmdline`).includes(mark))
    .map((pid) => ({
      pid: Number(pid),
      hostUid: Number(/^Uid:\t(\d+)/m.exec(readProc(`${pid}/status`))?.[1]),
      writeCalls: Number(/^syscw: (\d+)/m.exec(readProc(`${pid}/io`))?.[1]),
    }));
}

const OWNER = `
import { AgentCoreSandbox } from "./src/sandbox/agentcore/index.js";
import { DockerSandbox } from "./src/sandbox/docker/index.js";
import { LocalSandbox } from "./src/sandbox/local/index.js";
const { docker, agentCore, namespace, states, mark } = JSON.parse(process.env.PLAN);
const sandbox = docker ? new DockerSandbox(docker) : agentCore ? new AgentCoreSandbox(agentCore) : new LocalSandbox();
for (const state of states) {
  const computer = await sandbox.create({ namespace, sessionId: state });
  await computer.exec("mkfifo up idle; setsid sh -c 'echo > up; read _ < idle; : " + mark + "' > /dev/null 2>&1 & cat up");
  if (state === "paused") await computer.pause();
}
console.log((await sandbox.provider.engine()).id);
for await (const how of process.stdin) {
  if (how == "exit") process.exit(0);
  if (how == "throw") throw new Error("on purpose");
}`;

/**
 * Another process that holds a computer in each state given, and never cleans up. It runs from a copy of the package
 * in a folder that is closed to other users, as a checkout under /root is.
 */
export async function startOwner(kind: string, namespace: string, states: string[], { uid }: { uid?: number } = {}) {
  const dir = mkdtempSync(join(tmpdir(), "turnhold-owner-"));
  const program = join(dir, "dist/owner/main.mjs");
  const stdin = { contents: OWNER, resolveDir: packageDir() };
  await build({ stdin, bundle: true, platform: "node", format: "esm", outfile: program, external: ["@aws-sdk/*"] });
  const agentCore = kind === "agentcore" && agentCoreAccess();
  if (agentCore) symlinkSync(join(packageDir(), "node_modules"), join(dir, "node_modules"));
  cpSync(guestBundlePath(), join(dir, "dist/guest.mjs"));
  if (uid) chmodSync(dir, 0o755);

  const mark = randomUUID();
  const PLAN = JSON.stringify({ docker: kind === "docker" && testEngine(), agentCore, namespace, states, mark });
  const child = spawn(process.execPath, [program], {
    uid,
    gid: uid,
    env: { PATH: process.env.PATH, HOME: dir, PLAN, ...SDK_ENV },
  });
  const exited = once(child, "close");
  const end = async (how: string) => {
    if (how === "SIGKILL") child.kill(how);
    else child.stdin.end(how);
    await exited;
  };
  onTestFinished(() => end("SIGKILL").then(() => rmSync(dir, { recursive: true })));
  let errors = "";
  child.stderr.on("data", (bytes) => {
    errors += bytes;
  });
  const failed = exited.then(() => Promise.reject(new Error(`The owner ended early: ${errors}`)));
  const [engineId] = await Promise.race([once(child.stdout, "data"), failed]);
  if (!isRemote(kind))
    await vi.waitFor(() => expect(markedProcesses(mark)).toHaveLength(states.length), { timeout: 60_000 });
  return { child, mark, end, engineId: String(engineId).trim() };
}
