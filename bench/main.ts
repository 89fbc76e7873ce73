import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, homedir, loadavg, release, totalmem } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import pg from "pg";
import { messageOf } from "../src/core/errors.js";
import { joinCluster } from "../src/db/embedded/cluster.js";
import { DockerClient } from "../src/sandbox/docker/client.js";
import { namedOrNewEngine, type TestEngine } from "../test/support/docker-engine.js";
import { INPUTS } from "./inputs.js";
import { GROUPS, PARTS, type Setting } from "./parts.js";
import { MISSED, printTable, type Row } from "./report.js";

const LOOPBACK_ONLY = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"];

function usage(): never {
  const names = [...Object.keys(GROUPS), ...Object.keys(PARTS)].join(" | ");
  console.error(`Usage: npm run bench -- [${names}]... [--rounds 10] [--profile FOLDER]`);
  process.exit(2);
}

function parseCommandLine(): { names: string[]; rounds: number; profile: string | undefined } {
  try {
    const options = { rounds: { type: "string", default: "10" }, profile: { type: "string" } } as const;
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    const names = (positionals.length > 0 ? positionals : ["usual"]).flatMap((name) => GROUPS[name] ?? name);
    const rounds = Number(values.rounds);
    if (!Number.isInteger(rounds) || rounds < 1 || !names.every((name) => Object.hasOwn(PARTS, name))) usage();
    return { names: [...new Set(names)], rounds, profile: values.profile };
  } catch {
    usage();
  }
}

const { names, rounds, profile } = parseCommandLine();
const machine = [
  `${cpus().length} × ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`,
  `Linux ${release()}`,
  `Node ${process.version}`,
];
const rows: Row[] = [];
const failed: string[] = [];
let engine: Promise<TestEngine> | undefined;
let interrupted = false;
// Outlives a Ctrl-C, which also reaches the part, so as to stop the engine and the cluster.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => (interrupted = true));

async function startEngine(): Promise<TestEngine> {
  const started = await namedOrNewEngine();
  const client = await DockerClient.open(started.dockerHost);
  machine.push(`Docker ${client.engineVersion}`);
  client.close();
  return started;
}

async function describePostgres(connectionString: string): Promise<string> {
  const client = new pg.Client({ connectionString });
  await client.connect();
  const text =
    "SELECT split_part(current_setting('server_version'), ' ', 1) AS version, current_setting('fsync') AS fsync";
  const { version, fsync } = (await client.query(text).finally(() => client.end())).rows[0];
  return `Postgres ${version} with fsync ${fsync}`;
}

async function runPart(name: string, databaseUrl: string, scratchDir: string): Promise<void> {
  const { inputs = [], needsNoEngine, offline } = PARTS[name] ?? {};
  for (const input of inputs) await INPUTS[input]();
  if (!needsNoEngine) engine ??= startEngine();
  const { dockerHost: host = "", image = "" } = (!needsNoEngine && (await engine)) || {};
  const setting: Setting = { databaseUrl, docker: { host, image }, scratchDir, rounds };
  const [program = "", ...args] = [
    ...(offline ? LOOPBACK_ONLY : []),
    process.execPath,
    ...(profile ? ["--cpu-prof", `--cpu-prof-dir=${profile}`, `--cpu-prof-name=${name}.cpuprofile`] : []),
    ...[fileURLToPath(new URL("part.mjs", import.meta.url)), name, JSON.stringify(setting)],
  ];
  const part = spawn(program, args, { stdio: ["ignore", "inherit", "inherit", "ipc"] });
  const [code, signal] = await once(
    part.on("message", (row: Row) => rows.push(row)),
    "close",
  );
  if (code !== 0) throw new Error(`it ended with ${signal ?? `exit code ${code}`}`);
}

const scratchDir = mkdtempSync(join(homedir(), "bench-"));
const cluster = await joinCluster(join(scratchDir, "data"));
try {
  machine.push(await describePostgres(cluster.url));
  for (const name of names) {
    if (interrupted) break;
    console.log(`\n${name} (load average ${loadavg()[0]?.toFixed(1)})`);
    await runPart(name, cluster.url, mkdtempSync(join(scratchDir, `${name}-`))).catch((error: unknown) => {
      failed.push(name);
      console.error(`FAILED: ${name} was not measured: ${messageOf(error)}`);
    });
  }
} finally {
  await (await engine?.catch(() => undefined))?.stop();
  await cluster.leave();
  rmSync(scratchDir, { recursive: true, force: true });
}

console.log(`\n${machine.join("; ")}. Times are medians, with p95 in brackets.\n`);
printTable(rows);
const missed = rows.filter((row) => row.includes(MISSED)).length;
console.log(
  `\n${rows.length - missed} met and ${missed} missed, in ${(performance.now() / 60_000).toFixed(1)} minutes.`,
);
if (failed.length > 0) console.error(`FAILED: ${failed.join(", ")}. The reasons are above.`);
if (failed.length > 0 || interrupted) process.exitCode = 1;
