import { FINAL_EVENTS, groupBy, type History } from "../history.js";

/** A session's runs execute one at a time, in submission order. A worker that lost its lease commits nothing. */
export function* inOrder(history: History): Generator<string> {
  const runs = history.of("run").filter(({ copied }) => !copied);
  const byId = new Map(runs.map((run) => [run.runId, run]));
  const changes = groupBy(history.of("change"), ({ sessionId }) => sessionId);
  // A client submits a session's next turn only once the last has been accepted.
  const submitted = new Map(history.of("submitted").map(({ turn }, position) => [turn, position]));

  for (const [sessionId, inSequence] of groupBy(runs, (run) => run.sessionId)) {
    for (const [at, { turn }] of inSequence.entries()) {
      const ahead = inSequence[at - 1]?.turn;
      if (ahead && Number(submitted.get(ahead)) > Number(submitted.get(turn)))
        yield `${turn} was queued behind ${ahead}`;
    }

    const open = new Set(inSequence);
    const holders = new Map<string, string>();
    for (const { runId, what, replica } of changes.get(sessionId) ?? []) {
      const run = byId.get(runId);
      if (!run) continue;
      const [head] = open;
      if (what === "claim") {
        if (head !== run) yield `${run.turn} was started out of turn: ${head?.turn ?? "no run"} was next`;
        holders.set(runId, replica);
      }
      if ((what === "checkpoint" || what === "COMPLETED") && holders.get(runId) !== replica) {
        yield `${replica} committed ${run.turn} (${what}) without its lease`;
      }
      // A live pause keeps its lease, and shows that by going on without a claim.
      if (what === "PENDING" || what in FINAL_EVENTS) holders.delete(runId);
      if (what in FINAL_EVENTS) open.delete(run);
    }
  }
}
