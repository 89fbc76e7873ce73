import { randomUUID } from "node:crypto";
import { expect, onTestFinished, test, vi } from "vitest";
import { agentCore, resting } from "../../test/support/agentcore/index.js";
import { describeAllSandboxes, isRemote, markedProcesses, startOwner } from "../../test/support/sandboxes.js";
import { ALL_ONLY, onceOn } from "../../test/support/tiers.js";
import { HOME_DIR } from "../core/layout.js";
import { testProvider } from "../testing/index.js";
import { computerIdOf } from "./provider.js";

const MIB = 2 ** 20;
const eventually = (check) => vi.waitFor(check, { timeout: 60_000 });

describeAllSandboxes("the provider contract", (makeSandbox) => testProvider(makeSandbox, test));

describeAllSandboxes("a provider of our own", (makeSandbox, kind) => {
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

  test("a computer can make no user namespace, and has only the configured environment", async () => {
    const { computer } = await start({ env: { GREETING: "a b=c\nd" } });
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
  });

  test.skipIf(kind === "agentcore")("a computer has no network by default", () => {
    expect(makeSandbox().provider.hasNetwork).toBe(false);
  });

  test("only bounded folders can be written", async () => {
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

  testNearby("pause freezes every process, and resume lets them go on", ALL_ONLY, async () => {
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

  test.each(["running", "paused"])("destroying a %s computer leaves no process", onceOn("paused"), async (state) => {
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

  test.each(["return", "exit", "throw"])(
    "a process that ends by %s leaves no computer, frozen or not",
    onceOn("docker exit", "local throw", "agentcore return"),
    async (how) => {
      const { sandbox, name } = setUp();
      const owner = await startOwner(kind, name.namespace, ["running", "paused"]);
      expect((await sandbox.list(name.namespace)).map(({ state }) => state).sort()).toEqual(["paused", "running"]);
      await owner.end(how);
      await eventually(async () => expect(await sandbox.list(name.namespace)).toEqual([]));
      await eventually(() => expect(markedProcesses(owner.mark)).toEqual([]));
    },
  );

  testNearby("a running computer ends by itself when its owner is killed", async () => {
    const owner = await startOwner(kind, setUp().name.namespace, ["running"]);
    // On AgentCore it is the service that ends an idle computer, after a time that no test can wait for.
    if (kind === "agentcore") await resting();
    await owner.end("SIGKILL");
    if (kind === "agentcore") agentCore.service.lifecycle.idleSeconds = 0;
    await eventually(() => expect(markedProcesses(owner.mark)).toEqual([]));
  });

  test(
    "another process sees the same engine, and can destroy the computers of a hung owner",
    onceOn("docker"),
    async () => {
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
    },
  );
});
