import { buffer, text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { eventually } from "../../../test/support/agents.js";
import { PID_SERVICE, startForServices } from "../../../test/support/guest-services.js";
import { describeAllSandboxes, describeLocal, localSandbox, markedProcesses } from "../../../test/support/sandboxes.js";
import { sleepMark } from "../../../test/support/steps.js";
import { ALL_ONLY, onceOn } from "../../../test/support/tiers.js";

const sleepers = (mark) => markedProcesses(`sleep\0${mark}`).map(({ pid }) => pid);
const WRITER = { command: "while :; do echo x >> out; echo x > tmp$$; rm tmp$$; done" };

describeAllSandboxes("a service", (makeSandbox) => {
  test("is the same process after a trim, a capture, a sleep and a freeze", onceOn("local"), async () => {
    const { computer, guest, signal, set, ask, awake, status } = await startForServices(makeSandbox());
    await set({ web: PID_SERVICE });
    const pid = await ask("web");
    await guest.trim(signal);
    await buffer(computer.capture());
    await awake(false);
    await computer.pause();
    await computer.resume();
    await awake(true);
    expect(await ask("web")).toBe(pid);
    expect(await status()).toEqual([{ name: "web", state: "running", restarts: 0 }]);
  });

  test("keeps a daemon that has left its session and its parent, and ends it with the rest", ALL_ONLY, async () => {
    const { set, ask, capture, sh } = await startForServices(makeSandbox());
    await set({ web: { ...PID_SERVICE, command: `setsid ${PID_SERVICE.command} &` } });
    const pid = await ask("web");
    await capture();
    expect(await ask("web")).toBe(pid);
    await set({});
    expect(await sh(`test -d /proc/${pid} || echo gone`)).toBe("gone");
  });

  test("is followed while no call is under way", ALL_ONLY, async () => {
    const { set, follow } = await startForServices(makeSandbox());
    await set({ late: { command: "sleep 1; echo late; sleep 1000" } });
    for await (const bytes of await follow("late")) return expect(String(bytes)).toBe("late\n");
    expect.unreachable();
  });
});

describeLocal("services [local]", () => {
  const start = () => startForServices(localSandbox());

  test("run in the workspace with PORT and a command's environment, and log both outputs in order", async () => {
    const { set, log, logged, sh } = await start();
    const command = 'echo "$PWD $PORT $ADDED $HOME $PATH"; echo two > /dev/stderr; echo é3; cat';
    await set({ web: { command, port: 4100 } }, { env: { ADDED: "a=b c", PERL5OPT: "-Mmissing" } });
    await logged("web", "é3");
    expect(await log("web")).toBe(`/workspace 4100 a=b c ${await sh("echo $HOME $PATH")}\ntwo\né3\n`);
  });

  test("start again after `pkill node`, with the end in the status and the log", async () => {
    const { set, ask, sh, status, log } = await start();
    await set({ web: PID_SERVICE });
    const pid = await ask("web");
    // Node 24 names its process MainThread.
    await sh("pkill 'node|MainThread'; pkill perl");
    await eventually(async () => expect(await ask("web")).toMatch(new RegExp(`^(?!${pid}$)\\d+$`)));
    expect(await status()).toEqual([{ name: "web", state: "running", restarts: 1, exitCode: 143 }]);
    expect(await log("web")).toContain("[turnhold] Ended with exit code 143. Starting again in 0.25 s.\n");
  });

  test("wait longer after each crash, and leave nothing of the last start", ALL_ONLY, async () => {
    const { set, logged, log } = await start();
    const mark = sleepMark();
    await set({ bad: { command: `setsid sleep ${mark} & printf oops; exit 7` } });
    await logged("bad", "in 2 s");
    const lines = [0.25, 0.5, 1, 2].map((s) => `oops\n[turnhold] Ended with exit code 7. Starting again in ${s} s.\n`);
    expect([await log("bad"), sleepers(mark)]).toEqual([lines.join(""), []]);
  });

  test("are left alone unless their definition changes or a restart is asked for", async () => {
    const { set, ask } = await start();
    await set({ web: PID_SERVICE });
    const pids = [await ask("web")];
    for (const [web, more] of [[PID_SERVICE], [PID_SERVICE, { restart: "web" }], [{ ...PID_SERVICE, port: 4101 }]]) {
      await set({ web, other: { command: "cat" } }, more);
      pids.push(await ask("web"));
    }
    expect(pids.map((pid) => pids.indexOf(pid))).toEqual([0, 0, 2, 3]);
  });

  test("are replaced only once the old one has cleaned up", async () => {
    const { set, logged, log } = await start();
    await set({ job: { command: "trap 'sleep 0.2; echo cleaned; exit' TERM; echo up; read _" } });
    await logged("job", "up");
    await set({ job: { command: "echo new; cat" } });
    await logged("job", "new");
    expect(await log("job")).toBe("up\ncleaned\n[turnhold] Stopped.\nnew\n");
  });

  test("are killed if they ignore TERM, which ends a follower's stream", ALL_ONLY, async () => {
    const { set, logged, follow } = await start();
    const mark = sleepMark();
    await set({ job: { command: `trap '' TERM; setsid sleep ${mark} & echo up; wait` } });
    await logged("job", "up");
    const followed = text(await follow("job"));
    await set({});
    expect([await followed, sleepers(mark)]).toEqual(["up\n[turnhold] Stopped.\n", []]);
  });

  test("start again, and leave no port taken, when their root is killed", ALL_ONLY, async () => {
    const { set, ask, sh, logged } = await start();
    await set({ web: PID_SERVICE });
    const pid = await ask("web");
    await sh("pkill -KILL -x turnhold-keep");
    await logged("web", "exit code 137");
    expect(await ask("web")).not.toBe(pid);
  });

  test("write nothing during a capture, and go on after it, while a stray is ended", async () => {
    const { computer, set, sh } = await start();
    const mark = sleepMark();
    await set({ writer: WRITER, crasher: { command: "echo x >> out" } });
    await sh(`setsid sleep ${mark} > /dev/null 2>&1 & until test -s out; do sleep 0.01; done`);
    // A full capture reads the files twice, and fails if they differ.
    for (let round = 0; round < 5; round++) await buffer(computer.capture());
    const size = await sh("wc -c < out");
    await eventually(async () => expect(await sh("wc -c < out")).not.toBe(size));
    expect(sleepers(mark)).toEqual([]);
  });

  test("neither run nor start while the computer is not awake, whatever is captured", async () => {
    const { set, sh, awake, capture, logged } = await start();
    const services = { writer: WRITER, crasher: { command: "echo x >> out" } };
    await set(services);
    await logged("crasher", "Starting again");
    await awake(false);
    const size = await sh("wc -c < out");
    await capture();
    await set({ ...services, late: { command: "echo x | tee -a out; cat" } }, { restart: "writer" });
    // Past the crasher's backoff.
    await sleep(600);
    expect(await sh("wc -c < out")).toBe(size);
    await awake(true);
    await logged("late", "x");
    await logged("writer", "Stopped.");
  });

  test("a shell keeps its foreground job through captures, and a job that was stopped stays so", async () => {
    const { set, sh, capture, logged, log } = await start();
    const script = "set -m; sleep 1000 & kill -STOP $!; echo $! > job; echo up; sleep 1000; echo lost its job";
    await set({ shell: { command: `bash -c '${script}' 2> /dev/null` } });
    await logged("shell", "up");
    for (let round = 0; round < 20; round++) await capture();
    expect([await sh("grep State /proc/$(cat job)/status"), await log("shell")]).toEqual([
      "State:\tT (stopped)",
      "up\n",
    ]);
  });

  test("a restore ends them and forgets them", async () => {
    const { computer, set, status, ask } = await start();
    const mark = sleepMark();
    await set({ job: { command: `sleep ${mark}` } });
    await eventually(() => expect(sleepers(mark)).toHaveLength(1));
    await computer.restore(await buffer(computer.capture()));
    expect([await status(), sleepers(mark)]).toEqual([[], []]);
    await set({ web: PID_SERVICE });
    expect(await ask("web")).toMatch(/^\d+$/);
  });

  test("a capture shows no change to a service that watches the workspace", async () => {
    const { set, sh, capture, logged, log } = await start();
    await sh("echo a > app.js");
    await capture();
    const watch = 'fs.watch(".", (_, name) => console.log(name)); fs.readFileSync("app.js"); console.log("up")';
    await set({ watcher: { command: `sleep 0.02; node -e '${watch}'` } });
    await logged("watcher", "up");
    await capture();
    await sh("mkdir last");
    await logged("watcher", "last");
    expect(await log("watcher")).toBe("up\nlast\n");
  });

  test("a flood is not held up by a follower that does not read", ALL_ONLY, async () => {
    const { set, follow, logged, log, sh } = await start();
    await set({ flood: { command: "until test -e go; do sleep 0.01; done; seq 5000000; cat" } });
    const follower = await follow("flood");
    await sh("touch go");
    await logged("flood", "\n5000000\n");
    expect((await log("flood")).length).toBeLessThan(257 * 1024);
    await set({});
    const followed = await text(follower);
    expect(followed.length).toBeLessThan(3 * 2 ** 20);
    expect(followed).toMatch(/bytes are left out here\.\n[\d\n]+\n5000000\n\[turnhold\] Stopped\.\n$/);
  });
});
