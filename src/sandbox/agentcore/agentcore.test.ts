import { execFileSync } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { agentCore, agentCoreSandbox, resting } from "../../../test/support/agentcore/index.js";
import { eventually, gate, KEY, sandboxed } from "../../../test/support/agents.js";
import { describeAgentCore, describeStandIn, markedProcesses } from "../../../test/support/sandboxes.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";
import { packageDir } from "../../core/folders.js";
import { computerIdOf } from "../provider.js";
import { LIFECYCLE_VARIABLES, WIRE_VERSION } from "./wire.js";

const MIB = 2 ** 20;
const lost = (text) => ({ code: "computer_lost", message: expect.stringContaining(text) });
const newName = () => ({ namespace: randomUUID(), agentId: "coder", sessionId: "s1", generation: 1 });
const vmOf = (id) => agentCore.service.sessions.get(id).vm;
async function start(name = newName(), sandbox = agentCoreSandbox()) {
  const computer = await sandbox.create(name);
  onTestFinished(() => computer.destroy());
  return computer;
}

/** Calls a session's root server as the service does. */
const callRoot = async (id, call) =>
  JSON.parse(await vmOf(id).invoke(Buffer.from(JSON.stringify({ version: WIRE_VERSION, ...call }))));

/** Collects the fences that hosts present from now on. */
function watchFences() {
  const fences = new Map();
  agentCore.service.fault = ({ body: { configuration, incarnation } }) => {
    if (incarnation) fences.set(incarnation, { configuration, incarnation });
  };
  return () => [...fences.values()];
}

test("the root server refuses to run on a host", () => {
  const run = () =>
    execFileSync(process.execPath, [join(packageDir(), "dist/agentcore-root.mjs")], { env: {}, stdio: "pipe" });
  expect(run).toThrow("runs only in the image");
});

describeAgentCore("a computer", () => {
  test(
    "runs each command once and moves every byte, though calls are refused, repeated, cut and reset",
    ALL_ONLY,
    async () => {
      const { service } = agentCore;
      const faults = ["reset", 409, "twice", "cut", 500, "again later", 424, 429];
      const seen = {};
      // Every kind of call meets its first fault at once, and the stream meets them all.
      service.fault = ({ op }) => {
        seen[op] = (seen[op] ?? -1) + 1;
        return seen[op] % 2 === 0 ? faults[seen[op] / 2] : undefined;
      };
      const name = newName();
      const [computer, next] = [await start(name), await start({ ...name, generation: 2 })];
      const bytes = randomBytes(7 * MIB);
      const { stdout } = await computer.exec("echo ran >> log; tee data", { stdin: bytes, encoding: "buffer" });
      expect(stdout.equals(bytes)).toBe(true);
      expect(await computer.pause()).toBe(true);
      await computer.resume();

      await computer.exec("setsid sh -c 'while :; do date +%N > busy; done' > /dev/null 2>&1 &");
      await next.restore(computer.capture());
      const look = async (where) => (await where.exec("cat log; cksum data busy")).stdout;
      expect(await look(next)).toMatch(/^ran\n\d+ 7340032 data\n/);
      expect(await look(next)).toBe(await look(computer));
      expect(Math.min(seen.send, seen.poll)).toBeGreaterThan(2 * faults.length);
      expect(service.boots).toBe(2);
    },
  );

  test("cannot be touched by the handle of an earlier claim on its session", async () => {
    const name = newName();
    const fences = watchFences();
    const stale = await start(name);
    await resting();
    await agentCore.service.end(stale.id);
    const current = await start(name);
    await current.exec("echo mine > a");

    await expect(stale.exec("rm a")).rejects.toMatchObject(lost("another took its name"));
    await expect(stale.pause()).rejects.toMatchObject({ code: "computer_lost" });
    await stale.destroy();
    expect((await current.exec("cat a")).stdout).toBe("mine\n");
    expect(fences()).toMatchObject(Array(2).fill({ incarnation: expect.stringMatching(/^[0-9a-f]{64}$/) }));
    const otherConfiguration = { op: "release", ...fences()[1], configuration: "other" };
    expect(await callRoot(current.id, otherConfiguration)).toEqual({ refused: "stale" });
  });
});

describeStandIn("the root server", () => {
  test("cannot be claimed, driven or read by uid 1000", async () => {
    const fences = watchFences();
    const sandbox = agentCoreSandbox();
    const name = newName();
    const id = computerIdOf(name);
    const { configuration } = sandbox.provider;
    const claim = { op: "claim", identity: name, configuration, launch: { env: {}, folders: [] } };
    const caller = (calls) => [
      ...["node", "--input-type=module", "--eval"],
      `for (const call of ${JSON.stringify(calls)}) {
        const body = JSON.stringify({ version: "${WIRE_VERSION}", ...call });
        console.log(await (await fetch("http://127.0.0.1:8080/invocations", { method: "POST", body })).text());
      }`,
    ];

    // Until the guest starts there is no such process, so the test has to put one there.
    await sandbox.provider.create(name);
    const { docker } = agentCore.containers;
    const body = { User: "1000", Env: ["NODE_OPTIONS="], Cmd: caller([claim]), AttachStdout: true };
    const exec = await docker.call("POST", `/containers/${vmOf(id).dockerId}/exec`, { body });
    const early = await docker.call("POST", `/exec/${exec.body.Id}/start`, { body: { Detach: false } });
    expect(early.body).toContain('{"refused":"failed","detail":"a process of uid 1000 runs before any guest"}');

    const computer = await start(name, sandbox);
    const guess = {
      configuration,
      incarnation: "0".repeat(64),
      number: 99,
      frozen: true,
      offset: 0,
      data: "",
      token: "t",
    };
    const driving = ["start", "send", "poll", "rest", "freeze", "release"].map((op) => ({ op, ...guess }));
    const { stdout } = await computer.exec(caller([claim, { op: "status" }, { op: "release" }, ...driving]));
    expect(
      stdout
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line)),
    ).toEqual([
      ...Array(2).fill({ identity: name, configuration, state: "running" }),
      ...Array(7).fill({ refused: "stale" }),
    ]);

    const pry = "root=$(pgrep -x turnhold-root); cat /proc/$root/environ /proc/$root/mem; kill -STOP $root";
    const prying = await computer.exec(`${pry}; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2> /dev/null`);
    expect(prying.stderr).toMatch(/environ: Permission denied.*mem: Permission denied.*not permitted/s);
    expect(prying.stdout).toContain("TURNHOLD_COMPUTER");
    expect(prying.stdout).not.toMatch(new RegExp(`PLATFORM_SECRET|${fences()[0].incarnation}`));
  });

  test("pauses a shell that is in the middle of starting a program", async () => {
    const computer = await start();
    await computer.exec("setsid sh -c 'while :; do /bin/true; done' > /dev/null 2>&1 &");
    for (let round = 0; round < 15; round++) {
      expect(await computer.pause()).toBe(true);
      await computer.resume();
    }
  });

  test("ignores a pause that arrives late, and gives up a computer in which anything ran while it was paused", async () => {
    const fences = watchFences();
    const computer = await start();
    const mark = randomUUID();
    // It forks nothing: a shell that waits on a stopped child would not run even when it is continued.
    await computer.exec(
      `mkfifo up; setsid sh -c 'echo > up; while :; do :; done; : ${mark}' > /dev/null 2>&1 & cat up`,
    );
    await computer.pause();
    await computer.resume();
    expect(await callRoot(computer.id, { op: "freeze", number: 1, frozen: true, ...fences()[0] })).toEqual({
      frozen: false,
    });

    await computer.pause();
    // As a timer of the program's own could.
    process.kill(markedProcesses(mark)[0].pid, "SIGCONT");
    await expect(computer.resume()).rejects.toMatchObject(lost("ran while it was paused"));
    await eventually(() => expect(markedProcesses(mark)).toEqual([]));
  });

  test(
    "ends a guest whose host goes silent in mid-call, and a host gives up a computer before it would idle out",
    ALL_ONLY,
    async () => {
      agentCore.containers.env = { [LIFECYCLE_VARIABLES.idleSeconds]: 1 };
      const name = newName();
      const id = computerIdOf(name);
      const sandbox = agentCoreSandbox();
      onTestFinished(() => sandbox.destroy(id));
      await sandbox.provider.create(name);
      const { configuration, incarnation } = await callRoot(id, { op: "status" });
      await callRoot(id, { op: "start", token: "t", configuration, incarnation });
      await callRoot(id, { op: "poll", number: 1, offset: 0, configuration, incarnation });
      expect(await vmOf(id).ping()).toEqual({ status: "HealthyBusy" });

      const idle = await start();
      await idle.closed;
      await expect(idle.exec("true")).rejects.toMatchObject(lost("--idle-timeout"));
      await eventually(async () => expect(await sandbox.find(name)).toMatchObject({ state: "stopped" }));
      expect(await vmOf(id).ping()).toEqual({ status: "Healthy" });
      await eventually(() => expect([...agentCore.service.sessions.keys()]).toEqual([id]));
    },
  );
});

describeStandIn("a session", () => {
  test(
    "is busy in a turn and silent between turns, and goes on when its microVM has expired, with no right to mount",
    ALL_ONLY,
    async () => {
      const { service, containers } = agentCore;
      containers.mayMount = false;
      const warning = once(process, "warning");
      const [asked, release] = [gate(), gate()];
      const script = async ({ prompt }) => {
        if (prompt !== "think") return;
        asked.open();
        await release.opened;
      };
      const { turn, computers, model } = await sandboxed("codex", agentCoreSandbox(), { script });
      const first = await turn("$ echo 1 > log; id -u; env; cat /proc/[0-9]*/environ; true");
      expect(first.tools[0].result).toMatch(/^1000\n.*HOME=\/home\/agent/s);
      expect(first.tools[0].result).not.toContain(KEY);
      expect((await warning)[0].message).toContain("workspaceBytes, runtimeBytes, homeBytes and tmpBytes do not hold");
      const [{ id }] = await computers();

      const thinking = turn("think");
      await asked.opened;
      expect(await vmOf(id).ping()).toEqual({ status: "HealthyBusy" });
      release.open();
      await thinking;
      expect((await turn("$ echo 2 >> log")).metadata.sandbox.resumed).toBe(true);
      await eventually(async () => expect(await computers()).toMatchObject([{ state: "paused" }]));
      await resting();
      expect(await vmOf(id).ping()).toEqual({ status: "Healthy" });

      const calls = service.calls.length;
      service.lifecycle.idleSeconds = 0;
      await eventually(() => expect(service.sessions.size).toBe(0));
      service.lifecycle.idleSeconds = 900;
      expect(await turn("$ xargs < log")).toMatchObject({
        attempts: 1,
        tools: [{ result: expect.stringContaining("1 2") }],
        metadata: { sandbox: { resumed: false, generation: 2 } },
      });
      expect(model.requests.at(-1).prompts).toHaveLength(4);
      const toTheDead = service.calls.slice(calls).filter(({ sessionId }) => sessionId === id);
      expect([toTheDead.map(({ op }) => op), service.sessions.has(id)]).toEqual([["freeze", "stop"], false]);
    },
  );

  test(
    "begins no turn on a computer that is past half its lifetime, and a turn that meets its end says so and goes on",
    ALL_ONLY,
    async () => {
      const now = Date.now;
      const clock = vi.spyOn(Date, "now");
      onTestFinished(() => clock.mockRestore());
      const afterHours = (hours) => clock.mockImplementation(() => now() + hours * 3_600_000);
      let hasMetEnd = false;
      const script = ({ prompt }) => {
        if (prompt !== "for ever" || hasMetEnd) return undefined;
        hasMetEnd = true;
        afterHours(4.1 + 8);
        const { service } = agentCore;
        const { maxSeconds } = service.lifecycle;
        service.lifecycle.maxSeconds = 0;
        // For this microVM alone.
        const end = vi.spyOn(service, "end").mockImplementation((id) => {
          end.mockRestore();
          service.lifecycle.maxSeconds = maxSeconds;
          return service.end(id);
        });
        return { hang: true };
      };
      const { turn, db } = await sandboxed("codex", agentCoreSandbox(), { script, storeEvents: true });
      await turn("one");
      afterHours(3.9);
      expect((await turn("two")).metadata.sandbox.resumed).toBe(true);
      afterHours(4.1);
      const retries = (await turn("for ever")).events.filter(({ type }) => type === "RunRetried");
      expect(retries).toMatchObject([{ error: lost("maximum lifetime of 28800 s") }]);
      expect(await db.sql("SELECT generation FROM sessions")).toEqual([{ generation: 3 }]);
    },
  );
});
