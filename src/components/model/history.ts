import type { Sql } from "../../db/sql.js";
import { readAttachments } from "../../runs/attachments.js";
import { decodeExchange, type Exchange, encodeExchange, textIn } from "./exchange.js";
import { isMedia, type Shown } from "./messages.js";

export interface HistoryLimits {
  maxRuns: number;
  maxBytes: number;
  /** For images and PDFs, whose bytes say little of their tokens. */
  maxMediaBytes: number;
}

// The sizes choose the rows, so that no body is read but those that fit and the first that does not.
const PAGE = `
SELECT run_id AS "runId", seq, size, body FROM (
  SELECT r.id, r.seq, sum(h.size) OVER (ORDER BY r.seq DESC) - h.size AS newer
  FROM runs r JOIN history h ON h.run_id = r.id
  WHERE r.session_id = $1 AND r.seq < $2 AND NOT r.rewound ORDER BY r.seq DESC LIMIT $3
) latest JOIN history ON run_id = latest.id WHERE newer <= $4 ORDER BY seq DESC`;

interface Row {
  runId: string;
  seq: number;
  size: number;
  body: unknown;
}

/** The message and the final answer alone. Calls go with their results, since no API takes one without the other. */
function condensed({ steps, ...asked }: Exchange): Exchange {
  const answers = steps
    .slice(-1)
    .map((step) => ({ ...step, parts: [{ type: "text" as const, text: textIn(step) }], outcomes: [] }));
  return { ...asked, steps: answers };
}

/** The session's latest completed runs that fit the limits, oldest first. */
export async function readHistory(sql: Sql, sessionId: string, limits: HistoryLimits): Promise<Shown[]> {
  const history: Shown[] = [];
  const left = { text: limits.maxBytes, media: limits.maxMediaBytes };
  const take = (kind: keyof typeof left, bytes: number): boolean => {
    if (bytes > left[kind]) return false;
    left[kind] -= bytes;
    return true;
  };
  for (let before = Number.MAX_SAFE_INTEGER; history.length < limits.maxRuns; ) {
    const rows = await sql.query<Row>(PAGE, [sessionId, before, limits.maxRuns - history.length, left.text]);
    for (const { runId, seq, size, body } of rows) {
      let exchange = decodeExchange(body, runId);
      if (!take("text", size)) {
        exchange = condensed(exchange);
        if (!take("text", Buffer.byteLength(encodeExchange(exchange)))) return history;
      }
      const fits = exchange.attachments.map((file) => take(isMedia(file) ? "media" : "text", file.sizeBytes));
      const files = fits.includes(true) ? await readAttachments(sql, runId, exchange.attachments) : [];
      history.unshift({ ...exchange, contents: fits.map((fit, at) => (fit ? files[at]?.content : undefined)) });
      before = seq;
    }
    if (rows.length === 0) break;
  }
  return history;
}

/** Belongs in the transaction that completes the run. */
export async function appendHistory(tx: Sql, runId: string, exchange: Exchange): Promise<void> {
  await tx.query("INSERT INTO history (run_id, body) VALUES ($1, $2)", [runId, encodeExchange(exchange)]);
}
