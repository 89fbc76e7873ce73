import { randomUUID } from "node:crypto";
import { joinCluster } from "../db/embedded/cluster.js";
import { Listener } from "../db/listener.js";
import type { PostgresDb } from "../db/postgres-db.js";
import { TurnholdError } from "../protocol/errors.js";
import { defaultDataDir, HARNESS_KINDS } from "../protocol/installation.js";

// A server takes any run of its agents, whoever submitted it. So it would take a turn of `turnhold run` too, and ignore
// that command's key, sandbox and approvals. It says that it is there in a connection's name, which ends with it.

const PREFIX = "turnhold serves ";
/** Postgres cuts a longer one. */
const MAX_NAME_LENGTH = 63;

/** Lets other commands see that this process serves these agents. Resolves with the function that ends that. */
export async function announceServer(db: PostgresDb, agentIds: string[], at: string): Promise<() => Promise<void>> {
  const { url, schema, dataDir } = db.location;
  // The other commands have no other agents, and no other schema.
  const shared = HARNESS_KINDS.filter((id) => agentIds.includes(id));
  if (shared.length === 0 || schema !== "turnhold") return async () => {};
  const whole = `${PREFIX}${shared.join()} ${at}`;
  const name = whole.length > MAX_NAME_LENGTH ? PREFIX + shared.join() : whole;
  const cluster = url ? undefined : await joinCluster(dataDir ?? defaultDataDir());
  // What a URL says wins over the settings beside it, and its last parameter over an earlier one.
  const connection = url
    ? { connectionString: `${url}${url.includes("?") ? "&" : "?"}application_name=${encodeURIComponent(name)}` }
    : { ...cluster?.connection, application_name: name };
  const id = randomUUID();
  const standing = new Listener({ ...connection, keepAlive: true, connectionTimeoutMillis: 10_000 }, id, id);
  const end = (): Promise<void> => standing.close().finally(() => cluster?.leave());
  await standing.connect().catch((error: unknown) => end().then(() => Promise.reject(error)));
  return end;
}

/** Throws if a `turnhold serve` on this database would take this agent's turns. */
export async function refuseRivalServer(db: PostgresDb, agentId: string): Promise<void> {
  const servers = await (await db.open()).query<{ name: string }>(
    `SELECT application_name AS name FROM pg_stat_activity
     WHERE datname = current_database() AND starts_with(application_name, $1)`,
    [PREFIX],
  );
  for (const { name } of servers) {
    const [ids = "", url = "<its URL>"] = name.slice(PREFIX.length).split(" ");
    if (!ids.split(",").includes(agentId)) continue;
    throw new TurnholdError(
      "invalid_request",
      `A server on this database has the agent "${agentId}", and would run the turn with its own key, sandbox and approvals. ` +
        `Go through it with --url ${url}, or stop it, or use another database with --data-dir.`,
    );
  }
}
