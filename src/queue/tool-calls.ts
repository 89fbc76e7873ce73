import { randomUUID } from "node:crypto";
import type { ToolCall } from "../core/run.js";
import type { Sql } from "../db/sql.js";

/** An element of a result's `tools`. With `stored`, it only stands for a row of `tool_calls`. */
export interface KeptCall extends ToolCall {
  stored?: { key: string; outputBytes: number };
}

// Under a new key and with no lock, since only a result that is written under the fence can make the row count.
const STORE = "INSERT INTO tool_calls (run_id, key, body) VALUES ($1, $2, $3)";

/** Resolves with the call's key. */
export async function storeToolCall(sql: Sql, runId: string, call: ToolCall): Promise<string> {
  const key = randomUUID();
  await sql.query(STORE, [runId, key, JSON.stringify(call)]);
  return key;
}

/** A run's calls, each whole. Undefined if the run has been deleted since its result was read. */
export async function wholeCalls(sql: Sql, runId: string, calls: KeptCall[]): Promise<ToolCall[] | undefined> {
  const keys = calls.flatMap(({ stored }) => stored?.key ?? []);
  if (keys.length === 0) return calls;
  const text = "SELECT key, body FROM tool_calls WHERE run_id = $1 AND key = ANY($2::uuid[])";
  const rows = await sql.query<{ key: string; body: ToolCall }>(text, [runId, keys]);
  if (rows.length < keys.length) return undefined;
  const bodies = new Map(rows.map(({ key, body }) => [key, body]));
  return calls.map(({ stored, ...call }) => (stored && bodies.get(stored.key)) ?? call);
}
