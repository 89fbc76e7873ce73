import { forkOrigin } from "../../checkpoint/timeline.js";
import { wireCheckpoint, wireForkOrigin } from "../../protocol/wire/files.js";
import { wireRunSummary } from "../../protocol/wire/run.js";
import { wireSession } from "../../protocol/wire/sessions.js";
import { listRuns } from "../../runs/records.js";
import { listSessions } from "../../runs/sessions.js";
import { type DatabaseFlags, withDatabase } from "../database.js";
import { brief, count, note, print, printTable } from "../terminal.js";
import { oneLine, withSession } from "./open.js";

export function listCommand(flags: DatabaseFlags & { limit: number; json?: boolean }): Promise<void> {
  return withDatabase(flags, async (db) => {
    const { sessions } = await listSessions(await db.open(), { sortBy: "updatedAt", limit: flags.limit });
    if (flags.json) return printJson(sessions.map(wireSession));
    if (sessions.length === 0) return note('There are no sessions yet. Begin one: turnhold run "Hello" --session s1');
    printTable([
      ["SESSION", "AGENT", "USER", "RUNS", "CHECKPOINT", "LAST USED"],
      ...sessions.map(({ sessionId, componentId, userId, runs, checkpointId, updatedAt }) => [
        sessionId,
        componentId ?? "-",
        userId ?? "-",
        String(runs),
        checkpointId ?? "-",
        updatedAt.toISOString().replace(/\.\d+/, ""),
      ]),
    ]);
  });
}

/** JSON.stringify leaves DEL and the C1 controls bare, and printing would drop them. */
function printJson(value: unknown): void {
  print(JSON.stringify(value).replace(/\p{Cc}/gu, (control) => `\\u00${control.charCodeAt(0).toString(16)}`));
}

export function showCommand(id: string, flags: DatabaseFlags & { json?: boolean }): Promise<void> {
  return withSession(id, flags, async ({ db, record, session }) => {
    const [runs, checkpoints, origin] = await Promise.all([
      listRuns(db, { sessionId: id }),
      session.checkpoints(),
      forkOrigin(db, id),
    ]);
    if (flags.json) {
      const history = { runs: runs.map((run) => wireRunSummary(run)), checkpoints: checkpoints.map(wireCheckpoint) };
      return printJson({ ...wireSession(record), forked_from: origin && wireForkOrigin(origin), ...history });
    }
    const facts = [
      record.componentId && `${record.componentType} ${record.componentId}`,
      record.userId && `user ${record.userId}`,
      origin && `forked from ${origin.sessionId}`,
      count(checkpoints.length, "kept checkpoint"),
    ];
    print(`Session ${id}: ${facts.filter(Boolean).join(", ")}`);
    if (runs.length === 0) return;
    const byRun = new Map(checkpoints.map((checkpoint) => [checkpoint.runId, checkpoint]));
    print("");
    printTable([
      ["#", "RUN", "STATUS", "CHECKPOINT", "CHANGED", "MESSAGE"],
      ...runs.map(({ sessionSeq, runId, status, rewound, changedFileCount, input }) => [
        String(sessionSeq),
        runId,
        rewound ? "REWOUND" : status,
        byRun.get(runId)?.current ? "current" : byRun.has(runId) ? "kept" : "-",
        String(changedFileCount ?? "-"),
        brief(input, 60),
      ]),
    ]);
    const outputs = runs.flatMap(({ sessionSeq, outputs = [] }) =>
      outputs.map(({ path, mediaType, sizeBytes }) => [
        String(sessionSeq),
        oneLine(path),
        mediaType,
        String(sizeBytes),
      ]),
    );
    if (outputs.length === 0) return;
    print("");
    printTable([["#", "OUTPUT", "TYPE", "BYTES"], ...outputs]);
  });
}
