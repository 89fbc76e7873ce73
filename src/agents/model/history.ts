import type { Sql } from "../../db/sql.js";
import { readAttachment } from "../../queue/attachments.js";
import { readExchanges } from "../../sessions/exchanges.js";
import { isMedia } from "../inputs/attachments.js";
import { decodeExchange, type Exchange, encodeExchange, textIn } from "./exchange.js";
import type { ShownExchange } from "./messages.js";

export interface HistoryLimits {
  maxRuns: number;
  maxBytes: number;
  /** For images and PDFs, whose bytes say little of their tokens. */
  maxMediaBytes: number;
}

/** An exchange, and which of its attachments the model is to be shown. Their bytes are read only for a request. */
export interface RunExchange {
  exchange: Exchange;
  runId: string;
  shown: boolean[];
}

export const shownIn = ({ exchange, shown }: RunExchange): Exchange["attachments"] =>
  exchange.attachments.filter((_, at) => shown[at]);

export async function withContents(sql: Sql, conversation: RunExchange[]): Promise<ShownExchange[]> {
  const all: ShownExchange[] = [];
  for (const { exchange, runId, shown } of conversation) {
    const contents: ShownExchange["contents"] = [];
    for (const [position, { sizeBytes }] of exchange.attachments.entries())
      contents.push(shown[position] ? await readAttachment(sql, { runId, position }, sizeBytes) : undefined);
    all.push({ ...exchange, contents });
  }
  return all;
}

/** The message and the final answer alone. Calls go with their results, since no API takes one without the other. */
function condensed({ steps, ...asked }: Exchange): Exchange {
  const answers = steps
    .slice(-1)
    .map((step) => ({ ...step, parts: [{ type: "text" as const, text: textIn(step) }], outcomes: [] }));
  return { ...asked, steps: answers };
}

/** The session's latest completed runs that fit the limits, oldest first. */
export async function readHistory(sql: Sql, sessionId: string, limits: HistoryLimits): Promise<RunExchange[]> {
  const history: RunExchange[] = [];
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
      const shown = exchange.attachments.map((file) => take(isMedia(file) ? "media" : "text", file.sizeBytes));
      history.unshift({ exchange, runId, shown });
      before = seq;
    }
    if (rows.length === 0) break;
  }
  return history;
}
