import type { Sql } from "../../db/sql.js";
import { readAttachments } from "../../runs/attachments.js";
import { readExchanges, storeExchange } from "../../runs/exchanges.js";
import { decodeExchange, type Exchange, encodeExchange, textIn } from "./exchange.js";
import { isMedia, type Shown } from "./messages.js";

export interface HistoryLimits {
  maxRuns: number;
  maxBytes: number;
  /** For images and PDFs, whose bytes say little of their tokens. */
  maxMediaBytes: number;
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
    const rows = await readExchanges(sql, sessionId, {
      before,
      runs: limits.maxRuns - history.length,
      bytes: left.text,
    });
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
  await storeExchange(tx, runId, encodeExchange(exchange));
}
