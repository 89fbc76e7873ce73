import type { Failure } from "../core/errors.js";
import type { EventBody } from "../core/run.js";

const LOST = "The process that ran this turn was stopped, died or lost the database.";

/** How a failure's message ends when the remedy is to repeat the turn. It may have been written in a guest. */
const ADVICE_TO_REPEAT = / (Run|Submit|Try)( it| the turn)? again( later)?\.$/;

/** The event for a failure that another attempt follows. Whoever took its advice would have the turn run twice. */
export function retriedEvent(attempt: number, { code, message }: Failure): EventBody {
  const cause = code === "lease_lost" ? LOST : message.replace(ADVICE_TO_REPEAT, "");
  return { type: "RunRetried", attempt, error: { code, message: cause } };
}
