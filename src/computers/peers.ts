import type { Duplex } from "node:stream";
import { TurnholdError } from "../core/errors.js";
import type { Database } from "../db/database.js";
import type { AttachCall } from "../guest/protocol/services.js";

export interface ForwardedCall {
  sessionId: string;
  call: AttachCall;
  /** Whether a frozen computer is thawed for it. */
  thaws: boolean;
}

/** Undefined if this process has no computer of the session that could take the call now. */
export type AttachHere = (forwarded: ForwardedCall, signal: AbortSignal) => Promise<Duplex | undefined>;

/** Carries connections to the replica that owns a computer. */
export class Peers {
  constructor(_db: Database, _attachHere: AttachHere) {}

  /** What `attachHere` gives or throws on the replica `owner`. Undefined too if that replica has gone. */
  async attach(_owner: string, _forwarded: ForwardedCall, _signal: AbortSignal): Promise<Duplex | undefined> {
    throw new TurnholdError("internal_error", "Forwarding is not built.");
  }

  async close(): Promise<void> {}
}
