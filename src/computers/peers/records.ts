import type { Sql } from "../../db/sql.js";

export interface PeerRecord {
  key: Buffer;
  host: string;
  port: number;
  /** Why the port could not be opened. */
  failure: string | null;
}

/** The notice that asks a replica to open its port and record it. */
export const portWanted = (replicaId: string): string => `peer ${replicaId}`;

export async function askForPort(sql: Sql, replicaId: string): Promise<void> {
  await sql.query("SELECT pg_notify(current_schema(), $1)", [portWanted(replicaId)]);
}

/** Undefined for a replica that is alive, but has recorded no port. */
export async function findPeer(sql: Sql, replicaId: string): Promise<PeerRecord | "absent" | undefined> {
  const [row] = await sql.query<{ absent: boolean } & (PeerRecord | { key: null })>(
    `SELECT replica_is_absent($1) AS absent, key, host, port, failure
     FROM (SELECT) AS one LEFT JOIN peers ON replica_id = $1`,
    [replicaId],
  );
  if (row?.absent) return "absent";
  return row?.key ? row : undefined;
}

/** Also deletes the rows that killed processes have left. */
export async function recordPeer(sql: Sql, replicaId: string, record: PeerRecord): Promise<void> {
  await sql.query(
    `WITH gone AS (DELETE FROM peers WHERE replica_id IN (
       SELECT replica_id FROM peers WHERE replica_id <> $1 AND replica_is_absent(replica_id) FOR UPDATE SKIP LOCKED))
     INSERT INTO peers (replica_id, key, host, port, failure) VALUES ($1, $2, $3, $4, $5)
     ON CONFLICT (replica_id) DO UPDATE SET key = $2, host = $3, port = $4, failure = $5`,
    [replicaId, record.key, record.host, record.port, record.failure],
  );
}

export async function forgetPeer(sql: Sql, replicaId: string): Promise<void> {
  await sql.query("DELETE FROM peers WHERE replica_id = $1", [replicaId]);
}
