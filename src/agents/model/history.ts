import type { Sql } from "../../db/sql.js";
import { readExchanges } from "../../sessions/exchanges.js";
import { isMedia } from "../inputs/attachments.js";
import {
  decodeExchange,
  type Exchange,
  encodeExchange,
  filesIn,
  type PlacedFile,
  steersIn,
  textIn,
} from "./exchange.js";

export interface HistoryLimits {
  maxRuns: number;
  /** Not for images and PDFs, whose bytes say little of their tokens. */
  maxBytes: number;
}

/** An exchange, and those of its attachments that the model is to be shown. Their bytes are read only for a request. */
export interface RunExchange {
  exchange: Exchange;
  runId: string;
  shown: PlacedFile[];
}

/** The user's messages and the final answer alone. Calls go with their results, since no API takes one without the other. */
function condensed({ steps, ...asked }: Exchange): Exchange {
  const steers = steersIn(steps);
  const answers = steps.slice(-1).map((step) => ({
    ...step,
    parts: [{ type: "text" as const, text: textIn(step) }],
    outcomes: [],
    ...(steers.length > 0 && { steers }),
  }));
  return { ...asked, steps: answers };
}

/** The session's latest completed runs that fit the limits, oldest first. */
export async function readHistory(sql: Sql, sessionId: string, limits: HistoryLimits): Promise<RunExchange[]> {
  const history: RunExchange[] = [];
  let left = limits.maxBytes;
  const take = (bytes: number): boolean => {
    if (bytes > left) return false;
    left -= bytes;
    return true;
  };
  for (let before = Number.MAX_SAFE_INTEGER; history.length < limits.maxRuns; ) {
    const rows = await readExchanges(sql, sessionId, {
      before,
      runs: limits.maxRuns - history.length,
      bytes: left,
    });
    for (const { runId, seq, size, body } of rows) {
      let exchange = decodeExchange(body, runId);
      if (!take(size)) {
        exchange = condensed(exchange);
        if (!take(Buffer.byteLength(encodeExchange(exchange)))) return history;
      }
      const shown = filesIn(exchange).filter((file) => isMedia(file) || take(file.sizeBytes));
      history.unshift({ exchange, runId, shown });
      before = seq;
    }
    if (rows.length === 0) break;
  }
  return history;
}
