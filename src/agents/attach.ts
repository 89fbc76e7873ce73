import type { Duplex } from "node:stream";
import { type AccessOptions, noSuchSession } from "../computers/access.js";
import { locateComputer } from "../computers/awake-records.js";
import { TurnholdError } from "../core/errors.js";
import type { AttachCall } from "../guest/protocol/services.js";
import { findSession } from "../sessions/records.js";
import { restoreComputer } from "../turn/between-runs.js";
import type { PostgresDb } from "./postgres-db.js";
import type { Runner } from "./runner.js";

export type { AttachCall };
export type AttachOptions = AccessOptions;

/**
 * @internal A stream to the session's computer, on whichever replica that is. Undefined if `wake` did not allow for
 * having one. When the computer goes, the stream is destroyed with a `TurnholdError` that says why, for its user to read.
 * `runner` is asked only for a restore.
 */
export async function attachToComputer(
  db: PostgresDb,
  { sessionId, userId, runner }: { sessionId: string; userId: string | undefined; runner(): Runner | Promise<Runner> },
  call: AttachCall,
  options: AttachOptions,
): Promise<Duplex | undefined> {
  const { maintenance, queue } = await db.runtime();
  return maintenance.access.attach({ sessionId, userId }, call, options, async () => {
    const session = await findSession(queue.db, sessionId);
    if (!session) throw noSuchSession(sessionId);
    const agent = await (await runner()).options.inSandbox?.();
    if (agent) return restoreComputer(agent, session);
    throw new TurnholdError(
      "invalid_request",
      `Session "${sessionId}" has no computer, since its agent has no sandbox.`,
    );
  });
}

/** @internal Commits what services and terminals have written since the session's last checkpoint. */
export async function saveEdits(db: PostgresDb, sessionId: string): Promise<void> {
  const { isAwake, owner } = (await locateComputer(await db.open(), sessionId)) ?? {};
  if (isAwake && owner) await (await db.runtime()).maintenance.access.saveEdits(sessionId, owner);
}
