import { FINAL_EVENTS, groupBy, type History, isFinalEvent } from "../history.js";

/** An accepted run reaches exactly one final state. One idempotency key gives one run. */
export function* once(history: History): Generator<string> {
  const runs = history.of("run").filter(({ copied }) => !copied);
  const byTurn = groupBy(runs, ({ turn }) => turn);
  const changes = groupBy(history.of("change"), ({ runId }) => runId);
  const cancelled = new Set(history.of("cancelled").map(({ turn }) => turn));
  const interrupted = new Set(history.of("interrupted").map(({ turn }) => turn));
  const followed = new Map(history.of("followed").map(({ runId, events }) => [runId, events]));

  for (const [turn, stored] of byTurn) if (stored.length > 1) yield `The key of ${turn} gave ${stored.length} runs`;
  for (const { turn, runId } of history.of("accepted")) {
    if (!byTurn.get(turn)?.some((run) => run.runId === runId)) yield `${turn} was accepted as ${runId}, which is lost`;
  }
  for (const { turn, runId, status, stopReason, events } of runs) {
    const ending = FINAL_EVENTS[status];
    if (!ending) {
      yield `${turn} never ended: it is ${status}`;
      continue;
    }
    const steps = (changes.get(runId) ?? []).map(({ what }) => what).filter((what) => what !== "checkpoint");
    const fromFirstEnd = steps.slice(steps.findIndex((what) => what in FINAL_EVENTS));
    if (fromFirstEnd.join() !== status) yield `${turn} did not end just once: ${steps.join(", ")}`;
    const endings = events.filter(isFinalEvent).map(({ name }) => name);
    if (endings.join() !== ending) yield `${turn} is ${status}, but its final events are [${endings}]`;
    const told = followed.get(runId)?.at(-1)?.name;
    if (told && told !== ending) yield `${turn} is ${status}, but its client was told ${told}`;
    // When an interrupt may end in a cancel is for `kept` to say.
    if (interrupted.has(turn)) continue;
    if (status === "CANCELLED" && !cancelled.has(turn)) yield `${turn} was cancelled, which nobody asked for`;
    if (stopReason && !turn.endsWith("-keep")) yield `${turn} was interrupted, which nobody asked for`;
  }
}
