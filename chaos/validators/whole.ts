import { groupBy, type History, type StoredRun } from "../history.js";
import { lineOf, reported } from "../prompts.js";
import { difference, lineage } from "./lineage.js";

/**
 * Files, conversation and result commit in one transaction, and every committed checkpoint restores. So whatever a
 * turn finds in the log and in its conversation is exactly the turns whose rows say that they completed before it.
 */
export function* whole(history: History): Generator<string> {
  const sessions = groupBy(history.of("run"), ({ sessionId }) => sessionId);
  const changes = groupBy(history.of("change"), ({ runId }) => runId);
  const prompted = groupBy(history.of("prompted"), ({ runId }) => runId);
  const turnsOf = (runs: StoredRun[] = []): string[] =>
    runs.flatMap((run) => (run.status === "COMPLETED" ? run.turn : []));

  for (const { run, adds, file, ...before } of lineage(history)) {
    const { runId, turn, task, status, stopReason, content, copied } = run;
    const conversation = [...before.conversation, task.id];
    for (const wrong of new Set(prompted.get(runId)?.map(({ taskIds }) => difference(taskIds, conversation))))
      if (wrong) yield `For ${turn}, the model was sent a conversation with ${wrong}`;
    const own = changes.get(runId) ?? [];
    const transactionsOf = (what: string): string =>
      own.flatMap((it) => (it.what === what ? it.transaction : [])).join();
    if (!copied && transactionsOf("checkpoint") !== transactionsOf("COMPLETED")) {
      yield `${turn} is ${status}, and its checkpoint and its result were not one transaction`;
    }
    if (status !== "COMPLETED") continue;

    const log = [...before.log, ...adds];
    // It is the last step that prints the log.
    const tellsOfFiles = !stopReason && adds.includes(lineOf(task, task.steps));
    const findings = {
      "a conversation": !stopReason && difference(reported(content, "conversation"), conversation),
      files: tellsOfFiles && difference(reported(content, "files"), log),
      "a checkpoint": file && difference(file, log),
    };
    for (const [what, wrong] of Object.entries(findings)) if (wrong) yield `${turn} has ${what} with ${wrong}`;
  }

  for (const { sessionId, parentId, turn } of history.of("forked")) {
    const inherited = turnsOf(sessions.get(parentId));
    const copies = turnsOf(sessions.get(sessionId)?.filter(({ copied }) => copied));
    const wrong = difference(copies, inherited.slice(0, inherited.indexOf(turn) + 1));
    if (wrong) yield `The fork ${sessionId} has runs with ${wrong}`;
  }
  for (const { sessionId, turn } of history.of("closed")) {
    const run = sessions.get(sessionId)?.find((it) => it.turn === turn);
    if (run?.status !== "COMPLETED" || run.resumed) yield `${sessionId} was not restored at the end: ${run?.content}`;
  }
  for (const { problems } of history.of("checked")) for (const problem of problems) yield `Unreadable: ${problem}`;
}
