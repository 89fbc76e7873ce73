import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { DockerClient } from "../../src/sandbox/docker/client.js";
import { startDaemon } from "./docker-engine.js";
import { testEngine } from "./sandboxes.js";

async function ask(host: string, method: string, path: string) {
  const client = await DockerClient.open(host);
  return (await client.call(method, path).finally(() => client.close())).body;
}

/** Puts an image into an overlay2 data folder as hard links. False if the files are not on this file system. */
function linkImage(from: string, to: string, { Id, RootFS }): boolean {
  const records = [`image/overlay2/imagedb/content/${Id.replace(":", "/")}`];
  const layers = [];
  try {
    let chain = "";
    for (const diff of RootFS.Layers) {
      chain = chain ? `sha256:${createHash("sha256").update(`${chain} ${diff}`).digest("hex")}` : diff;
      const record = `image/overlay2/layerdb/${chain.replace(":", "/")}`;
      const layer = `overlay2/${readFileSync(join(from, record, "cache-id"), "utf8")}`;
      records.push(record, `overlay2/l/${readFileSync(join(from, layer, "link"), "utf8")}`);
      layers.push(layer);
    }
    execFileSync("mkdir", ["-p", to]);
    execFileSync("cp", ["-a", "--parents", ...records, to], { cwd: from });
    execFileSync("cp", ["-al", "--parents", ...layers, to], { cwd: from, stdio: "ignore" });
    return true;
  } catch {
    rmSync(to, { recursive: true, force: true });
    return false;
  }
}

/** `docker save | docker load`, which works with any storage driver and copies a gigabyte. */
async function sendImage(from: string, to: string, id: string) {
  const call = (host, method, path) => request({ socketPath: host.replace("unix://", ""), method, path });
  const [archive] = await once(call(from, "GET", `/images/${id}/get`).end(), "response");
  const [answer] = await once(archive.pipe(call(to, "POST", "/images/load")), "response");
  await text(answer);
}

/** Another private engine with the sandbox image, until the test ends. `destroy` leaves nothing of it. */
export async function startSecondEngine() {
  const { host, image: tag } = testEngine();
  const dir = mkdtempSync(join(process.env.TURNHOLD_TEST_CACHE_DIR ?? tmpdir(), "second-engine-"));
  const [{ DockerRootDir }, image] = await Promise.all([
    ask(host, "GET", "/info"),
    ask(host, "GET", `/images/${tag}/json`),
  ]);
  const linked = linkImage(DockerRootDir, join(dir, "slot-0/root"), image);
  let daemon = await startDaemon(dir);
  const { dockerHost, runDir } = daemon;
  const signal = (name) => process.kill(Number(readFileSync(join(runDir, "pid"), "utf8")), name);
  let isFrozen = false;
  const freeze = (frozen = true) => {
    if (frozen !== isFrozen) signal(frozen ? "SIGSTOP" : "SIGCONT");
    isFrozen = frozen;
  };
  const stop = async () => {
    freeze(false);
    await daemon.stop();
  };
  const start = async () => {
    daemon = await startDaemon(dir);
  };
  const destroy = async () => {
    await stop();
    execFileSync("rm", ["-rf", dir, runDir]);
  };
  onTestFinished(destroy);
  if (!linked) await sendImage(host, dockerHost, image.Id);
  await ask(dockerHost, "POST", `/images/${image.Id}/tag?repo=second&tag=test`);
  return { host: dockerHost, image: "second:test", destroy, stop, start, freeze };
}
