import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { GUEST_PROGRAM } from "../../core/layout.js";
import { INTERPRETER } from "../../sandbox/programs.js";
import type { Sandbox } from "../../sandbox/sandbox.js";
import { type Claims, type RegisterTest, runClaims } from "./claims.js";
import { ProviderTrial } from "./provider-trial.js";

const MIB = 2 ** 20;
const LOST = { code: "computer_lost" };
const BUSY = { code: "computer_busy" };
const TICK_MS = 20;
const FROZEN_MS = 1_000;

const daemon = (script: string): string => `setsid sh -c '${script}' < /dev/null > /dev/null 2>&1 &`;
const until = (condition: string): string => `until ${condition}; do sleep 0.01; done`;

const CLAIMS: Claims<ProviderTrial> = {
  async "the engine passes its check and its probe, and is the same for two sandboxes"({ provider, other }) {
    await provider.check();
    await provider.probe(new AbortController().signal);
    assert.equal((await provider.engine()).id, (await other.provider.engine()).id);
  },

  async "repeated and racing creations end with one computer"(trial) {
    const { provider, other, name, id } = trial;
    await Promise.all([provider, provider, other.provider, other.provider].map((each) => each.create(name)));
    await provider.create(name);
    await trial.assertListed([{ ...name, id, state: "created" }]);
    await trial.start();
    await trial.run("echo kept > a");
    await other.provider.create(name);
    assert.equal(await trial.run("cat a"), "kept\n");
    assert.deepEqual(await provider.find(id), { ...name, id, state: "running" });
  },

  async "a list holds all of one namespace and nothing of another"(trial) {
    const own = [trial.named({}), trial.named({ sessionId: 'é "x"=/,y', generation: 2 })];
    await Promise.all(
      [...own, trial.named({ namespace: randomUUID() })].map(({ name }) => trial.provider.create(name)),
    );
    await trial.assertListed(own.map(({ name, id }) => ({ ...name, id, state: "created" })));
    assert.equal(await trial.sandbox.find({ ...trial.name, generation: 3 }), undefined);
  },

  async "of racing connections one wins, and later ones do it no harm"({ sandbox, provider, other, name, id }) {
    const racing = [sandbox.create(name), other.create(name)];
    const codes = await Promise.all(
      racing.map((each) =>
        each.then(
          () => [],
          ({ code }) => [code],
        ),
      ),
    );
    assert.deepEqual(codes.flat(), [BUSY.code]);
    await assert.rejects(provider.connect(id), BUSY);
    assert.equal((await (await Promise.any(racing)).exec("echo alive")).stdout, "alive\n");
  },

  async "commands give their exit code and both outputs, read stdin, and can time out"(trial) {
    const computer = await trial.start();
    const { exitCode, stdout, stderr } = await computer.exec("pwd; cat; echo oops >&2; exit 3", { stdin: "héllo" });
    assert.deepEqual([exitCode, stdout, stderr], [3, "/workspace\nhéllo", "oops\n"]);
    const slow = await computer.exec("sleep 1000", { timeoutSeconds: 0.1 });
    assert.deepEqual([slow.timedOut, slow.exitCode], [true, 137]);
    const stdin = randomBytes(8 * MIB);
    assert.ok(stdin.equals((await computer.exec(["cat"], { stdin, encoding: "buffer" })).stdout), "bytes were changed");
  },

  async "a computer runs unprivileged, and sees none of the host's variables"(trial) {
    const variable = `TURNHOLD_CONTRACT_${randomBytes(8).toString("hex")}`;
    process.env[variable] = "1";
    const computer = await trial.start().finally(() => delete process.env[variable]);
    const status = await trial.run("cat /proc/self/status");
    const ids = ["Uid", "Gid"].map((id) => `${id}:\t1000\t1000\t1000\t1000`);
    const capabilities = ["Inh", "Prm", "Eff", "Bnd", "Amb"].map((set) => `Cap${set}:\t0000000000000000`);
    for (const line of [...ids, ...capabilities, "NoNewPrivs:\t1"]) assert.ok(status.includes(line), `not ${line}`);
    const { stdout } = await computer.exec("env; cat /proc/[0-9]*/environ");
    assert.ok(!stdout.includes(variable), "a variable of the host's reached the computer");
  },

  async "a computer that is said to have no network cannot reach even the host's loopback"(trial) {
    if (trial.provider.hasNetwork) return;
    const computer = await trial.start();
    const server = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
    await once(server, "listening");
    const script = `console.log(Object.keys(os.networkInterfaces()).join());
      net.connect(${(server.address() as AddressInfo).port}, "127.0.0.1").on("error", ({ code }) => console.log(code))`;
    const { stdout } = await computer.exec([INTERPRETER, "-e", script]).finally(() => server.close());
    assert.equal(stdout, "lo\nECONNREFUSED\n");
  },

  async "the four folders are the user's own and programs in them run, but the guest is read-only"(trial) {
    await trial.start();
    const tryEach =
      "for dir in /workspace /runtime /tmp ~; do cp /bin/true $dir && $dir/true && stat -c %u:%g $dir; done";
    assert.equal(await trial.run(tryEach), "1000:1000\n".repeat(4));
    assert.equal(await trial.run(`[ -w ${GUEST_PROGRAM} ] || echo read-only`), "read-only\n");
  },

  async "a pause freezes a process that has left its session, and resume lets it go on"(trial) {
    const computer = await trial.start();
    const state = async (): Promise<unknown> => (await trial.provider.find(trial.id))?.state;
    await trial.run(
      `: > ticks; ${daemon(`while sleep ${TICK_MS / 1000}; do echo >> ticks; done`)} ${until("[ -s ticks ]")}`,
    );
    const began = performance.now();
    const before = Number(await trial.run("wc -l < ticks"));
    if (!(await computer.pause())) return assert.equal(await state(), "running");
    const pausedAt = performance.now();
    assert.deepEqual([await computer.pause(), await state()], [true, "paused"]);
    await sleep(FROZEN_MS);
    const frozenMs = performance.now() - pausedAt;
    await computer.resume();
    const after = Number(await trial.run("wc -l < ticks"));
    // Counted against the host's clock, since a frozen machine's may stop. A slow machine only makes fewer ticks.
    const possible = (performance.now() - began - frozenMs) / TICK_MS + 2;
    assert.ok(after - before <= possible, "a process ran during the pause");
    await computer.resume();
    assert.equal(await state(), "running");
    await trial.run(until(`[ $(wc -l < ticks) -gt ${after} ]`));
  },

  async "resume does not wake a process that was stopped before the pause"(trial) {
    const computer = await trial.start();
    // Only once it is in its own session: a stopped process in a group that is orphaned gets SIGHUP.
    await trial.run(`${daemon("echo $$ > pid; sleep 1000")} ${until("[ -s pid ]")}; kill -STOP $(cat pid)`);
    const state = "grep State /proc/$(cat pid)/status";
    await trial.run(until(`${state} | grep -q stopped`));
    if (await computer.pause()) await computer.resume();
    assert.match(await trial.run(state), /stopped/);
  },

  async "a paused computer can be destroyed by two sandboxes at once"(trial) {
    const { provider, other, id } = trial;
    const canPause = await (await trial.start()).pause();
    await Promise.all([provider.destroy(id), other.provider.destroy(id)]);
    assert.equal(await provider.find(id), undefined);
    await trial.assertListed([]);
    if (canPause) await assert.rejects(provider.pause(id), LOST);
    if (canPause) await assert.rejects(provider.resume(id), LOST);
  },

  async "a computer destroyed in mid-upload fails that call and nothing else"(trial) {
    const computer = await trial.start();
    await computer.exec("kill -STOP $PPID", { signal: AbortSignal.timeout(200) }).catch(() => {});
    const upload = computer.exec("sleep 1000", { stdin: randomBytes(4 * MIB) });
    await Promise.all([assert.rejects(upload, LOST), trial.other.provider.destroy(trial.id)]);
  },

  async "a computer that never started, or never existed, can be destroyed"({ provider, name, id }) {
    await provider.destroy(id);
    await provider.create(name);
    await provider.destroy(id);
    assert.equal(await provider.find(id), undefined);
    await assert.rejects(provider.connect(id), LOST);
  },

  async "a guest that dies closes its stream"(trial) {
    await assert.rejects((await trial.start()).exec("kill -KILL $PPID; sleep 1000"), LOST);
  },

  async "a checkpoint restores into another computer, owned by 1000:1000"(trial) {
    const computer = await trial.start();
    await trial.run("mkdir -p a/b && echo hi > a/b/f && chmod 750 a/b/f && ln -s b/f a/link && ln a/b/f hard");
    const listing = "find . -mindepth 1 -printf '%p %y %m %U:%G %l\\n' | sort; cat a/link";
    const before = await trial.run(listing);
    assert.match(before, /\.\/a\/b\/f f 750 1000:1000/);
    const checkpoint = await buffer(computer.capture());
    await computer.destroy();
    const next = await trial.start(trial.named({ generation: 2 }).name);
    assert.equal(await trial.run("ls -A"), "", "a new computer's workspace must be empty");
    await next.restore(checkpoint);
    assert.equal(await trial.run(listing), before);
  },
};

/**
 * Tests that a sandbox's provider keeps the contract of `SandboxProvider`. It starts real computers in namespaces of
 * its own, and destroys them again. `makeSandbox` must give a new sandbox each time, with the same settings.
 * Given a runner's `test`, it registers a test for each claim. Without, it runs them, and rejects with all that fail.
 *
 * @example
 * import { test } from "node:test";
 * testProvider(() => new MachineSandbox(url), test);
 */
export function testProvider(makeSandbox: () => Sandbox | Promise<Sandbox>, test?: RegisterTest): Promise<void> {
  return runClaims(CLAIMS, async () => new ProviderTrial(await makeSandbox(), await makeSandbox()), test);
}
