import { randomUUID } from "node:crypto";
import { TurnholdError } from "../../core/errors.js";
import type { Database } from "../../db/database.js";
import type { Sql } from "../../db/sql.js";
import { copyLineage, lockParent } from "../../sessions/fork.js";
import { createSession, type Session } from "../../sessions/records.js";
import { resolveRecoveryPoint } from "../../sessions/timeline.js";
import type { Parsed } from "./options.js";

/** Resolves with the new session's id. `find` gives the parent, if the caller may see it. */
export function forkSession(
  db: Database,
  parentId: string,
  find: (sql: Sql) => Promise<Session>,
  { at, sessionId: forkId = randomUUID(), name }: Parsed<"fork">,
): Promise<string> {
  return db.transaction(async (tx) => {
    await lockParent(tx, parentId);
    const parent = await find(tx);
    const checkpointId = await resolveRecoveryPoint(tx, parentId, at);
    if (!(await createSession(tx, { ...parent, sessionId: forkId, name: name ?? parent.name }))) {
      throw new TurnholdError("session_exists", `The session id "${forkId}" is taken. Choose another for the fork.`);
    }
    await copyLineage(tx, { parentId, forkId, checkpointId });
    return forkId;
  });
}
