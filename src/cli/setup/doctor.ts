import { randomUUID } from "node:crypto";
import { accessSync, constants, existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { PostgresDb } from "../../agents/postgres-db.js";
import { messageOf, TurnholdError } from "../../core/errors.js";
import { defaultDataDir } from "../../core/folders.js";
import { DbEndpoint } from "../../db/connection/endpoint.js";
import { findPostgres } from "../../db/embedded/binaries.js";
import { clusterVersion, joinCluster } from "../../db/embedded/cluster.js";
import { readSchema } from "../../db/migrate.js";
import { SCHEMA_VERSION } from "../../db/migration-list.js";
import { Pool } from "../../db/pool.js";
import { openListener, type ServerAddress } from "../../db/standing.js";
import { HARNESS_KINDS, HARNESSES } from "../../harness/definitions.js";
import { type HarnessPackage, requireHarness } from "../../harness/installation.js";
import { imageState } from "../../sandbox/docker/image.js";
import { DEFAULT_IMAGE } from "../../sandbox/docker/image-labels.js";
import { DockerSandbox } from "../../sandbox/docker/index.js";
import { probeDocker, tryComputer } from "../../sandbox/docker/probe.js";
import { probeLocal } from "../../sandbox/local/probe.js";
import type { DatabaseFlags } from "../database.js";
import { databaseUrls } from "./database-urls.js";

const DEFAULT_SCHEMA = "turnhold";

/** A `note` is something absent that turnhold supplies, or does without, when the time comes. */
interface Finding {
  state: "ok" | "note" | "problem";
  text: string;
}

const ok = (text: string): Finding => ({ state: "ok", text });
const note = (text: string): Finding => ({ state: "note", text });
const problem = (text: string): Finding => ({ state: "problem", text });

function checkNode(): Finding {
  const version = process.versions.node;
  const [major = 0, minor = 0] = version.split(".").map(Number);
  return major > 20 || (major === 20 && minor >= 19) ? ok(version) : problem(`${version}. Install 20.19 or later.`);
}

async function checkSchema(server: ServerAddress, schema: string, where: string): Promise<Finding> {
  const endpoint = new DbEndpoint(server);
  const pool = new Pool(endpoint, schema, 1);
  try {
    await (await openListener(server, { endpoint, pool }, schema, randomUUID())).close();
    const version = (await readSchema(pool, schema))?.version;
    if (version && version >= SCHEMA_VERSION) return ok(`${where}, schema version ${version}`);
    const state = version ? `schema version ${version} of ${SCHEMA_VERSION}` : "no schema yet";
    return note(
      `${where}, ${state}. It migrates on first use${schema === DEFAULT_SCHEMA ? ", or with: turnhold migrate" : ""}`,
    );
  } finally {
    await pool.close();
  }
}

/** `urlName` stands for the URL, which may hold a password. */
async function checkDatabase(location: PostgresDb["location"], urlName: string): Promise<Finding> {
  const { url, directUrl, schema } = location;
  if (url && !/^(postgres(ql)?:\/\/|socket:)/.test(url)) {
    return problem(`${urlName} is not a Postgres URL. Write it as postgres://user:password@host:5432/database`);
  }
  if (url) return checkSchema({ connectionString: url, directUrl }, schema, `${urlName} answers`);

  const dataDir = resolve(location.dataDir ?? defaultDataDir());
  const written = clusterVersion(dataDir);
  const where = `embedded Postgres ${findPostgres(written).major} in ${dataDir}`;
  if (written) {
    const cluster = await joinCluster(dataDir);
    return checkSchema(cluster.connection, schema, where).finally(cluster.leave);
  }
  let nearest = dataDir;
  while (!existsSync(nearest)) nearest = dirname(nearest);
  try {
    accessSync(`${nearest}/.`, constants.W_OK);
    return ok(`${where}, created on first use`);
  } catch {
    return problem(
      `${nearest} is not a folder that you can write to. Choose another with --data-dir, or dataDir in a config.`,
    );
  }
}

function findingOf(probe: { ok: true; description: string } | { ok: false; reason: string }): Finding {
  return probe.ok ? ok(probe.description) : problem(probe.reason);
}

async function checkImage(): Promise<Finding> {
  const state = await imageState({ tag: DEFAULT_IMAGE, signal: AbortSignal.timeout(10_000) });
  if (state !== "current") {
    return note(`${DEFAULT_IMAGE} is ${state}. It is built on first need, or with: turnhold image build`);
  }
  await tryComputer(new DockerSandbox());
  return ok(DEFAULT_IMAGE);
}

function checkHarness(pinned: HarnessPackage): Finding {
  return ok(`${pinned.version} in ${requireHarness(pinned).dir}`);
}

function checkKey(names: readonly string[]): Finding {
  const set = names.find((name) => process.env[name]);
  return set ? ok(`${set} is set`) : note(`Set ${names.join(" or ")} for real answers; the scripted model stands in.`);
}

/** Prints one line, and tells whether the part can be used. */
async function report(subject: string, check: () => Finding | Promise<Finding>): Promise<boolean> {
  const { state, text } = await Promise.resolve()
    .then(check)
    .catch((error: unknown) => problem(messageOf(error)));
  process.stdout.write(`${state.padEnd(8)} ${subject.padEnd(14)} ${text.replaceAll("\n", `\n${" ".repeat(24)}`)}\n`);
  return state !== "problem";
}

/** The server's own start-up checks. */
async function checkConfig(path: string): Promise<boolean> {
  const loading = import("../config.js").then(({ loadConfig }) => loadConfig(path));
  const loaded = await report("Config", async () => {
    const { service, authMode } = await loading;
    return ok(`${[...service.agents.keys()].join(", ")}; authentication: ${authMode}`);
  });
  if (!loaded) return false;
  const { service } = await loading;
  const problems = await service.problems({ database: false });
  for (const { message } of problems) await report("Agents", () => problem(message));
  if (problems.length === 0) await report("Agents", () => ok("Each has the sandbox, harness and store that it needs"));
  const database = await report("Database", () => checkDatabase(service.db.location, "The config's URL"));
  return database && problems.length === 0;
}

type DoctorFlags = DatabaseFlags & { config?: string };

/** `turnhold doctor`: installs and migrates nothing. False if no turn could run here, or the config be served. */
export async function doctorCommand({ config, ...flags }: DoctorFlags = {}): Promise<boolean> {
  if (config === undefined) return checkMachine(flags);
  if ((flags.dataDir ?? flags.databaseDirectUrl) !== undefined) {
    const flag = flags.dataDir === undefined ? "--database-direct-url" : "--data-dir";
    throw new TurnholdError("invalid_settings", `${flag} cannot apply to a config. Set the database in ${config}.`);
  }
  const checks = [await report("Node", checkNode), await checkConfig(config)];
  const fit = checks.every(Boolean);
  process.stdout.write(`\nThe server ${fit ? "can" : "cannot"} start with ${config}.\n`);
  return fit;
}

async function checkMachine(flags: DoctorFlags): Promise<boolean> {
  const node = await report("Node", checkNode);
  const location = { ...databaseUrls(flags, process.env.DATABASE_URL), schema: DEFAULT_SCHEMA, dataDir: flags.dataDir };
  const database = await report("Database", () => checkDatabase(location, "DATABASE_URL"));
  const docker = (await report("Docker", () => probeDocker().then(findingOf))) && (await report("Image", checkImage));
  const local = process.platform === "linux" && (await report("Local sandbox", () => probeLocal().then(findingOf)));
  const harnesses = HARNESS_KINDS.map((kind) => HARNESSES[kind]);
  let harness = false;
  for (const each of harnesses) if (await report(each.title, () => checkHarness(each.package))) harness = true;
  for (const each of harnesses) await report(`${each.modelProvider} key`, () => checkKey(each.keyVariables));

  const essentials = { "a newer Node": node, "a database": database, "a sandbox": docker || local };
  const lacking = Object.entries({ ...essentials, "a harness": harness }).filter(([, usable]) => !usable);
  const verdict =
    lacking.length === 0
      ? `turnhold can run a turn here, in ${docker ? "Docker" : "the local sandbox"}.`
      : `turnhold cannot run a turn here: it needs ${lacking.map(([what]) => what).join(" and ")}.`;
  process.stdout.write(`\n${verdict}\n`);
  return lacking.length === 0;
}
