import { createHmac, randomUUID } from "node:crypto";
import { z } from "zod";
import { hasCode, warn } from "../core/errors.js";
import type { Database } from "./database.js";
import type { Sql } from "./sql.js";

/** How a process finds the servers on its database, and makes sure that it is one of them that answers at an address. */

const serverRecordSchema = z.object({
  /** The agents that it lists. It takes any run of theirs. */
  agents: z.array(z.string()),
  /** With the base path. Absent if it has no port of its own. */
  url: z.string().optional(),
  needsToken: z.boolean(),
  /** The origin that its previews' tokens go in front of. Absent if only a request could tell. */
  previewBase: z.string().optional(),
  /** For `turnhold serve`: the flags that shape its agents, and the agent to use if none is named. */
  command: z.object({ flags: z.record(z.string(), z.unknown()), defaultAgent: z.string().optional() }).optional(),
});

export type ServerRecord = z.infer<typeof serverRecordSchema>;

export const CHALLENGE_HEADER = "turnhold-challenge";
export const PROOF_HEADER = "turnhold-proof";

/** Only a process on the database knows its namespace. With the URL in it, another server's proof cannot be passed on. */
export function proofOf(namespace: string, url: string, challenge: string): string {
  return createHmac("sha256", namespace)
    .update(JSON.stringify(["server at", url, challenge]))
    .digest("hex");
}

/** The row of a process that was killed stays, but its lock has gone. */
export async function runningServers(sql: Sql): Promise<ServerRecord[]> {
  const rows = await sql.query<{ details: unknown }>(
    "SELECT details FROM servers WHERE NOT replica_is_absent(replica_id) ORDER BY id",
  );
  return rows.flatMap(({ details }) => serverRecordSchema.safeParse(details).data ?? []);
}

const STORE = `
WITH gone AS (DELETE FROM servers WHERE id IN (
  SELECT id FROM servers WHERE id <> $1 AND replica_is_absent(replica_id) FOR UPDATE SKIP LOCKED))
INSERT INTO servers (id, replica_id, details) VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET details = $3`;

/** One server's row. */
export class Presence {
  readonly #id = randomUUID();
  readonly #db: Database;
  readonly #unsubscribe: () => void;
  #record: ServerRecord | undefined;
  #writing = Promise.resolve();

  constructor(db: Database) {
    this.#db = db;
    // While it was cut off from the database, another server may have taken it for dead.
    this.#unsubscribe = db.subscribe((notice) => notice === undefined && void this.#write());
  }

  /** Never rejects. */
  announce(record: ServerRecord): Promise<void> {
    this.#record = record;
    return this.#write();
  }

  /** Never rejects. */
  withdraw(): Promise<void> {
    this.#unsubscribe();
    this.#record = undefined;
    return this.#write();
  }

  #write(): Promise<void> {
    const write = async (): Promise<void> => {
      if (this.#record) await this.#db.query(STORE, [this.#id, this.#db.replicaId, JSON.stringify(this.#record)]);
      else await this.#db.query("DELETE FROM servers WHERE id = $1", [this.#id]);
    };
    this.#writing = this.#writing.then(write).catch((error: unknown) => {
      if (this.#record && !hasCode(error, "database_unavailable", "closed"))
        warn("Could not announce this server", error);
    });
    return this.#writing;
  }
}
