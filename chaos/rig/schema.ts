import type { Change, StoredRun } from "../history.js";
import { turnIn } from "../prompts.js";
import type { Postgres } from "./postgres.js";

// The triggers only look on, but for the one that fills the disk. They run under the locks of the change that they
// see, so within a session the order of their rows is the true one.
const TRIGGERS = `
CREATE TABLE changes (
  n bigint GENERATED ALWAYS AS IDENTITY, session_id text, run_id uuid, what text,
  replica text DEFAULT current_setting('application_name'), transaction text DEFAULT pg_current_xact_id()::text
);
CREATE FUNCTION note_status() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  INSERT INTO changes (session_id, run_id, what)
  VALUES (NEW.session_id, NEW.id, CASE WHEN NEW.claimed_at IS DISTINCT FROM OLD.claimed_at THEN 'claim' ELSE NEW.status END);
  RETURN NULL;
END $$;
CREATE TRIGGER note_status AFTER UPDATE OF status ON runs FOR EACH ROW EXECUTE FUNCTION note_status();
CREATE FUNCTION note_checkpoint() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  INSERT INTO changes (session_id, run_id, what) SELECT NEW.id, run_id, 'checkpoint' FROM checkpoints WHERE id = NEW.checkpoint_id;
  RETURN NULL;
END $$;
CREATE TRIGGER note_checkpoint AFTER UPDATE OF checkpoint_id ON sessions FOR EACH ROW
  WHEN (NEW.checkpoint_id IS DISTINCT FROM OLD.checkpoint_id) EXECUTE FUNCTION note_checkpoint();

CREATE TABLE disk_is_full ();
CREATE FUNCTION fill_disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  IF EXISTS (SELECT FROM disk_is_full) THEN RAISE disk_full USING MESSAGE = 'no space left on device'; END IF;
  RETURN NEW;
END $$;
CREATE TRIGGER fill_disk BEFORE INSERT ON pack_bytes FOR EACH ROW EXECUTE FUNCTION fill_disk();`;

/** The campaign's own view of the replicas' tables, which goes through none of the product's code. */
export class Schema {
  readonly name: string;
  readonly #postgres: Postgres;

  constructor(postgres: Postgres, name: string) {
    this.#postgres = postgres;
    this.name = name;
  }

  /** Resolves with the namespace, which the schema's computers carry. */
  async addTriggers(): Promise<string> {
    await this.#postgres.query(`SET LOCAL search_path = ${this.name}; ${TRIGGERS}`);
    const [row] = await this.#postgres.query<{ namespace: string }>(`SELECT namespace FROM ${this.name}.turnhold`);
    return row?.namespace ?? "";
  }

  async setDiskFull(full: boolean): Promise<void> {
    const table = `${this.name}.disk_is_full`;
    await this.#postgres.query(full ? `INSERT INTO ${table} DEFAULT VALUES` : `DELETE FROM ${table}`);
  }

  leasesOf(replicaId: string): Promise<number> {
    return this.#count(`${this.name}.lanes WHERE owner = $1`, [replicaId]);
  }

  openRuns(): Promise<number> {
    return this.#count(`${this.name}.runs WHERE finished_at IS NULL`);
  }

  computers(): Promise<number> {
    return this.#count(`${this.name}.computers`);
  }

  replicaConnections(): Promise<number> {
    return this.#count("pg_stat_activity WHERE application_name LIKE 'replica-%'");
  }

  async packIds(): Promise<Set<string>> {
    return new Set(
      (await this.#postgres.query<{ id: string }>(`SELECT id FROM ${this.name}.packs`)).map(({ id }) => id),
    );
  }

  keptCheckpoints(): Promise<{ sessionId: string; runId: string }[]> {
    return this.#postgres.query(
      `SELECT session_id AS "sessionId", run_id AS "runId" FROM ${this.name}.checkpoints WHERE kind = 'turn' ORDER BY seq`,
    );
  }

  async runs(): Promise<StoredRun[]> {
    const rows = await this.#postgres.query<StoredRun>(
      `SELECT id AS "runId", session_id AS "sessionId", seq::int, request->>'input' AS turn, status,
         result->'error'->>'code' AS code, coalesce(result->'error'->>'message', result->>'content', '') AS content,
         attempt AS attempts, result->'metadata'->'sandbox'->'resumed' AS resumed,
         result->'metadata'->'forkedFrom' IS NOT NULL AS copied, event_count AS "eventCount",
         (extract(epoch FROM finished_at) * 1000)::float AS "finishedAt",
         (SELECT coalesce(json_agg(json_strip_nulls(json_build_object(
            'index', index, 'name', body->>'type', 'text', CASE WHEN body->>'type' IN ('RunContent', 'RunCompleted') THEN body->>'content' END
          )) ORDER BY index), '[]') FROM ${this.name}.events WHERE run_id = runs.id) AS events
       FROM ${this.name}.runs ORDER BY session_id, seq`,
    );
    return rows.map((row) => ({ ...row, turn: turnIn(row.turn) }));
  }

  changes(): Promise<Change[]> {
    return this.#postgres.query(
      `SELECT session_id AS "sessionId", run_id AS "runId", what, replica, transaction FROM ${this.name}.changes ORDER BY n`,
    );
  }

  async #count(from: string, values?: unknown[]): Promise<number> {
    const [row] = await this.#postgres.query<{ count: number }>(`SELECT count(*)::int FROM ${from}`, values);
    return row?.count ?? 0;
  }
}
