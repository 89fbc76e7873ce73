import { randomUUID } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { describeLocal, localSandbox, markedProcesses, startOwner } from "../../../test/support/sandboxes.js";
import { packageDir } from "../../core/folders.js";
import { HOME_DIR } from "../../core/layout.js";
import { probeLocal } from "./probe.js";

const isRoot = process.geteuid?.() === 0;

function closedFolder() {
  const dir = mkdtempSync(join(tmpdir(), "turnhold-local-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  return dir;
}

async function start(options?) {
  const computer = await localSandbox(options).create({ sessionId: randomUUID() });
  onTestFinished(() => computer.destroy());
  return computer;
}

test.each(["relative", "/", "/opt", "/etc", "/tmp", "/workspace/a", "/usr/../proc/1"])(
  "%s is refused in readOnlyPaths",
  (path) => expect(() => localSandbox({ readOnlyPaths: [path] })).toThrow(/readOnlyPaths\.0: must/),
);

describeLocal("LocalSandbox", () => {
  test("a computer sees no home folder, no checkout and none of the host's accounts", async () => {
    const computer = await start();
    const paths = [homedir(), "/root", "/var", "/run", "/sys", "/etc/shadow", "/etc/ssh", "/etc/ssl/private"];
    const found = await computer.exec(["ls", "-d", ...paths, join(packageDir(), "package.json")]);
    expect(found.stdout).toBe("");
    expect((await computer.exec("echo /home/*")).stdout).toBe(`${HOME_DIR}\n`);
    expect((await computer.exec("cut -d: -f1 /etc/passwd; hostname")).stdout).toBe("agent\nnobody\ncomputer\n");
  });

  test("both harnesses' binaries run in a computer", async () => {
    const computer = await start();
    const { stdout } = await computer.exec(
      "cd /opt/turnhold/node_modules; @anthropic-ai/claude-agent-sdk-*/claude --version; node @openai/codex/bin/codex.js --version",
    );
    expect(stdout).toMatch(/Claude Code.*codex-cli/s);
  });

  test("readOnlyPaths are readable and not writable, also under a closed folder", async () => {
    const tools = join(closedFolder(), "my tools");
    mkdirSync(tools);
    writeFileSync(join(tools, "note"), "hello");
    const computer = await start({ readOnlyPaths: [tools] });
    expect(await computer.exec(`cat '${tools}/note'; touch '${tools}/new'`)).toMatchObject({
      stdout: "hello",
      stderr: expect.stringContaining("Read-only file system"),
    });
    await expect(start({ readOnlyPaths: [`${tools}/absent`] })).rejects.toThrow("absent does not exist");
  });

  test("a file of /etc that is left out can be shown with readOnlyPaths", async () => {
    const cat = async (options?) => (await (await start(options)).exec("cat /etc/profile")).stdout;
    expect(await cat()).toBe("");
    expect(await cat({ readOnlyPaths: ["/etc/profile"] })).toBe(readFileSync("/etc/profile", "utf8"));
  });

  test("a computer starts for an account whose cache cannot be written", async () => {
    vi.stubEnv("XDG_CACHE_HOME", "/dev/null");
    onTestFinished(() => void vi.unstubAllEnvs());
    // A set of mounts that no earlier test has had copied.
    const computer = await start({ readOnlyPaths: ["/etc/shells"] });
    expect((await computer.exec("id -un")).stdout).toBe("agent\n");
  });

  test("a computer starts for an account whose cache is in /dev/shm", async () => {
    const cache = mkdtempSync("/dev/shm/turnhold-local-");
    onTestFinished(() => rmSync(cache, { recursive: true }));
    vi.stubEnv("XDG_CACHE_HOME", cache);
    onTestFinished(() => void vi.unstubAllEnvs());
    const computer = await start({ readOnlyPaths: ["/etc/issue"] });
    expect((await computer.exec("id -un")).stdout).toBe("agent\n");
  });

  test("a paused computer dies with an owner that is killed, and never ran as root", async () => {
    const owner = await startOwner("local", randomUUID(), ["paused"]);
    expect(markedProcesses(owner.mark)[0].hostUid).toBe(isRoot ? 65534 : process.geteuid());
    await owner.end("SIGKILL");
    await vi.waitFor(() => expect(markedProcesses(owner.mark)).toEqual([]), { timeout: 60_000 });
  });

  // Without root, all the other tests show this.
  test.runIf(isRoot)("a normal user has computers too, on an engine of their own", async () => {
    const namespace = randomUUID();
    const owner = await startOwner("local", namespace, ["running", "paused"], { uid: 4321 });
    expect(markedProcesses(owner.mark).map(({ hostUid }) => hostUid)).toEqual([4321, 4321]);
    expect(owner.engineId).not.toBe((await localSandbox().provider.engine()).id);
    expect(await localSandbox().list(namespace)).toEqual([]);
  });

  test.each([
    [undefined, { missing: "bubblewrap", reason: expect.stringContaining("turnhold setup") }],
    ["echo bubblewrap 0.6.1", { reason: expect.stringContaining("0.6.1 is too old") }],
    [
      '[ "$1" = --version ] && echo bubblewrap 0.9.0 && exit; echo "No permissions" >&2; exit 1',
      { reason: expect.stringMatching(/No permissions.*user namespaces/i) },
    ],
  ])("the probe names the remedy when bwrap is: %s", async (script, expected) => {
    const cache = closedFolder();
    const bin = join(cache, "turnhold/conda/bin");
    mkdirSync(bin, { recursive: true });
    if (script) writeFileSync(join(bin, "bwrap"), `#!/bin/sh\n${script}`, { mode: 0o755 });
    vi.stubEnv("PATH", "").stubEnv("XDG_CACHE_HOME", cache);
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(await probeLocal()).toMatchObject({ ok: false, ...expected });
    await expect(start()).rejects.toMatchObject({ code: "sandbox_unavailable", message: expected.reason });
  });
});
