import { Checkpoints } from "../checkpoint/checkpoints.js";
import { TurnholdError } from "../protocol/errors.js";
import { findSession, listSessions } from "../runs/sessions.js";
import { type DatabaseFlags, withDatabase } from "./database.js";
import { complain, count, note, print, printTable } from "./terminal.js";

/** The commands that look at what is stored. */

export function sessionsCommand(flags: DatabaseFlags & { limit: number }): Promise<void> {
  return withDatabase(flags, async (db) => {
    const { sessions } = await listSessions(await db.open(), { sortBy: "updatedAt", limit: flags.limit });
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

/** Reads every kept checkpoint whole. Resolves with the exit code. */
export function checkCommand(flags: DatabaseFlags & { session?: string }): Promise<number> {
  return withDatabase(flags, async (owner) => {
    const db = await owner.open();
    if (flags.session !== undefined && !(await findSession(db, flags.session))) {
      throw new TurnholdError(
        "session_not_found",
        `There is no session "${flags.session}". List them: turnhold sessions`,
      );
    }
    const { sessions, checkpoints, packs, bytes, problems } = await new Checkpoints(db, {}).check({
      sessionId: flags.session,
    });
    for (const { sessionId, checkpointId, isRecoveryPoint, message } of problems) {
      complain(
        `Session ${sessionId}, ${isRecoveryPoint ? "recovery point" : "checkpoint"} ${checkpointId}: ${message}`,
      );
    }
    const read = `${count(checkpoints, "checkpoint")} of ${count(sessions, "session")} (${count(packs, "pack")}, ${count(bytes, "byte")})`;
    print(`Read ${read}: ${problems.length === 0 ? "no problems" : count(problems.length, "problem")}.`);
    return problems.length === 0 ? 0 : 1;
  });
}

export function migrateCommand(flags: DatabaseFlags): Promise<void> {
  return withDatabase(flags, async (db) => print(`The schema is at version ${(await db.migrate()).version}.`));
}
