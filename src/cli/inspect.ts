import { Checkpoints } from "../checkpoint/checkpoints.js";
import { checkCheckpoints } from "../sessions/check.js";
import { type DatabaseFlags, requireSession, withDatabase, withExistingDatabase } from "./database.js";
import { complain, count, print } from "./terminal.js";

/** The commands that look at what is stored. */

/** Reads every kept checkpoint whole. Resolves with the exit code. */
export function checkCommand(flags: DatabaseFlags & { session?: string }): Promise<number> {
  return withExistingDatabase(flags, async (owner) => {
    const db = await owner.open();
    if (flags.session !== undefined) await requireSession(db, flags.session);
    const { sessions, checkpoints, packs, bytes, problems } = await checkCheckpoints(new Checkpoints(db, {}), {
      sessionId: flags.session,
    });
    for (const problem of problems) {
      const what =
        "runId" in problem
          ? `outputs of run ${problem.runId}`
          : `${problem.isRecoveryPoint ? "recovery point" : "checkpoint"} ${problem.checkpointId}`;
      complain(`Session ${problem.sessionId}, ${what}: ${problem.message}`);
    }
    const read = `${count(checkpoints, "checkpoint")} of ${count(sessions, "session")} (${count(packs, "pack")}, ${count(bytes, "byte")})`;
    print(`Read ${read}: ${problems.length === 0 ? "no problems" : count(problems.length, "problem")}.`);
    return problems.length === 0 ? 0 : 1;
  });
}

export function migrateCommand(flags: DatabaseFlags): Promise<void> {
  return withDatabase(flags, async (db) => print(`The schema is at version ${(await db.migrate()).version}.`));
}
