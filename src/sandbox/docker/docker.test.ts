import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { describeDocker, dockerSandbox, testEngine } from "../../../test/support/sandboxes.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";
import { computerIdOf } from "../provider.js";
import { DockerClient } from "./client.js";
import { DockerSandbox } from "./index.js";
import { bridgeName } from "./network.js";

const MIB = 2 ** 20;
const newName = () => ({ namespace: randomUUID(), agentId: "coder", sessionId: "s1", generation: 1 });
const api = async (...call) => (await DockerClient.open(testEngine().host)).call(...call);

async function start(options?, name = newName()) {
  const computer = await dockerSandbox(options).create(name);
  onTestFinished(() => computer.destroy());
  return computer;
}

/** A range for this test alone, whose bridge is removed afterwards. */
function ownSubnet(octet) {
  const subnet = `10.213.${octet}.0/24`;
  onTestFinished(async () => void (await api("DELETE", `/networks/${bridgeName(subnet)}`)));
  return subnet;
}

/** Stands before the engine. `meddle` sees each request line, and may lose that reply or give its own. */
async function proxy(meddle, sockets = []) {
  const dir = mkdtempSync(join(tmpdir(), "turnhold-proxy-"));
  const server = createServer((client) => {
    const engine = connect(testEngine().host.replace("unix://", ""));
    sockets.push(client, engine);
    let fate: string | false | undefined;
    client.on("data", (bytes) => {
      const line = /^[A-Z]+ \S+(?= HTTP)/.exec(bytes.toString("latin1"))?.[0];
      if (line) fate = meddle(line.replace(/\/v1\.\d+/, ""));
      if (!fate || fate === "lose") engine.write(bytes);
      else client.write(`HTTP/1.1 500 Failed\r\ncontent-length: ${fate.length}\r\n\r\n${fate}`);
    });
    engine.on("data", (bytes) => (fate === "lose" ? client.destroy() : client.write(bytes)));
    client.on("error", () => {}).on("close", () => engine.destroy());
    engine.on("error", () => {}).on("close", () => client.end());
  });
  await once(server.listen(join(dir, "s")), "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
    rmSync(dir, { recursive: true });
  });
  return `unix://${dir}/s`;
}

test.each([
  [{ subnet: "10.0.0.0/24" }, 'subnet: needs network: "isolated"'],
  [{ network: "isolated", subnet: "10.0.0.1/24" }, "first address"],
  [{ network: "host" }, "network"],
  [{ image: "../../containers/x" }, "image"],
  [{ memoryBytes: 4096 }, "memoryBytes"],
])("the options %j are refused at construction", (options, message) => {
  expect(() => new DockerSandbox(options)).toThrow(message);
});

test("every option that shapes a computer changes the configuration", () => {
  const isolated = { network: "isolated" };
  const options = [{}, { image: "a" }, isolated, { ...isolated, subnet: "10.1.0.0/16" }, { cpus: 1 }];
  options.push({ memoryBytes: 99 * MIB }, { maxProcesses: 99 });
  expect(new Set(options.map((each) => new DockerSandbox(each).provider.configuration)).size).toBe(options.length);
});

describeDocker("DockerSandbox", () => {
  test("a container has its limits, no swap, no mounts and no log", async () => {
    const computer = await start({ cpus: 0.5 });
    const { body } = await api("GET", `/containers/${computer.id}/json`);
    expect(body).toMatchObject({ Mounts: [], LogPath: "" });
    expect(body.HostConfig).toMatchObject({ NanoCpus: 5e8, Memory: 2 ** 32, MemorySwap: 2 ** 32, PidsLimit: 1024 });
    const quota = await computer.exec("cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us");
    expect(quota.stdout).toMatch(/^50000\b/);
    await start({ cpus: 10_000 });
  });

  test("a command that takes too much memory is killed, and the computer lives on", async () => {
    const computer = await start({ memoryBytes: 256 * MIB });
    const hog = await computer.exec(["node", "-e", "for (const all = []; ; ) all.push(Buffer.alloc(2 ** 24, 1))"]);
    expect(hog.exitCode).toBe(137);
    expect((await computer.exec("echo alive")).stdout).toBe("alive\n");
  });

  test("a guest killed for memory is reported as that", async () => {
    const computer = await start({ memoryBytes: 128 * MIB });
    await expect(computer.exec("head -c 1G /dev/zero > big")).rejects.toMatchObject({ code: "out_of_memory" });
  });

  test("processes beyond the limit cannot be started", async () => {
    const computer = await start({ maxProcesses: 64 });
    const { stdout, stderr } = await computer.exec("for i in $(seq 200); do sleep 1000 >&- 2>&- & echo $i; done");
    expect(stderr).toMatch(/fork/i);
    expect(stdout.trim().split("\n").length).toBeLessThan(64);
  });

  test(
    "racing sandboxes share one bridge in the chosen range, on which a neighbour is out of reach",
    ALL_ONLY,
    async () => {
      const subnet = ownSubnet(1);
      const [first, second] = await Promise.all([1, 2, 3].map(() => start({ network: "isolated", subnet })));
      const networks = (await api("GET", "/networks")).body.filter(({ Name }) => Name === bridgeName(subnet));
      expect(networks).toHaveLength(1);

      const listen =
        "net.createServer((s) => s.end()).listen(8000, () => console.log(os.networkInterfaces().eth0[0].address))";
      const address = (await first.exec(`mkfifo up; node -e '${listen}' > up & head -1 up`)).stdout.trim();
      expect(address).toMatch(/^10\.213\.1\./);
      // Packets are dropped, not refused, so silence is the only sign.
      const dial = `const end = (how) => () => (console.log(how), process.exit());
      net.connect(8000, "${address}", end("reached")).on("error", end("blocked")).setTimeout(2000, end("blocked"))`;
      expect((await first.exec(["node", "-e", dial])).stdout).toBe("reached\n");
      expect((await second.exec(["node", "-e", dial])).stdout).toBe("blocked\n");
    },
  );

  test("the engine chooses a range when none is given", async () => {
    const computer = await start({ network: "isolated" });
    expect((await computer.exec("ls /sys/class/net")).stdout).toContain("eth0");
    expect(dockerSandbox({ network: "isolated" }).provider.hasNetwork).toBe(true);
  });

  test("a network of that name with other settings is refused", async () => {
    const subnet = ownSubnet(2);
    await api("POST", "/networks/create", {
      body: { Name: bridgeName(subnet), IPAM: { Config: [{ Subnet: subnet }] } },
    });
    await expect(start({ network: "isolated", subnet })).rejects.toThrow("exists with other settings");
  });

  test("a missing image names the command that builds it", async () => {
    const message = 'Image "x" not found. Build it with: turnhold image build --tag x';
    await expect(start({ image: "x" })).rejects.toMatchObject({ code: "image_missing", message });
    await expect(dockerSandbox({ image: "x" }).provider.check()).rejects.toMatchObject({ message });
  });

  test("a stranger's container under a computer's name is neither adopted nor removed", async () => {
    const name = newName();
    const id = computerIdOf(name);
    await api("POST", "/containers/create", {
      query: { name: id },
      body: { Image: testEngine().image, Cmd: ["true"] },
    });
    onTestFinished(async () => void (await api("DELETE", `/containers/${id}`)));
    await expect(start({}, name)).rejects.toThrow("not turnhold's");
    await dockerSandbox().destroy(id);
    expect(await dockerSandbox().find(name)).toBeUndefined();
    expect((await api("GET", `/containers/${id}/json`)).status).toBe(200);
  });

  test("a computer's whole life survives the loss of each change's first reply", async () => {
    const lost = new Set();
    const host = await proxy((line) => {
      const change = /^DELETE|networks\/create|containers\/create|\/(start|pause|unpause)$/.exec(line)?.[0];
      return change && !lost.has(change) && lost.add(change) && "lose";
    });
    const name = newName();
    const computer = await start({ host, network: "isolated", subnet: ownSubnet(3) }, name);
    expect(await dockerSandbox().list(name.namespace)).toHaveLength(1);
    expect(await computer.pause()).toBe(true);
    await computer.resume();
    expect((await computer.exec("echo alive")).stdout).toBe("alive\n");
    await computer.destroy();
    expect(await dockerSandbox().list(name.namespace)).toEqual([]);
    expect(lost.size).toBe(6);
  });

  test("pause gives false only where the engine has no freezer, and other failures are thrown", async () => {
    let refusal = "cannot pause: freezer not supported";
    const computer = await start({ host: await proxy((line) => line.endsWith("/pause") && refusal) });
    expect(await computer.pause()).toBe(false);
    refusal = "the disk is on fire";
    await expect(computer.pause()).rejects.toThrow("the disk is on fire");
  });

  test("a freezer that gives up is asked again", async () => {
    const refusals = Array(2).fill("OCI runtime pause failed: unable to freeze: unknown");
    const computer = await start({ host: await proxy((line) => line.endsWith("/pause") && refusals.pop()) });
    expect(await computer.pause()).toBe(true);
    expect(refusals).toEqual([]);
  });

  test("calls to the engine share their connections", async () => {
    const sockets = [];
    const sandbox = dockerSandbox({ host: await proxy(() => {}, sockets) });
    for (let n = 0; n < 30; n++) await sandbox.find(newName());
    expect(sockets.length / 2).toBeLessThan(3);
  });

  test("a cold start and a warm turn make no needless call", async () => {
    const calls = [];
    const sandbox = dockerSandbox({
      host: await proxy((line) => void calls.push(line.replace(/ .*\/|\?.*/g, " ").trim())),
    });
    await sandbox.provider.engine();
    const name = newName();
    await sandbox.provider.create(name);
    await sandbox.provider.connect(computerIdOf(name));
    for (const step of ["pause", "resume"]) await sandbox.provider[step](computerIdOf(name));
    const made = calls.join(", ");
    await sandbox.destroy(name);
    expect(made).toBe(
      "GET version, GET info, GET json, POST create, GET json, POST attach, POST start, POST pause, POST unpause",
    );
  });
});
