import pg from "pg";
import { vi } from "vitest";

/** What Postgres was asked during `work`, with the size as JSON of the values sent and of the rows that came back. */
export async function traffic(work) {
  const statements = [];
  const { query } = pg.Client.prototype;
  const spy = vi.spyOn(pg.Client.prototype, "query").mockImplementation(async function (config, ...rest) {
    const result = await query.call(this, config, ...rest);
    const [sent, received] = [config.values, result.rows].map((part) => JSON.stringify(part ?? []).length);
    statements.push({ text: config.text, values: config.values, sent, received });
    return result;
  });
  try {
    const value = await work();
    const sizes = (name) => statements.map((statement) => statement[name]);
    const received = sizes("received").reduce((sum, size) => sum + size, 0);
    return { value, statements, received, largest: Math.max(...sizes("received"), ...sizes("sent")) };
  } finally {
    spy.mockRestore();
  }
}
