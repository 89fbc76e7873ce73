import type { Duplex } from "node:stream";
import { TurnholdError } from "../core/errors.js";
import type { AttachCall } from "../guest/protocol/services.js";
import type { PostgresDb } from "./postgres-db.js";
import type { Runner } from "./runner.js";

export type { AttachCall };

export interface AttachOptions {
  /** The most that is done to have a computer: nothing, thawing a frozen one, or also restoring a lost one. */
  wake: "never" | "thaw" | "restore";
  /** Ends the wait, and not the stream. A restore that has begun goes on. */
  signal: AbortSignal;
}

/**
 * @internal A stream to the session's computer, on whichever replica that is. Undefined if `wake` did not allow for
 * having one. When the computer goes, the stream is destroyed with a `TurnholdError` that says why, for its user to read.
 * `runner` is asked only for a restore.
 */
export async function attachToComputer(
  _db: PostgresDb,
  _session: { sessionId: string; runner(): Runner | Promise<Runner> },
  _call: AttachCall,
  _options: AttachOptions,
): Promise<Duplex | undefined> {
  throw new TurnholdError("internal_error", "Attaching is not built.");
}
