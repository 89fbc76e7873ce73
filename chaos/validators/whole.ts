import { groupBy, type History, type StoredRun } from "../history.js";
import { reported } from "../prompts.js";

/** Undefined if the two agree. */
function difference(found: readonly string[] | undefined, expected: readonly string[]): string | undefined {
  if (!found) return "nothing of the kind";
  const at = [...expected, undefined].findIndex((turn, position) => found[position] !== turn);
  if (at < 0) return undefined;
  const from = (turns: readonly string[]): string => `[${turns.slice(at, at + 4).join(" ")}]`;
  return `${from(found)} in place of ${from(expected)} after ${at} turns`;
}

/**
 * Files, conversation and result commit in one transaction, and every committed checkpoint restores. So whatever a
 * turn finds in the log and in its conversation is exactly the turns whose rows say that they completed before it.
 */
export function* whole(history: History): Generator<string> {
  const sessions = groupBy(history.of("run"), ({ sessionId }) => sessionId);
  const changes = groupBy(history.of("change"), ({ runId }) => runId);
  const prompted = groupBy(history.of("prompted"), ({ turns }) => turns.at(-1) ?? "");
  const files = new Map(history.of("file").map(({ runId, content }) => [runId, content]));
  const approved = new Set(history.of("answered").flatMap(({ turn, approved }) => (approved ? turn : [])));
  const refused = new Set(
    history.of("submitted").flatMap(({ turn, habits }) => (habits.includes("ask") && !approved.has(turn) ? turn : [])),
  );
  const turnsOf = (runs: StoredRun[] = []): string[] =>
    runs.flatMap((run) => (run.status === "COMPLETED" ? run.turn : []));

  for (const runs of sessions.values()) {
    const conversation: string[] = [];
    const log: string[] = [];
    for (const { runId, turn, status, content, copied } of runs) {
      for (const { turns } of copied ? [] : (prompted.get(turn) ?? [])) {
        const wrong = difference(turns, [...conversation, turn]);
        if (wrong) yield `For ${turn}, the model was sent a conversation with ${wrong}`;
      }
      const own = changes.get(runId) ?? [];
      const transactionsOf = (what: string): string =>
        own.flatMap((it) => (it.what === what ? it.transaction : [])).join();
      if (!copied && transactionsOf("checkpoint") !== transactionsOf("COMPLETED")) {
        yield `${turn} is ${status}, and its checkpoint and its result were not one transaction`;
      }
      if (status !== "COMPLETED") continue;

      conversation.push(turn);
      if (!refused.has(turn)) log.push(turn);
      const findings = {
        "a conversation": difference(reported(content, "conversation"), conversation),
        files: refused.has(turn) ? undefined : difference(reported(content, "files"), log),
        "a checkpoint": files.has(runId) ? difference(files.get(runId)?.split("\n").filter(Boolean), log) : undefined,
      };
      for (const [what, wrong] of Object.entries(findings)) if (wrong) yield `${turn} has ${what} with ${wrong}`;
    }
  }

  for (const { sessionId, parentId, turn } of history.of("forked")) {
    const lineage = turnsOf(sessions.get(parentId));
    const copies = turnsOf(sessions.get(sessionId)?.filter(({ copied }) => copied));
    const wrong = difference(copies, lineage.slice(0, lineage.indexOf(turn) + 1));
    if (wrong) yield `The fork ${sessionId} has runs with ${wrong}`;
  }
  for (const { sessionId, turn } of history.of("closed")) {
    const run = sessions.get(sessionId)?.find((it) => it.turn === turn);
    if (run?.status !== "COMPLETED" || run.resumed) yield `${sessionId} was not restored at the end: ${run?.content}`;
  }
  for (const { problems } of history.of("checked")) for (const problem of problems) yield `Unreadable: ${problem}`;
}
