import type { History } from "../history.js";

/** What the faults may cost a run. */
const EXPECTED = [
  "lease_lost",
  "computer_lost",
  "database_unavailable",
  "checkpoint_store_failed",
  "persistence_failed",
];

/** Not a promise, but a product that failed every run would keep all six. Nothing may go wrong but by a fault. */
export function* explained(history: History): Generator<string> {
  for (const { what } of history.of("surprise")) yield what;
  if (history.of("left").length === 0) yield "The audit was not finished";
  for (const { turn, code, content } of history.of("run")) {
    if (code && (!EXPECTED.includes(code) || history.plan.faults === 0))
      yield `${turn} failed with ${code}: ${content}`;
  }
}
