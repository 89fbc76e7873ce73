import type pg from "pg";
import { hasCode, TurnholdError } from "../core/errors.js";
import { DbEndpoint } from "./connection/endpoint.js";
import { NoticeListener } from "./listener.js";
import type { Sql } from "./sql.js";

/** How a replica reaches its database. `directUrl` is for the standing connection alone. */
export type ServerAddress = pg.ClientConfig & { directUrl?: string | undefined };

const DIRECT_URL = "directUrl (in the CLI, DATABASE_DIRECT_URL or --database-direct-url)";

const NEEDS_DIRECT_URL =
  "The database URL leads to a pooler in transaction mode, through which turnhold cannot listen for notices. " +
  `Also give the database's direct URL as ${DIRECT_URL}, or use a pooler in session mode.`;

const refused = (message: string): TurnholdError => new TurnholdError("invalid_settings", message);

/** Opens a replica's standing connection, and refuses a set-up in which it would not hear what `pool` commits. */
export async function openListener(
  { directUrl, query_timeout }: ServerAddress,
  { endpoint, pool }: { endpoint: DbEndpoint; pool: Sql },
  schema: string,
  replicaId: string,
): Promise<NoticeListener> {
  if (!directUrl) {
    const listener = new NoticeListener(endpoint, schema, replicaId, NEEDS_DIRECT_URL);
    return listener.connect().then(() => listener);
  }
  const direct = new DbEndpoint({ connectionString: directUrl, query_timeout });
  const ifShared = `${DIRECT_URL} leads to a pooler in transaction mode too. Give Postgres's own host and port.`;
  const listener = new NoticeListener(direct, schema, replicaId, ifShared);
  await listener.connect().catch((cause: unknown) => {
    if (!hasCode(cause, "database_unavailable")) throw cause;
    throw new TurnholdError(cause.code, `With the direct URL: ${cause.message}`, { cause });
  });
  try {
    // Names prove nothing: a pooler has its own for a database, and a copy has the original's. A lock is in one alone.
    const [lock] = await pool.query("SELECT pg_try_advisory_xact_lock_shared(hashtextextended($1, 0)) AS free", [
      replicaId,
    ]);
    if (lock?.free) throw refused(`${DIRECT_URL} names another database than the URL does. Give two URLs of one.`);
    return listener;
  } catch (error) {
    await listener.close();
    throw error;
  }
}
