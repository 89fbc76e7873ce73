import { derivedId } from "../core/derived-id.js";
import { persistenceFailed } from "../core/errors.js";
import type { StepResult } from "../core/step.js";
import type { Sql } from "../db/sql.js";
import type { Claim } from "./claim.js";

/** A transaction under the attempt's fence. It may be repeated. */
type Write = (work: (tx: Sql) => Promise<unknown>) => Promise<unknown>;

interface Entry {
  stepId: string | undefined;
  json: string;
}

function entryOf(isStep: boolean, json: string): Entry {
  return { stepId: isStep ? (JSON.parse(json) as StepResult).id : undefined, json };
}

const READ = `SELECT key, is_step AS "isStep", value::text AS json FROM journal WHERE run_id = $1 ORDER BY position`;

const PUT = `
INSERT INTO journal (run_id, key, is_step, value) VALUES ($1, $2, $3, $4)
ON CONFLICT (run_id, key) DO UPDATE SET value = excluded.value`;

/** For the transaction that stores the last of the effects that an attempt has had: none of them can be repeated now. */
export async function clearTouchedOutside(tx: Sql, runId: string): Promise<void> {
  await tx.query("UPDATE runs SET touched_outside = false WHERE id = $1", [runId]);
}

const UNFINISHED = `
SELECT value FROM journal JOIN runs ON runs.id = run_id WHERE session_id = $1 AND status <> 'COMPLETED' AND key = $2
ORDER BY position DESC LIMIT 100`;

/** What a session's latest runs that have not completed stored by this key, the newest first. */
export async function unfinishedEntries<Value>(sql: Sql, sessionId: string, key: string): Promise<Value[]> {
  return (await sql.query<{ value: Value }>(UNFINISHED, [sessionId, derivedId(key)])).map(({ value }) => value);
}

/** What a run has finished, as JSON by key. It outlasts retries and pauses, and every attempt reads the same. */
export class Journal {
  readonly #sql: Sql;
  readonly #claim: Claim;
  readonly #write: Write;
  #entries: Promise<Map<string, Entry>> | undefined;

  constructor(sql: Sql, claim: Claim, write: Write) {
    this.#sql = sql;
    this.#claim = claim;
    this.#write = write;
  }

  async get<Value>(key: string): Promise<Value | undefined> {
    const entry = (await this.#load()).get(derivedId(key));
    return entry && JSON.parse(entry.json);
  }

  /** Resolves with the value as later attempts will find it. A step is shown on the run. `also` commits with it. */
  async put<Value>(
    key: string,
    value: Value,
    { isStep = false, also }: { isStep?: boolean; also?: (tx: Sql) => Promise<unknown> } = {},
  ): Promise<Value> {
    const [entries, id, json] = [await this.#load(), derivedId(key), JSON.stringify(value ?? null)];
    await this.#write(async (tx) => {
      await tx.query(PUT, [this.#claim.runId, id, isStep, json]);
      await also?.(tx);
    }).catch((error: unknown) => Promise.reject(persistenceFailed("a finished step", error)));
    entries.set(id, entryOf(isStep, json));
    return JSON.parse(json);
  }

  /** Does the work unless an earlier attempt has stored what it came to. */
  async once<Value>(key: string, work: () => Promise<Value>): Promise<Value> {
    const known = await this.get<Value>(key);
    return known === undefined ? this.put(key, await work()) : known;
  }

  /** The stored steps whose ids begin so, in the order in which they finished. */
  async steps(prefix = ""): Promise<StepResult[]> {
    const wanted = [...(await this.#load()).values()].filter(({ stepId }) => stepId?.startsWith(prefix));
    return wanted.map(({ json }) => JSON.parse(json));
  }

  /** The characters of all that is stored. */
  async size(): Promise<number> {
    return [...(await this.#load()).values()].reduce((sum, { json }) => sum + json.length, 0);
  }

  #load(): Promise<Map<string, Entry>> {
    const { runId, attempt } = this.#claim;
    const read = async (): Promise<Map<string, Entry>> => {
      const rows =
        attempt === 1 ? [] : await this.#sql.query<{ key: string; isStep: boolean; json: string }>(READ, [runId]);
      return new Map(rows.map(({ key, isStep, json }) => [key, entryOf(isStep, json)]));
    };
    this.#entries ??= read();
    return this.#entries;
  }
}
