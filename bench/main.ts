import { mkdtempSync, rmSync } from "node:fs";
import { cpus, homedir, loadavg, totalmem } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { PostgresDb } from "turnhold";
import { ScriptedModel } from "turnhold/testing";
import { DockerClient } from "../src/sandbox/docker/client.js";
import { startTestEngine } from "../test/support/docker-engine.js";
import { benchTurns } from "./turns.js";

const rounds = Number(parseArgs({ options: { rounds: { type: "string", default: "15" } } }).values.rounds);
if (!Number.isInteger(rounds) || rounds < 1) throw new Error("--rounds must be a whole number from 1.");

const {
  TURNHOLD_TEST_CACHE_DIR: cacheDir = "",
  TURNHOLD_TEST_DOCKER_HOST: host,
  TURNHOLD_TEST_IMAGE: image,
} = process.env;
const engine = host && image ? { dockerHost: host, image, stop: async () => {} } : await startTestEngine({ cacheDir });
const scratchDir = mkdtempSync(join(homedir(), "bench-"));
const db = new PostgresDb({ dataDir: join(scratchDir, "data") });
const model = await ScriptedModel.start();
const client = await DockerClient.open(engine.dockerHost);
try {
  const machine = `${cpus().length} × ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  console.log(`${machine}; Node ${process.version}; Docker ${client.engineVersion}; ${rounds} rounds`);
  const rig = { db, model, client, scratchDir, rounds, docker: { host: engine.dockerHost, image: engine.image } };
  for (const kind of ["claude", "codex"] as const) await benchTurns(kind, rig);
  console.log(`\nLoad average at the end: ${loadavg()[0]?.toFixed(1)}`);
} finally {
  await db.close();
  await model.close();
  client.close();
  await engine.stop();
  rmSync(scratchDir, { recursive: true, force: true });
}
