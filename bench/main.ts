import { mkdtempSync, rmSync } from "node:fs";
import { cpus, homedir, loadavg, totalmem } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { PostgresDb } from "turnhold";
import { ScriptedModel } from "turnhold/testing";
import { joinCluster } from "../src/db/embedded/cluster.js";
import { DockerClient } from "../src/sandbox/docker/client.js";
import { startTestEngine } from "../test/support/docker-engine.js";
import { benchQueue } from "./queue.js";
import { benchTurns } from "./turns.js";

const { values, positionals } = parseArgs({
  options: { rounds: { type: "string", default: "15" } },
  allowPositionals: true,
});
const rounds = Number(values.rounds);
const parts = positionals.length > 0 ? positionals : ["queue", "turns"];
if (!Number.isInteger(rounds) || rounds < 1 || parts.some((part) => part !== "queue" && part !== "turns")) {
  throw new Error("Usage: npm run bench -- [queue] [turns] [--rounds 15]");
}

async function benchInDocker(url: string, scratchDir: string): Promise<void> {
  const {
    TURNHOLD_TEST_CACHE_DIR: cacheDir = "",
    TURNHOLD_TEST_DOCKER_HOST: host,
    TURNHOLD_TEST_IMAGE: image,
  } = process.env;
  const engine =
    host && image ? { dockerHost: host, image, stop: async () => {} } : await startTestEngine({ cacheDir });
  const db = new PostgresDb({ url });
  const model = await ScriptedModel.start();
  const client = await DockerClient.open(engine.dockerHost);
  try {
    console.log(`\nDocker ${client.engineVersion}`);
    const rig = { db, model, client, scratchDir, rounds, docker: { host: engine.dockerHost, image: engine.image } };
    for (const kind of ["claude", "codex"] as const) await benchTurns(kind, rig);
  } finally {
    await db.close();
    await model.close();
    client.close();
    await engine.stop();
  }
}

const scratchDir = mkdtempSync(join(homedir(), "bench-"));
const cluster = await joinCluster(join(scratchDir, "data"));
try {
  const machine = `${cpus().length} × ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  console.log(`${machine}; Node ${process.version}; ${rounds} rounds`);
  if (parts.includes("queue")) await benchQueue(cluster.url, rounds);
  if (parts.includes("turns")) await benchInDocker(cluster.url, scratchDir);
  console.log(`\nLoad average at the end: ${loadavg()[0]?.toFixed(1)}`);
} finally {
  await cluster.leave();
  rmSync(scratchDir, { recursive: true, force: true });
}
