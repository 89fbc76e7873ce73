import { PostgresDb } from "../db/postgres-db.js";
import { defaultDataDir } from "../protocol/installation.js";
import { ensure } from "./setup/index.js";

export interface DatabaseFlags {
  dataDir?: string;
}

/** Runs `work` on DATABASE_URL, or else on the embedded cluster. A `--data-dir` always means the embedded one. */
export async function withDatabase<Result>(
  flags: DatabaseFlags,
  work: (db: PostgresDb) => Promise<Result>,
): Promise<Result> {
  const url = flags.dataDir === undefined ? process.env.DATABASE_URL : undefined;
  if (!url) await ensure(["postgres"], { dataDir: flags.dataDir ?? defaultDataDir() });
  const db = new PostgresDb({ url, dataDir: flags.dataDir });
  try {
    return await work(db);
  } finally {
    await db.close();
  }
}
