import { createHash, randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { agentCore, resting } from "../../test/support/agentcore/index.js";
import { describeAllSandboxes, isRemote, markedProcesses, startOwner } from "../../test/support/sandboxes.js";
import { HOME_DIR } from "../core/layout.js";
import { computerIdOf } from "./provider.js";

const MIB = 2 ** 20;
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
const eventually = (check) => vi.waitFor(check, { timeout: 60_000 });

describeAllSandboxes("the provider contract", (makeSandbox, kind) => {
  /** For claims that can be checked only by looking at a computer's processes from outside. */
  const testNearby = test.skipIf(isRemote(kind));

  /** A sandbox, and a name in a namespace of the test's own that is emptied afterwards. */
  function setUp(options?) {
    const sandbox = makeSandbox(options);
    const name = { namespace: randomUUID(), agentId: "coder", sessionId: "s1", generation: 1 };
    onTestFinished(async () => {
      for (const { id } of await sandbox.list(name.namespace)) await sandbox.destroy(id);
    });
    return { sandbox, provider: sandbox.provider, name, id: computerIdOf(name) };
  }

  async function start(options?) {
    const parts = setUp(options);
    return { ...parts, computer: await parts.sandbox.create(parts.name) };
  }

  /** Leaves a process that has escaped its session and parent, and that the host can find by the mark. */
  async function leaveDaemon(computer, script = "sleep 1000") {
    const mark = randomUUID();
    await computer.exec(`setsid sh -c '${script}; : ${mark}' < /dev/null > /dev/null 2>&1 &`);
    if (!isRemote(kind)) await eventually(() => expect(markedProcesses(mark)).not.toEqual([]));
    return mark;
  }

  test("repeated and racing creations end with one computer", async () => {
    const { sandbox, provider, name, id } = setUp();
    await Promise.all([provider, provider, makeSandbox().provider, makeSandbox().provider].map((p) => p.create(name)));
    await provider.create(name);
    expect(await sandbox.list(name.namespace)).toEqual([{ ...name, id, state: "created" }]);

    const computer = await sandbox.create(name);
    await computer.exec("echo kept > a");
    await makeSandbox().provider.create(name);
    expect((await computer.exec("cat a")).stdout).toBe("kept\n");
    expect(await sandbox.find(name)).toEqual({ ...name, id, state: "running" });
  });

  test("a list holds all of one namespace and nothing of another", async () => {
    const { sandbox, provider, name } = setUp();
    const other = setUp();
    const odd = { ...name, sessionId: 'é "x"=/,y', generation: 2 };
    await Promise.all([provider.create(name), provider.create(odd), provider.create(other.name)]);
    const listed = await makeSandbox().list(name.namespace);
    expect(listed.sort((a, b) => a.generation - b.generation)).toMatchObject([name, odd]);
    expect(await sandbox.find({ ...name, generation: 3 })).toBeUndefined();
  });

  test("a computer with another configuration is not adopted", async () => {
    const { sandbox, provider, name } = setUp({ env: { A: "1", B: "2" } });
    await provider.create(name);
    await expect(makeSandbox().create(name)).rejects.toMatchObject({ code: "computer_busy" });
    await makeSandbox({ env: { B: "2", A: "1" } }).provider.create(name);
    expect(await sandbox.list(name.namespace)).toHaveLength(1);
  });

  test("every option changes the configuration, which does not reveal env", () => {
    const options = [
      {},
      { env: { A: "s3cret" } },
      { workspaceBytes: MIB },
      { runtimeBytes: MIB },
      { homeBytes: MIB },
      { tmpBytes: MIB },
    ];
    const configurations = options.map((each) => makeSandbox(each).provider.configuration);
    expect(new Set(configurations).size).toBe(options.length);
    expect(configurations.join()).not.toContain("s3cret");
  });

  test.each([
    [{ workspaceByte: 1 }, "workspaceByte"],
    [{ workspaceBytes: 0 }, "workspaceBytes: must be at least 1 MiB"],
    [{ env: { HOME: "/root" } }, "env.HOME: is set by turnhold"],
    [{ env: { "A=B": "c" } }, "not the name of a variable"],
    [{ env: { A: undefined } }, "env.A"],
  ])("the options %j are refused at construction", (options, message) => {
    const error = { code: "invalid_settings", message: expect.stringContaining(message) };
    expect(() => makeSandbox(options)).toThrow(expect.objectContaining(error));
  });

  test("of racing connections one wins, and later ones do it no harm", async () => {
    const { name, id, sandbox } = setUp();
    const results = await Promise.allSettled([sandbox.create(name), makeSandbox().create(name)]);
    expect(results.flatMap((each) => each.reason?.code ?? [])).toEqual(["computer_busy"]);
    const computer = results.find((each) => each.value).value;
    await expect(sandbox.provider.connect(id)).rejects.toMatchObject({ code: "computer_busy" });
    expect((await computer.exec("echo alive")).stdout).toBe("alive\n");
  });

  test("commands give their exit code and both outputs, read stdin, and can time out", async () => {
    const { computer } = await start();
    expect(await computer.exec("pwd; cat; echo oops >&2; exit 3", { stdin: "héllo" })).toMatchObject({
      exitCode: 3,
      stdout: "/workspace\nhéllo",
      stderr: "oops\n",
    });
    expect(await computer.exec("sleep 1000", { timeoutSeconds: 0.1 })).toMatchObject({ timedOut: true, exitCode: 137 });

    const bytes = randomBytes(8 * MIB);
    const echoed = await computer.exec(["cat"], { stdin: bytes, encoding: "buffer" });
    expect(sha256(echoed.stdout)).toBe(sha256(bytes));
  });

  test("a computer runs unprivileged, with only the configured environment", async () => {
    vi.stubEnv("HOST_CANARY", "canary");
    onTestFinished(() => void vi.unstubAllEnvs());
    const { computer } = await start({ env: { GREETING: "a b=c\nd" } });
    const status = (await computer.exec("cat /proc/self/status")).stdout;
    for (const id of ["Uid", "Gid"]) expect(status).toContain(`${id}:\t1000\t1000\t1000\t1000`);
    for (const set of ["Inh", "Prm", "Eff", "Bnd", "Amb"]) expect(status).toContain(`Cap${set}:\t0000000000000000`);
    expect(status).toContain("NoNewPrivs:\t1");
    expect((await computer.exec("unshare --user true")).stderr).toContain("unshare failed");

    const { PATH, PWD, ...env } = JSON.parse(
      (await computer.exec(["node", "-p", "JSON.stringify(process.env)"])).stdout,
    );
    expect(env).toEqual({
      GREETING: "a b=c\nd",
      HOME: HOME_DIR,
      LANG: "C.UTF-8",
      TURNHOLD_COMPUTER: "1",
      GIT_CONFIG_SYSTEM: "/runtime/gitconfig",
      NPM_CONFIG_PREFIX: `${HOME_DIR}/.local`,
      PIP_BREAK_SYSTEM_PACKAGES: "1",
      PNPM_HOME: `${HOME_DIR}/.local/share/pnpm`,
      GEM_HOME: `${HOME_DIR}/.gem`,
    });
    expect((await computer.exec("cat /proc/[0-9]*/environ")).stdout).not.toContain("canary");
  });

  test.skipIf(kind === "agentcore")("a computer has no network, and cannot reach the host's loopback", async () => {
    const server = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const { computer, provider } = await start();
    const script = `console.log(Object.keys(os.networkInterfaces()).join());
      net.connect(${server.address().port}, "127.0.0.1").on("error", (error) => console.log(error.code))`;
    expect((await computer.exec(["node", "-e", script])).stdout).toBe("lo\nECONNREFUSED\n");
    expect(provider.hasNetwork).toBe(false);
  });

  test("only bounded folders can be written, and programs in them run", async () => {
    const { computer } = await start({
      workspaceBytes: 2 * MIB,
      runtimeBytes: 3 * MIB,
      tmpBytes: 4 * MIB,
      homeBytes: 5 * MIB,
    });
    const sizes = { "/workspace": 2, "/runtime": 3, "/tmp": 4, [HOME_DIR]: 5, "/dev/shm": 64 };
    const attempt = 'while read -r _ dir _; do touch "$dir/.w" 2> /dev/null && echo "$dir"; done < /proc/mounts';
    const writable = [...new Set((await computer.exec(attempt)).stdout.trim().split("\n"))];
    // Message queues are bounded by the kernel.
    expect(writable.filter((dir) => dir !== "/dev/mqueue").sort()).toEqual(Object.keys(sizes).sort());
    expect((await computer.exec("touch /opt/turnhold/x")).stderr).toContain("Read-only file system");

    for (const [dir, mebibytes] of Object.entries(sizes)) {
      const { stdout, stderr } = await computer.exec(
        `head -c 99M /dev/zero > ${dir}/f; stat -c %s ${dir}/f; rm ${dir}/f`,
      );
      expect(stderr).toContain("No space left on device");
      expect(Number(stdout)).toBeLessThanOrEqual(mebibytes * MIB);
      expect(Number(stdout)).toBeGreaterThan((mebibytes - 1) * MIB);
    }
    const run = "for dir in /workspace /runtime /tmp ~; do cp /bin/true $dir && $dir/true && stat -c %u:%g $dir; done";
    expect((await computer.exec(run)).stdout).toBe("1000:1000\n".repeat(4));
  });

  test("a PATH in env comes first, and need not lead to node", async () => {
    const { computer } = await start({ env: { PATH: "/nowhere" } });
    expect((await computer.exec("echo $PATH")).stdout).toMatch(`/nowhere:${HOME_DIR}/.local/bin:`);
  });

  test("no process of a new computer has node in its name or command line", async () => {
    const { computer } = await start();
    const { stdout } = await computer.exec("cat /proc/[0-9]*/comm /proc/[0-9]*/cmdline");
    expect(stdout).toContain("turnhold-guest");
    expect(stdout).not.toContain("node");
  });

  test("the user's account agrees with HOME", async () => {
    const { computer } = await start();
    const { stdout } = await computer.exec("getent passwd 1000; id -gn");
    expect(stdout).toBe(`agent:x:1000:1000::${HOME_DIR}:/bin/bash\nagent\n`);
  });

  testNearby("pause freezes every process, and resume lets them go on", async () => {
    const { computer, sandbox, name } = await start();
    const mark = await leaveDaemon(computer, "while :; do echo > /dev/null; done");
    const writes = () => markedProcesses(mark)[0].writeCalls;
    expect([await computer.pause(), await computer.pause()]).toEqual([true, true]);
    const frozenAt = writes();
    expect((await sandbox.find(name)).state).toBe("paused");
    // Starting a second computer gives the loop ample turns on the CPU, had it any.
    await start();
    expect(writes()).toBe(frozenAt);

    await computer.resume();
    await computer.resume();
    expect((await sandbox.find(name)).state).toBe("running");
    await eventually(() => expect(writes()).toBeGreaterThan(frozenAt));
  });

  test("resume does not wake a process that was stopped before the pause", async () => {
    const { computer } = await start();
    // Only once it is in its own session: a stopped process in a group that is orphaned gets SIGHUP.
    await leaveDaemon(computer, "echo $$ > pid; sleep 1000");
    const pid = Number((await computer.exec("until [ -s pid ]; do :; done; cat pid")).stdout);
    const state = async () => (await computer.exec(`grep State /proc/${pid}/status`)).stdout;
    await computer.exec(`kill -STOP ${pid}`);
    await eventually(async () => expect(await state()).toContain("stopped"));
    await computer.pause();
    await computer.resume();
    expect(await state()).toContain("stopped");
  });

  test.each(["running", "paused"])("destroying a %s computer leaves no process", async (state) => {
    const { computer, sandbox, provider, name, id } = await start();
    const mark = await leaveDaemon(computer);
    if (state === "paused") await computer.pause();
    const destroyed = async (by) => {
      await by.destroy(id);
      expect(markedProcesses(mark)).toEqual([]);
    };
    await Promise.all([destroyed(provider), destroyed(makeSandbox().provider)]);
    expect(await sandbox.list(name.namespace)).toEqual([]);
    await expect(provider.pause(id)).rejects.toMatchObject({ code: "computer_lost" });
    await expect(provider.resume(id)).rejects.toMatchObject({ code: "computer_lost" });
  });

  test("a computer destroyed in mid-upload fails that call and nothing else", async () => {
    const { computer, id } = await start();
    await computer.exec("kill -STOP $PPID", { signal: AbortSignal.timeout(200) }).catch(() => {});
    const lost = expect(computer.exec("sleep 1000", { stdin: randomBytes(4 * MIB) })).rejects.toMatchObject({
      code: "computer_lost",
    });
    await makeSandbox().provider.destroy(id);
    await lost;
  });

  test("a computer that never started, or never existed, can be destroyed", async () => {
    const { provider, name, id } = setUp();
    await provider.destroy(id);
    await provider.create(name);
    await provider.destroy(id);
    expect(await provider.find(id)).toBeUndefined();
    await expect(provider.connect(id)).rejects.toMatchObject({ code: "computer_lost" });
  });

  test("a guest that dies stops its computer for good, and its last words are reported", async () => {
    const { sandbox, provider, name, id } = setUp({ env: { NODE_OPTIONS: "--require=/no-such-module" } });
    await provider.create(name);
    const link = await provider.connect(id);
    await new Promise((resolve) => link.stream.resume().on("close", resolve));
    const { outOfMemory, detail } = await link.postMortem();
    expect(outOfMemory).toBe(false);
    expect(detail).toMatch(/code 1;.*no-such-module/s);
    await eventually(async () => expect((await sandbox.find(name)).state).toBe("stopped"));
    await expect(provider.connect(id)).rejects.toMatchObject({ code: "computer_lost" });
    await provider.destroy(id);
    expect(await provider.find(id)).toBeUndefined();
  });

  test("a checkpoint restores into another computer, owned by 1000:1000", async () => {
    const { computer, sandbox, name } = await start();
    await computer.exec("mkdir -p a/b && echo hi > a/b/f && chmod 750 a/b/f && ln -s b/f a/link && ln a/b/f hard");
    const listing = "find . -mindepth 1 -printf '%p %y %m %U:%G %l\\n' | sort; cat a/link";
    const before = (await computer.exec(listing)).stdout;
    const checkpoint = await buffer(computer.capture());
    await computer.destroy();

    const next = await sandbox.create({ ...name, generation: 2 });
    await next.restore(checkpoint);
    expect((await next.exec(listing)).stdout).toBe(before);
    expect(before).toContain("./a/b/f f 750 1000:1000");
  });

  test.each(["return", "exit", "throw"])("a process that ends by %s leaves no computer, frozen or not", async (how) => {
    const { sandbox, name } = setUp();
    const owner = await startOwner(kind, name.namespace, ["running", "paused"]);
    expect((await sandbox.list(name.namespace)).map(({ state }) => state).sort()).toEqual(["paused", "running"]);
    await owner.end(how);
    await eventually(async () => expect(await sandbox.list(name.namespace)).toEqual([]));
    await eventually(() => expect(markedProcesses(owner.mark)).toEqual([]));
  });

  testNearby("a running computer ends by itself when its owner is killed", async () => {
    const owner = await startOwner(kind, setUp().name.namespace, ["running"]);
    // On AgentCore it is the service that ends an idle computer, after a time that no test can wait for.
    if (kind === "agentcore") await resting();
    await owner.end("SIGKILL");
    if (kind === "agentcore") agentCore.service.lifecycle.idleSeconds = 0;
    await eventually(() => expect(markedProcesses(owner.mark)).toEqual([]));
  });

  test("another process sees the same engine, and can destroy the computers of a hung owner", async () => {
    const { sandbox, provider, name } = setUp();
    const owner = await startOwner(kind, name.namespace, ["running", "paused"]);
    expect(owner.engineId).toBe((await provider.engine()).id);
    owner.child.kill("SIGSTOP");
    const computers = await sandbox.list(name.namespace);
    expect(computers).toHaveLength(2);
    await expect(provider.connect(computers[0].id)).rejects.toMatchObject({ code: "computer_busy" });
    for (const { id } of computers) await sandbox.destroy(id);
    expect(markedProcesses(owner.mark)).toEqual([]);
    expect(await sandbox.list(name.namespace)).toEqual([]);
  });
});
