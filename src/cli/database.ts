import { resolve } from "node:path";
import { PostgresDb } from "../agents/postgres-db.js";
import { TurnholdError } from "../core/errors.js";
import { defaultDataDir } from "../core/folders.js";
import type { Session } from "../core/session.js";
import { clusterVersion } from "../db/embedded/cluster.js";
import type { Sql } from "../db/sql.js";
import { findSession } from "../sessions/records.js";
import { databaseUrls } from "./setup/database-urls.js";
import { ensure } from "./setup/ensure.js";

export interface DatabaseFlags {
  dataDir?: string;
  databaseDirectUrl?: string;
}

/** Runs `work` on DATABASE_URL, or else on the embedded cluster. A `--data-dir` always means the embedded one. */
export async function withDatabase<Result>(
  flags: DatabaseFlags,
  work: (db: PostgresDb) => Promise<Result>,
): Promise<Result> {
  const { url, directUrl } = databaseUrls(flags, flags.dataDir === undefined ? process.env.DATABASE_URL : undefined);
  if (!url) await ensure(["postgres"], { dataDir: flags.dataDir ?? defaultDataDir() });
  const db = new PostgresDb({ url, directUrl, dataDir: flags.dataDir });
  try {
    return await work(db);
  } finally {
    await db.close();
  }
}

/** The same for a command that looks at what is stored, to which a mistyped `--data-dir` must not look empty and sound. */
export async function withExistingDatabase<Result>(
  flags: DatabaseFlags,
  work: (db: PostgresDb) => Promise<Result>,
): Promise<Result> {
  if (flags.dataDir && clusterVersion(flags.dataDir) === undefined) {
    const message = `There is no database in ${resolve(flags.dataDir)}. Give the --data-dir that the turns were run with.`;
    throw new TurnholdError("database_unavailable", message);
  }
  return withDatabase(flags, work);
}

export async function requireSession(sql: Sql, id: string): Promise<Session> {
  const session = await findSession(sql, id);
  if (session) return session;
  throw new TurnholdError("session_not_found", `There is no session "${id}". List them: turnhold sessions`);
}
