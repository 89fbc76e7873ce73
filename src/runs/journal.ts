import type { Sql } from "../db/sql.js";
import { persistenceFailed } from "../protocol/errors.js";
import type { StepResult } from "../protocol/step.js";
import type { Claim } from "./claim.js";
import { derivedId } from "./derived-id.js";

/** A transaction under the attempt's fence. It may be repeated. */
type Write = (work: (tx: Sql) => Promise<unknown>) => Promise<unknown>;

interface Entry {
  isStep: boolean;
  json: string;
}

const READ = `SELECT key, is_step AS "isStep", value::text AS json FROM journal WHERE run_id = $1 ORDER BY position`;

const PUT = `
INSERT INTO journal (run_id, key, is_step, value) VALUES ($1, $2, $3, $4)
ON CONFLICT (run_id, key) DO UPDATE SET value = excluded.value`;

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
    entries.set(id, { isStep, json });
    return JSON.parse(json);
  }

  /** Does the work unless an earlier attempt has stored what it came to. */
  async once<Value>(key: string, work: () => Promise<Value>): Promise<Value> {
    const known = await this.get<Value>(key);
    return known === undefined ? this.put(key, await work()) : known;
  }

  async steps(): Promise<StepResult[]> {
    return [...(await this.#load()).values()].filter(({ isStep }) => isStep).map(({ json }) => JSON.parse(json));
  }

  #load(): Promise<Map<string, Entry>> {
    const { runId, attempt } = this.#claim;
    const read = async (): Promise<Map<string, Entry>> => {
      const rows = attempt === 1 ? [] : await this.#sql.query<Entry & { key: string }>(READ, [runId]);
      return new Map(rows.map(({ key, ...entry }) => [key, entry]));
    };
    this.#entries ??= read();
    return this.#entries;
  }
}
