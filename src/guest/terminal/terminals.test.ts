import { expect, test } from "vitest";
import { eventually, gate } from "../../../test/support/agents.js";
import { startForServices } from "../../../test/support/guest-services.js";
import { describeAllSandboxes, describeLocal, localSandbox } from "../../../test/support/sandboxes.js";
import { shellIn } from "../../../test/support/shells.js";
import { ALL_ONLY, onceOn } from "../../../test/support/tiers.js";

async function start(sandbox = localSandbox(), request?) {
  const parts = await startForServices(sandbox);
  const isBusy = (busy) =>
    eventually(async () => expect(await parts.guest.activity({}, parts.signal)).toMatchObject({ busy }));
  return { ...parts, isBusy, shell: shellIn(parts.computer, request) };
}

const eventsOf = ({ frames }, name) => frames.filter(({ event }) => event === name);

describeAllSandboxes("a terminal", (makeSandbox) => {
  test("is bash on a pty in the workspace, with a size, job control and an exit code", onceOn("local"), async () => {
    const { shell, isBusy } = await start(makeSandbox(), { env: { GIVEN: "a=b" } });
    const facts = await shell.ask("echo $PWD $TERM $GIVEN $BASH $(tty) $(stty size < /dev/tty)");
    expect(facts).toMatch(/^\/workspace xterm-256color a=b \S+\/bash \/dev\/pts\/\d+ 30 200$/);
    shell.link.resize({ cols: 300, rows: 50 });
    await eventually(async () => expect(await shell.ask("stty size")).toBe("50 300"));
    shell.type("sh -c 'echo run$((1+1)); exec sleep 1000'\n");
    await shell.shows("run2");
    await isBusy(true);
    shell.type("\x1a");
    await shell.shows("Stopped");
    await isBusy(false);
    shell.type("exit 7\nexit 7\n");
    expect(await shell.ended).toEqual({ event: "exit", exit_code: 7 });
  });

  test("keeps its jobs as they are through captures, sleep and a freeze", onceOn("local"), async () => {
    const { shell, computer, guest, signal, awake, capture } = await start(makeSandbox());
    await shell.ask("sleep 1001 & kill -STOP $!; (setsid sleep 1002 &)");
    const fullScreen = `node -e 'process.stdin.setRawMode(true).on("data", (key) => key == "q" ? process.exit() : console.log("key", +key)); console.log("up" + 1)'`;
    for (const [line, ready, key, answer, quit] of [
      ["sleep 1000 | (echo up$((1)); cat /dev/tty | tr a b)", "up1", "", "", "\x03"],
      ["sh -c 'echo up$((1)); exec cat -A'", "up1", "hi\n", "hi$", "\x04"],
      [fullScreen, "up1", "5", "key", "q"],
    ]) {
      shell.type(`${line}\n`);
      await shell.shows(ready);
      for (let round = 0; round < 4; round++) await capture();
      await awake(false);
      await computer.pause();
      await computer.resume();
      await awake(true);
      shell.type(key);
      expect(await shell.shows(answer)).not.toContain("Stopped");
      expect(await guest.activity({}, signal)).toMatchObject({ busy: true });
      shell.type(quit);
      await shell.shows("$ ");
    }
    expect(await shell.ask("jobs")).toMatch(/^\[1\]\+ +Stopped +sleep 1001$/);
    expect(await shell.ask("cat /proc/*/cmdline | tr -d '\\0' | grep -o 'sleep100[2]' | wc -l")).toBe("1");
  });
});

describeLocal("a terminal", () => {
  test("leaves HOME as it was", async () => {
    const { shell, sh } = await start();
    const before = await sh("find ~ -printf '%p %s\n'");
    await shell.ask("ls");
    shell.type("exit\n");
    await shell.ended;
    expect(await sh("find ~ -printf '%p %s\n'")).toBe(before);
  });

  test("replays its output and notices to a second viewer, from the offset asked for", async () => {
    const { shell, computer, guest, signal } = await start();
    await shell.ask("X=kept; echo fir$((1))st");
    const offset = shell.screen.bytes;
    await guest.notice({ text: "A turn\x1b[2J runs" }, signal);
    await shell.ask("echo sec$((2))nd");
    const [whole, rest] = [shellIn(computer, { create: false }), shellIn(computer, { create: false, offset })];
    expect(await rest.ask("echo $X")).toBe("kept");
    await Promise.all([shell, whole].map((viewer) => viewer.shows("\nkept")));
    const shared = Math.min(shell.screen.bytes, whole.screen.bytes, offset + rest.screen.bytes);
    expect(whole.screen.text.slice(0, shared)).toBe(shell.screen.text.slice(0, shared));
    expect(rest.screen.text.slice(0, shared - offset)).toBe(shell.screen.text.slice(offset, shared));
    expect(eventsOf(whole, "notice")).toEqual([{ event: "notice", index: 0, message: "A turn [2J runs" }]);
  });

  test("holds a flood back for a viewer that does not read, and Ctrl-C gets through", async () => {
    const { shell, sh, isBusy } = await start();
    await shell.ask("true");
    const reading = gate();
    shell.gate.closed = reading.opened;
    shell.type("yes\n");
    await isBusy(true);
    const written = () => sh("grep wchar $(grep -lx yes /proc/*/comm | sed s/comm/io/); sleep 0.2");
    await eventually(async () => expect(await written()).toBe(await written()));
    expect(Number((await written()).split(" ")[1])).toBeLessThan(2 * 2 ** 20);
    shell.type("\x03");
    await isBusy(false);
    reading.open();
    expect(await shell.ask("echo back")).toBe("back");
    expect(eventsOf(shell, "skipped")).toEqual([]);
  });

  test("lets a stuck viewer skip, so that it holds up no other", ALL_ONLY, async () => {
    const { shell, computer } = await start();
    await shell.ask("true");
    const stuck = shellIn(computer);
    const reading = gate();
    await stuck.shows("$ ");
    stuck.gate.closed = reading.opened;
    expect((await shell.ask("seq 400000")).split("\n")).toHaveLength(400_000);
    reading.open();
    await stuck.shows("400000\r\n");
    const [{ offset }] = eventsOf(stuck, "skipped");
    expect(shell.screen.bytes - offset).toBeLessThanOrEqual(256 * 1024);
  });

  test("gives a long paste to its program whole", ALL_ONLY, async () => {
    const { shell } = await start();
    shell.type("stty raw -echo; echo up$((1)); head -c 900000 | wc -c; stty sane\n");
    await shell.shows("up1");
    shell.type("0123456789".repeat(90_000));
    await shell.shows("900000");
  });

  test("reports the input that a program never read", ALL_ONLY, async () => {
    const { shell } = await start();
    shell.type("stty raw -echo; echo up$((1)); sleep 1000\n");
    await shell.shows("up1");
    for (let piece = 0; piece < 3; piece++) shell.type("x".repeat(2 ** 19));
    shell.link.kill();
    expect(await shell.ended).toEqual({ event: "exit", exit_code: 129 });
    expect(eventsOf(shell, "input_lost").map(({ message }) => message)).toEqual([
      expect.stringContaining("Dropped 524288 bytes"),
      expect.stringContaining("may not have reached"),
    ]);
  });

  test("ends what its shell left behind", ALL_ONLY, async () => {
    const { shell, sh } = await start();
    await shell.ask("nohup setsid sh -c 'sleep 1003; :' > /dev/null 2>&1 & trap '' HUP");
    shell.link.kill();
    await shell.ended;
    expect(await sh("cat /proc/*/comm")).not.toMatch(/sleep|bash|turnhold-term/);
  });

  test("tells its exit to one who comes back, and is then gone", async () => {
    const { shell, computer, sh } = await start();
    shell.type("echo up$((1)); until [ -e go ]; do sleep 0.02; done; echo last$((1)); exit 3\n");
    await shell.shows("up1");
    await shell.leave();
    await sh("touch go; while grep -q turnhold-term /proc/*/comm; do sleep 0.02; done");
    const back = shellIn(computer, { create: false });
    expect([await back.ended, back.screen.text]).toEqual([
      { event: "exit", exit_code: 3 },
      expect.stringContaining("last1"),
    ]);
    expect(await shellIn(computer, { create: false }).ended).toMatchObject({ code: "terminal_not_found" });
  });

  test("past the limit takes the place of one that is abandoned and idle, or is refused", ALL_ONLY, async () => {
    const { shell, computer, sh } = await start();
    const others = [2, 3, 4, 5, 6, 7, 8].map((number) => shellIn(computer, { terminalId: `t${number}` }));
    await Promise.all(others.map((other) => other.ask("true")));
    await shell.ask("sleep 1000 & true");
    await shell.leave();
    expect(await shellIn(computer, { terminalId: "t9" }).ended).toMatchObject({ code: "limit_reached" });
    await others[0].leave();
    // A round trip, after which the guest has seen the viewer go.
    await sh("true");
    expect(await shellIn(computer, { terminalId: "t9" }).ask("echo in")).toBe("in");
    expect(await shellIn(computer, { terminalId: "t2", create: false }).ended).toMatchObject({
      code: "terminal_not_found",
    });
  });
});
