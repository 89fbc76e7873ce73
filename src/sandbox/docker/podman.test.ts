import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { HARNESSES, sandboxed } from "../../../test/support/agents.js";
import { startTestEngine } from "../../../test/support/docker-engine.js";
import { needsSystemPrograms } from "../../../test/support/programs.js";
import { describeDocker } from "../../../test/support/sandboxes.js";
import { onceOn } from "../../../test/support/tiers.js";
import { findSystemProgram } from "../../cli/setup/machine.js";
import { cacheDir as ownCacheDir } from "../../core/folders.js";
import { HOME_DIR } from "../../core/layout.js";
import { demultiplex } from "./attachment.js";
import { DockerClient } from "./client.js";
import { describeEngine } from "./engine-info.js";
import { DockerSandbox } from "./index.js";

const PROGRAMS = ["podman", "runc", "catatonit", "slirp4netns"];
const cacheDir = process.env.TURNHOLD_TEST_CACHE_DIR ?? join(ownCacheDir(), "tests");

// Where Docker's test engine can start, Podman's can. The first run builds the image, through Podman.
describeDocker("on Podman", () => {
  let engine: Awaited<ReturnType<typeof startTestEngine>>;
  needsSystemPrograms(...PROGRAMS);
  beforeAll(async () => {
    if (PROGRAMS.every(findSystemProgram)) engine = await startTestEngine({ cacheDir, kind: "podman" });
  }, 600_000);
  afterAll(() => engine?.stop());

  const podman = (options?) => new DockerSandbox({ host: engine.dockerHost, image: engine.image, ...options });
  const newName = () => ({ namespace: "default", agentId: "coder", sessionId: randomUUID(), generation: 1 });

  async function start(options?, name = newName()) {
    const computer = await podman(options).create(name);
    onTestFinished(() => computer.destroy());
    return computer;
  }

  test.for(HARNESSES)("%s keeps its files through a warm turn and a cold one", onceOn("codex"), async (kind) => {
    const sandbox = podman();
    const { turn, computers } = await sandboxed(kind, sandbox);
    const append = async () => (await turn("$ echo x >> a; echo y >> ~/b; cat a ~/b | xargs")).tools[0].result.trim();
    await append();
    const [{ id }] = await computers();
    expect(await append()).toBe("x x y y");
    expect(await computers()).toMatchObject([{ id }]);
    await sandbox.destroy(id);
    expect(await append()).toBe("x x x y y y");
  });

  test("only the computer's own folders can be written, and the guest's user owns them", async () => {
    const find = 'while read -r _ dir _; do touch "$dir/.w" && stat -c "%n %u:%g" "$dir"; done < /proc/mounts';
    const { stdout } = await (await start()).exec(`${find} | grep -v ^/dev/ | sort`);
    expect(stdout).toBe([HOME_DIR, "/runtime", "/tmp", "/workspace"].map((dir) => `${dir} 1000:1000\n`).join(""));
  });

  test("a computer gets no variable of the engine's", async () => {
    const { stdout } = await (await start()).exec("env");
    expect(stdout).toContain("TURNHOLD_COMPUTER=1");
    expect(stdout).not.toMatch(/canary|^container=/m);
  });

  test("input that ends in Podman's detach key arrives whole", async () => {
    const client = await DockerClient.open(engine.dockerHost);
    const HostConfig = { NetworkMode: "none" };
    const body = { Image: engine.image, Entrypoint: ["head"], Cmd: ["-c1"], OpenStdin: true, HostConfig };
    const { Id } = (await client.call("POST", "/containers/create", { body })).body;
    onTestFinished(() =>
      client.call("DELETE", `/containers/${Id}`, { query: { force: "1" } }).then(() => client.close()),
    );
    const stream = demultiplex(await client.attach(Id), () => {});
    await client.call("POST", `/containers/${Id}/start`);
    // Ctrl-P. Podman would hold it back until it had seen whether Ctrl-Q follows.
    stream.write("\x10");
    expect(await text(stream)).toBe("\x10");
  });

  test("racing creations end with one computer, and racing removals with none", async () => {
    const name = newName();
    await Promise.all([podman(), podman(), podman()].map(({ provider }) => provider.create(name)));
    const computer = await start({}, name);
    await Promise.all([computer.destroy(), podman().destroy(name), podman().destroy(name)]);
    expect(await podman().find(name)).toBeUndefined();
  });

  test("the engine describes itself the same way each time", async () => {
    const client = await DockerClient.open(engine.dockerHost);
    onTestFinished(() => client.close());
    expect(await describeEngine(client)).toEqual(await describeEngine(client));
  });

  test("an isolated computer has a network of its own, and subnet is refused", async () => {
    const computer = await start({ network: "isolated" });
    expect((await computer.exec("ls /sys/class/net")).stdout).toBe("lo\ntap0\n");
    const { provider } = podman({ network: "isolated", subnet: "10.213.0.0/24" });
    await expect(provider.check()).rejects.toThrow("Remove subnet");
  });
});
