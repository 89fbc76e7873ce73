import type { Change, Milestone, StoredRun } from "../history.js";
import { lastDoneIn, taskIn } from "../prompts.js";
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

CREATE TABLE milestones (
  run_id uuid, what text, calls text, counted boolean, holder text,
  replica text DEFAULT current_setting('application_name'), made_at timestamptz DEFAULT clock_timestamp()
);
CREATE TABLE holders (run_id uuid PRIMARY KEY, replica text DEFAULT current_setting('application_name'));
CREATE FUNCTION note_milestone() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  IF NEW.attempt > OLD.attempt THEN
    INSERT INTO holders VALUES (NEW.id) ON CONFLICT (run_id) DO UPDATE SET replica = DEFAULT;
  END IF;
  INSERT INTO milestones (run_id, what, calls, counted, holder)
  SELECT NEW.id, what, calls, counted, (SELECT replica FROM holders WHERE run_id = NEW.id)
  FROM (SELECT NEW.lost_attempts + NEW.failed_attempts > OLD.lost_attempts + OLD.failed_attempts AS counted) attempt, LATERAL (VALUES
    ('savepoint', coalesce(NEW.saved->'midTurn'->'progress'->>'tools', NEW.result->>'tools'), NEW.saved::text <> coalesce(OLD.saved::text, '')),
    ('handover', '', NEW.handovers > OLD.handovers),
    ('setback', '', counted)
  ) kinds (what, calls, happened) WHERE happened;
  RETURN NULL;
END $$;
CREATE TRIGGER note_milestone AFTER UPDATE OF saved, attempt, handovers ON runs FOR EACH ROW EXECUTE FUNCTION note_milestone();

CREATE TABLE disk_is_full ();
CREATE FUNCTION fill_disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  IF EXISTS (SELECT FROM disk_is_full) THEN RAISE disk_full USING MESSAGE = 'no space left on device'; END IF;
  RETURN NEW;
END $$;
CREATE TRIGGER fill_disk BEFORE INSERT ON pack_bytes FOR EACH ROW EXECUTE FUNCTION fill_disk();`;

/** Outputs are long, and their starts tell them apart. */
const callIn = (json: string): string =>
  `json_strip_nulls(json_build_object('id', ${json}->'id', 'result', left(${json}->>'result', 80)))`;

interface RunRow extends Omit<StoredRun, "turn" | "task" | "copied"> {
  input: string;
  isKeep: boolean;
  retryOf: string | null;
  copyOf: string | null;
}

/** A fork's copy has the name of its original, and a keep or a retry is named after the turn that it follows. */
function named(rows: RunRow[]): StoredRun[] {
  const byId = new Map<string | null, RunRow>(rows.map((row) => [row.runId, row]));
  const nameOf = (row: RunRow): Pick<StoredRun, "turn" | "task"> => {
    const earlier = byId.get(row.copyOf ?? row.retryOf ?? row.draftOf);
    if (!earlier) return { turn: taskIn(row.input).id, task: taskIn(row.input) };
    const { turn, task } = nameOf(earlier);
    return { turn: row.copyOf ? turn : `${turn}-${row.isKeep ? "keep" : "retry"}`, task };
  };
  return rows.map((row) => {
    const { input: _, isKeep: __, retryOf: ___, copyOf, ...run } = row;
    return { ...run, ...nameOf(row), copied: copyOf !== null };
  });
}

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

  /** The runs that this replica holds, and the lost ones that it could claim again ahead of the others. */
  notTakenFrom(replicaId: string): Promise<number> {
    const lost = `SELECT id FROM ${this.name}.runs WHERE status = 'PENDING' AND lost_attempts > 0`;
    return this.#count(`${this.name}.lanes WHERE owner = $1 OR head_run_id IN (${lost})`, [replicaId]);
  }

  /** The replicas that are in a turn which has a savepoint. */
  async inMidTurn(): Promise<string[]> {
    const rows = await this.#postgres.query<{ owner: string }>(
      `SELECT owner FROM ${this.name}.lanes JOIN ${this.name}.runs ON runs.id = head_run_id WHERE saved IS NOT NULL`,
    );
    return rows.map(({ owner }) => owner);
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
    const rows = await this.#postgres.query<RunRow>(
      `SELECT id AS "runId", session_id AS "sessionId", seq::int, request->>'input' AS input, status,
         result->>'stopReason' AS "stopReason", request->'operation' IS NOT NULL AS "isKeep", request->>'requeuedFrom' AS "retryOf",
         coalesce(request->'operation'->>'runId', request->>'draftOf') AS "draftOf",
         (SELECT coalesce(json_agg(${callIn("call")}), '[]') FROM json_array_elements(result->'tools') call) AS calls,
         result->'error'->>'code' AS code, coalesce(result->'error'->>'message', result->>'content', '') AS content,
         attempt AS attempts, result->'metadata'->'sandbox'->'resumed' AS resumed,
         result->'metadata'->'forkedFrom'->>'runId' AS "copyOf", event_count AS "eventCount",
         (extract(epoch FROM finished_at) * 1000)::float AS "finishedAt",
         (SELECT coalesce(json_agg(json_strip_nulls(json_build_object(
            'index', index, 'name', body->>'type', 'text', CASE WHEN body->>'type' IN ('RunContent', 'RunCompleted') THEN body->>'content' END,
            'length', body->'length', 'voidToolCalls', body->'voidToolCalls', 'code', body->'error'->'code',
            'call', CASE WHEN body->'tool' IS NOT NULL THEN ${callIn("body->'tool'")} END
          )) ORDER BY index), '[]') FROM ${this.name}.events WHERE run_id = runs.id) AS events
       FROM ${this.name}.runs ORDER BY session_id, seq`,
    );
    return named(rows);
  }

  async milestones(): Promise<Milestone[]> {
    const rows = await this.#postgres.query<Omit<Milestone, "step"> & { calls: string }>(
      `SELECT run_id AS "runId", what, calls, counted, replica, holder, (extract(epoch FROM made_at) * 1000)::float AS "madeAt"
       FROM ${this.name}.milestones ORDER BY made_at`,
    );
    return rows.map(({ calls, ...milestone }) => ({ ...milestone, step: lastDoneIn(calls) }));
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
