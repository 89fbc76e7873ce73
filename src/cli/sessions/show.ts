import { forkOrigin } from "../../checkpoint/timeline.js";
import { wireCheckpoint, wireForkOrigin } from "../../protocol/wire/files.js";
import { wireRunSummary } from "../../protocol/wire/run.js";
import { wireSession } from "../../protocol/wire/sessions.js";
import { listRuns } from "../../runs/records.js";
import { listSessions } from "../../runs/sessions.js";
import { type DatabaseFlags, withExistingDatabase } from "../database.js";
import { withSession } from "./open.js";
import { printSession, printSessions } from "./print.js";

export function listCommand(flags: DatabaseFlags & { limit: number; json?: boolean }): Promise<void> {
  return withExistingDatabase(flags, async (db) => {
    const { sessions } = await listSessions(await db.open(), { sortBy: "updatedAt", limit: flags.limit });
    printSessions(
      sessions.map((session) => ({ ...wireSession(session), run_count: session.runs })),
      flags.json,
    );
  });
}

export function showCommand(id: string, flags: DatabaseFlags & { json?: boolean }): Promise<void> {
  return withSession(id, flags, async ({ db, record, session }) => {
    const [runs, checkpoints, origin] = await Promise.all([
      listRuns(db, { sessionId: id }),
      session.checkpoints(),
      forkOrigin(db, id),
    ]);
    const history = { runs: runs.map((run) => wireRunSummary(run)), checkpoints: checkpoints.map(wireCheckpoint) };
    printSession({ ...wireSession(record), forked_from: origin && wireForkOrigin(origin), ...history }, flags.json);
  });
}
