// A private Docker or Podman engine for tests and benchmarks. It lives in network and mount namespaces of its own, so its
// bridges, firewall rules and mounts never touch the machine's. Imports nothing of vitest: the benchmark bundles it.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { runBuild } from "../../src/sandbox/docker/builder.js";
import { DockerClient } from "../../src/sandbox/docker/client.js";
import { buildImage } from "../../src/sandbox/docker/image.js";
import { inspectImage } from "../../src/sandbox/docker/image-labels.js";
import { probeDocker } from "../../src/sandbox/docker/probe.js";

/** Debian with git and this Node, and nothing of turnhold. */
export const TEST_BASE = `turnhold-test-base:${process.version}`;
const TEST_IMAGE = "turnhold-sandbox:test";

// No client folder comes first: dockerd must find the containerd and runc that it was packaged with.
const env = { PATH: "/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/sbin:/usr/local/bin", LANG: "C.UTF-8" };
const SLOT_TAKEN = 75;

// The engine stops when this script's stdin closes, which it also does when the run is killed.
const DOCKERD = `
set -e
data=$1 run=$2
ip link set lo up
mkdir -p /run/containerd "$run"
mount -t tmpfs tmpfs /run/containerd
rm -f "$run/pid" "$run/docker.sock"
echo '{}' > "$run/config.json"
exec 3<&0
setpriv --pdeathsig TERM dockerd --data-root "$data/root" --exec-root "$run/exec" --pidfile "$run/pid" \
  --config-file "$run/config.json" --host "unix://$run/docker.sock" --shutdown-timeout 2 > "$data/log" 2>&1 3<&- &
engine=$!
(read -r _ <&3 || kill $engine) > /dev/null 2>&1 &
echo started
wait $engine`;

// Podman keeps state in fixed places too, which get mounts of their own. crun refuses a machine with both kinds of
// cgroup, and Podman's default limits are higher than a service in a container may set.
const PODMAN = `
set -e
data=$1 run=$2
ip link set lo up
mkdir -p "$run"
cd "$run"
for dir in /run/libpod /run/runc /run/netns /run/containers /run/lock /dev/shm /var/lib/containers /var/lib/cni; do
  mkdir -p $dir
  mount -t tmpfs tmpfs $dir
done
rm -f docker.sock
cat > containers.conf <<END
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
env = ["FROM_CONTAINERS_CONF=canary"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
[network]
network_config_dir = "$data/networks"
END
exec 3<&0
HOME=$data CONTAINERS_CONF=$run/containers.conf setpriv --pdeathsig TERM podman --root "$data/root" \
  --runroot /run/containers/storage system service --time 0 "unix://$run/docker.sock" > "$data/log" 2>&1 3<&- &
engine=$!
(read -r _ <&3 || kill $engine) > /dev/null 2>&1 &
echo started
wait $engine`;

const ENGINES = {
  docker: { supervisor: DOCKERD, slots: "slot" },
  podman: { supervisor: PODMAN, slots: "podman-slot" },
};
type EngineKind = keyof typeof ENGINES;

const BOOTSTRAP = `
set -e
archive=$1 suite=$2 mirror=$3
[ -f "$archive" ] && exit
rm -rf "$archive.root"
debootstrap --variant=minbase --include=git,ca-certificates,procps "$suite" "$archive.root" "$mirror"
rm -f "$archive.root"/var/cache/apt/archives/*.deb "$archive.root"/var/lib/apt/lists/*_*
tar -C "$archive.root" --one-file-system -cf "$archive.partial" .
mv "$archive.partial" "$archive"
rm -rf --one-file-system "$archive.root"`;

export interface TestEngine {
  dockerHost: string;
  image: string;
  stop(): Promise<void>;
}

type Report = (line: string) => void;
const toStderr: Report = (line) => void process.stderr.write(`[test engine] ${line}\n`);

/** Starts an engine that holds the sandbox image. Images stay in `cacheDir`, so only the first run is slow. */
export async function startTestEngine(options: {
  cacheDir: string;
  kind?: EngineKind;
  onProgress?: Report;
}): Promise<TestEngine> {
  const { onProgress = toStderr } = options;
  assertRunnable();
  const dir = resolve(options.cacheDir, "test-engine");
  const { dockerHost, stop } = await startDaemon(dir, options.kind);
  try {
    const client = await DockerClient.open(dockerHost);
    try {
      await removeLeftovers(client);
      if (!(await inspectImage(client, TEST_BASE))) await buildBase(client, dir, onProgress);
    } finally {
      client.close();
    }
    await buildTestImage(dockerHost, onProgress);
    return { dockerHost, image: TEST_IMAGE, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** The engine that the environment names, which is then left running, or else a new one. */
export async function namedOrNewEngine(): Promise<TestEngine> {
  const { TURNHOLD_TEST_DOCKER_HOST: dockerHost, TURNHOLD_TEST_IMAGE: image } = process.env;
  if (dockerHost && image) return { dockerHost, image, stop: async () => {} };
  return startTestEngine({ cacheDir: process.env.TURNHOLD_TEST_CACHE_DIR ?? "" });
}

/** Takes seconds when only the guest has changed. */
export function buildTestImage(host: string, onProgress: Report = toStderr): Promise<void> {
  const steps: Report = (line) => void (/^(Step|Sending|Downloading)/i.test(line) && onProgress(line.slice(0, 60)));
  return buildImage({ tag: TEST_IMAGE, base: TEST_BASE, host, onProgress: steps });
}

function assertRunnable() {
  if (process.platform !== "linux") throw new Error("the test engine needs Linux");
  if (process.getuid?.() !== 0) throw new Error("the test engine needs root, to start a private dockerd");
  const missing = ["dockerd", "docker-init", "debootstrap", "ip", "iptables", "flock", "setpriv", "unshare"].filter(
    (program) => !env.PATH.split(":").some((dir) => existsSync(join(dir, program))),
  );
  if (missing.length > 0) {
    const install = "apt-get install docker.io iptables iproute2 tini debootstrap util-linux";
    throw new Error(`the test engine needs ${missing.join(", ")}. Run: ${install}`);
  }
  const trial = spawnSync("unshare", ["--net", "--mount", "true"], { env, encoding: "utf8" });
  if (trial.status !== 0) throw new Error(`the test engine may not make namespaces here (${trial.stderr.trim()})`);
}

/** Runs at the same time each take a slot: a data folder of their own, held by a file lock. */
export async function startDaemon(dir: string, kind: EngineKind = "docker") {
  const { supervisor, slots } = ENGINES[kind];
  for (let slot = 0; ; slot++) {
    const data = join(dir, `${slots}-${slot}`);
    // Not under the cache: a socket's path is limited to about 100 bytes.
    const run = `/run/turnhold-test/${createHash("sha256").update(data).digest("hex").slice(0, 12)}`;
    mkdirSync(data, { recursive: true });
    const lock = ["--close", "--wait", "3", "--conflict-exit-code", `${SLOT_TAKEN}`, join(data, "lock")];
    const command = ["unshare", "--net", "--mount", "sh", "-c", supervisor, "sh", data, run];
    const daemon = spawn("flock", [...lock, ...command], { env, detached: true, stdio: ["pipe", "pipe", "inherit"] });
    const exited = once(daemon, "exit");
    const stop = async () => {
      daemon.stdin.destroy();
      await exited;
    };
    await Promise.race([exited, once(daemon.stdout, "data")]);
    if (daemon.exitCode === SLOT_TAKEN) continue;

    const dockerHost = `unix://${run}/docker.sock`;
    const deadline = Date.now() + 120_000;
    while (!(await probeDocker(dockerHost)).ok) {
      if (daemon.exitCode !== null || daemon.signalCode !== null || Date.now() > deadline) {
        await stop();
        const log = existsSync(join(data, "log")) ? readFileSync(join(data, "log"), "utf8").slice(-1500) : "no log";
        throw new Error(`${kind} did not start: ${log}`);
      }
      await sleep(100);
    }
    return { dockerHost, runDir: run, stop };
  }
}

async function removeLeftovers(client: DockerClient) {
  const { body } = await client.call("GET", "/containers/json", { query: { all: "1" } });
  for (const { Id } of body as { Id: string }[]) {
    await client.call("DELETE", `/containers/${Id}`, { query: { force: "1", v: "1" } });
  }
  for (const kind of ["networks", "volumes", "images"]) await client.call("POST", `/${kind}/prune`);
}

async function buildBase(client: DockerClient, dir: string, onProgress: Report) {
  const files: Record<string, string> = {
    "root.tar": await bootstrap(dir, onProgress),
    "local/bin/node": process.execPath,
  };
  // A Node from conda finds its libraries in ../lib.
  const linked = execFileSync("ldd", [process.execPath], { env, encoding: "utf8" });
  for (const [, path = ""] of linked.matchAll(/=> (\/(?!lib|usr\/lib)\S+)/g))
    files[`local/lib/${basename(path)}`] = path;
  onProgress("Loading the base image");
  const dockerfile = ["FROM scratch", "ADD root.tar /", "COPY local /usr/local"];
  await runBuild(client, { dockerfile, files, tag: TEST_BASE });
}

async function bootstrap(dir: string, onProgress: Report) {
  const targets = execFileSync("apt-get", ["indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"], {
    env,
    encoding: "utf8",
  });
  const suite = /^VERSION_CODENAME="?(\w+)/m.exec(readFileSync("/etc/os-release", "utf8"))?.[1];
  const sources = targets.split("\n").map((line) => line.split(" "));
  const candidates = sources.filter(([, release]) => release === suite).map(([uri = ""]) => uri);
  let mirror = candidates.find((uri) => /debian|ubuntu|mirror\+file/.test(new URL(uri).pathname + uri.slice(0, 11)));
  mirror ??= candidates[0];
  if (mirror?.startsWith("mirror+file:"))
    mirror = /^http\S+/m.exec(readFileSync(new URL(mirror).pathname, "utf8"))?.[0];
  if (!suite || !mirror) throw new Error("apt names no mirror for this system's release, so no base can be built");

  const archive = join(dir, `debian-${suite}.tar`);
  if (existsSync(archive)) return archive;
  onProgress(`Building a base from ${suite}; this takes a minute or two, once`);
  const proxies = Object.entries(process.env).filter(([name]) => /^(https?|no)_proxy$/i.test(name));
  const command = ["unshare", "--mount", "sh", "-c", BOOTSTRAP, "sh", archive, suite, mirror];
  const child = spawn("flock", [`${archive}.lock`, ...command], {
    env: { ...env, ...Object.fromEntries(proxies) },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const closed = once(child, "close");
  let last = "";
  let count = 0;
  for await (last of createInterface({ input: child.stdout })) if (count++ % 40 === 0) onProgress(last);
  if ((await closed)[0] !== 0) throw new Error(`debootstrap failed: ${last}`);
  return archive;
}
