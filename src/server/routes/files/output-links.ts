import { createHmac, timingSafeEqual } from "node:crypto";
import { TurnholdError } from "../../../core/errors.js";
import type { Sql } from "../../../db/sql.js";

export const OUTPUTS_ROUTE = "/filesystem/outputs";

const nowSeconds = (): number => Math.floor(Date.now() / 1000);

/** A run, a summary of one or an event, as the wire has it. */
interface Linkable {
  run_id?: string | undefined;
  outputs?: { path: string; url?: string | undefined; expires_at?: number | undefined }[] | undefined;
  events?: object[] | undefined;
}

/** Makes and checks the URLs of outputs. The key is the database's, so every replica honours them. */
export class OutputLinks {
  readonly #sql: Sql;
  readonly #settings: { basePath: string; outputUrlSeconds: number };
  #key: Buffer | undefined;

  constructor(sql: Sql, settings: { basePath: string; outputUrlSeconds: number }) {
    this.#sql = sql;
    this.#settings = settings;
  }

  /** Gives each output of a run or an event its URL, in place. Call it only for one that the caller may see. */
  readonly add = async <Wire extends object>(wire: Wire): Promise<Wire> => {
    const { run_id: runId = "", outputs = [], events = [] }: Linkable = wire;
    const { basePath, outputUrlSeconds } = this.#settings;
    for (const output of outputs) {
      const expires = String(nowSeconds() + outputUrlSeconds);
      const query = { path: output.path, expires, signature: await this.#sign(runId, output.path, expires) };
      output.url = `${basePath}${OUTPUTS_ROUTE}/${runId}?${new URLSearchParams(query)}`;
      output.expires_at = Number(expires);
    }
    for (const event of events) await this.add(event);
    return wire;
  };

  async check(runId: string, query: { path: string; expires: string; signature: string }): Promise<void> {
    const given = Buffer.from(query.signature);
    const right = Buffer.from(await this.#sign(runId, query.path, query.expires));
    const isOurs = given.length === right.length && timingSafeEqual(given, right);
    if (isOurs && Number(query.expires) > nowSeconds()) return;
    const message = `This URL ${isOurs ? "has expired" : "is not signed by this server"}. Get the run again for a new one.`;
    throw new TurnholdError("permission_denied", message);
  }

  async #sign(...fields: [runId: string, path: string, expires: string]): Promise<string> {
    this.#key ??= await readSigningKey(this.#sql);
    return createHmac("sha256", this.#key)
      .update(JSON.stringify(["output", ...fields]))
      .digest("base64url");
  }
}

async function readSigningKey(sql: Sql): Promise<Buffer> {
  const [row] = await sql.query<{ key: Buffer }>("SELECT key FROM signing_key");
  return (row as { key: Buffer }).key;
}
