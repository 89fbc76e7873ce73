import { accessSync, constants, existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type pg from "pg";
import { findPostgres } from "../../db/embedded/binaries.js";
import { clusterVersion, joinCluster } from "../../db/embedded/cluster.js";
import { readSchema, SCHEMA_VERSION } from "../../db/migrate.js";
import { Pool } from "../../db/pool.js";
import type { PostgresDb } from "../../db/postgres-db.js";
import { messageOf, systemCodeOf, TurnholdError } from "../../protocol/errors.js";
import { defaultDataDir, HARNESS_PACKAGES, requireHarness } from "../../protocol/installation.js";
import type { HarnessKind } from "../../protocol/settings.js";

const SCHEMA = "turnhold";
const READ_ONLY_TRANSACTION = "25006";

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

async function checkSchema(connection: pg.ClientConfig, where: string): Promise<Finding> {
  const pool = new Pool({ connectionTimeoutMillis: 10_000, ...connection }, SCHEMA, 1);
  try {
    const version = (await readSchema(pool, SCHEMA))?.version;
    if (version === SCHEMA_VERSION) return ok(`${where}, schema version ${version}`);
    const state = version ? `schema version ${version} of ${SCHEMA_VERSION}` : "no schema yet";
    return note(`${where}, ${state}. It migrates on first use, or with: turnhold migrate`);
  } finally {
    await pool.close();
  }
}

async function checkDatabase(dataDir: string): Promise<Finding> {
  const url = process.env.DATABASE_URL;
  if (url && !/^(postgres(ql)?:\/\/|socket:|\/)/.test(url)) {
    return problem("DATABASE_URL is not a Postgres URL. Write it as postgres://user:password@host:5432/database");
  }
  if (url) return checkSchema({ connectionString: url }, "DATABASE_URL answers");

  const written = clusterVersion(dataDir);
  const where = `embedded Postgres ${findPostgres(written).major} in ${dataDir}`;
  if (written) {
    const cluster = await joinCluster(dataDir);
    return checkSchema(cluster.connection, where).finally(cluster.leave);
  }
  let nearest = dataDir;
  while (!existsSync(nearest)) nearest = dirname(nearest);
  try {
    accessSync(`${nearest}/.`, constants.W_OK);
    return ok(`${where}, created on first use`);
  } catch {
    return problem(`${nearest} is not a folder that you can write to. Choose another with --data-dir.`);
  }
}

// The providers are loaded only here: `ensure` shares this entry point, and runs before every turn.
async function checkDocker(): Promise<Finding> {
  const probe = await (await import("../../sandbox/docker/probe.js")).probeDocker();
  return probe.ok ? ok(probe.description) : problem(probe.reason);
}

async function checkImage(): Promise<Finding> {
  const { DEFAULT_IMAGE, imageState } = await import("../../sandbox/docker/image.js");
  const state = await imageState({ tag: DEFAULT_IMAGE, signal: AbortSignal.timeout(10_000) });
  if (state === "current") return ok(DEFAULT_IMAGE);
  return note(`${DEFAULT_IMAGE} is ${state}. It is built on first need, or with: turnhold image build`);
}

async function checkLocal(): Promise<Finding> {
  const probe = await (await import("../../sandbox/local/probe.js")).probeLocal();
  return probe.ok ? ok(probe.description) : problem(probe.reason);
}

function checkHarness(kind: HarnessKind): Finding {
  return ok(`${HARNESS_PACKAGES[kind].version} in ${requireHarness(kind).dir}`);
}

function checkKey(...names: string[]): Finding {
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

/** On connections that cannot write, opening a database makes every check and stops short of migrating. */
async function checkConfiguredDatabase(db: PostgresDb): Promise<Finding> {
  if (db.isEmbedded)
    return note("Embedded, and not opened here. To check a cluster: turnhold doctor --data-dir <folder>");
  process.env.PGOPTIONS = `${process.env.PGOPTIONS ?? ""} -c default_transaction_read_only=on`;
  try {
    return ok(`It answers, schema version ${(await db.open()).schemaVersion}`);
  } catch (error) {
    if (systemCodeOf(error) !== READ_ONLY_TRANSACTION) throw error;
    return note("It answers. Its schema is absent or older, and the server will migrate it.");
  } finally {
    await db.close();
  }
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
  return (await report("Database", () => checkConfiguredDatabase(service.db))) && problems.length === 0;
}

/** `turnhold doctor`: installs and migrates nothing. False if no turn could run here, or the config be served. */
export async function doctorCommand({ config, dataDir }: { config?: string; dataDir?: string } = {}): Promise<boolean> {
  if (config === undefined) return checkMachine(dataDir ?? defaultDataDir());
  if (dataDir !== undefined) {
    throw new TurnholdError("invalid_settings", `--data-dir cannot apply to a config. Set the database in ${config}.`);
  }
  const checks = [await report("Node", checkNode), await checkConfig(config)];
  const fit = checks.every(Boolean);
  process.stdout.write(`\nThe server ${fit ? "can" : "cannot"} start with ${config}.\n`);
  return fit;
}

async function checkMachine(dataDir: string): Promise<boolean> {
  const node = await report("Node", checkNode);
  const database = await report("Database", () => checkDatabase(resolve(dataDir)));
  const docker = (await report("Docker", checkDocker)) && (await report("Image", checkImage));
  const local = process.platform === "linux" && (await report("Local sandbox", checkLocal));
  const claude = await report("Claude Code", () => checkHarness("claude"));
  const codex = await report("Codex", () => checkHarness("codex"));
  await report("Anthropic key", () => checkKey("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"));
  await report("OpenAI key", () => checkKey("OPENAI_API_KEY"));

  const essentials = { "a newer Node": node, "a database": database, "a sandbox": docker || local };
  const lacking = Object.entries({ ...essentials, "a harness": claude || codex }).filter(([, usable]) => !usable);
  const verdict =
    lacking.length === 0
      ? `turnhold can run a turn here, in ${docker ? "Docker" : "the local sandbox"}.`
      : `turnhold cannot run a turn here: it needs ${lacking.map(([what]) => what).join(" and ")}.`;
  process.stdout.write(`\n${verdict}\n`);
  return lacking.length === 0;
}
