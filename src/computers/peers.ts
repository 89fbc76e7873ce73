import { setMaxListeners } from "node:events";
import type { Duplex } from "node:stream";
import { abortable } from "../core/abort.js";
import { TurnholdError, warn } from "../core/errors.js";
import type { Database } from "../db/database.js";
import type { AttachHere, ForwardedCall } from "./peers/call.js";
import type { PeerLink } from "./peers/link.js";
import type { PeerPort } from "./peers/port.js";
import { portWanted } from "./peers/records.js";

export type { AttachHere, ForwardedCall };

/** Carries connections to the replica that owns a computer. It loads and opens nothing until one is needed. */
export class Peers {
  readonly #db: Database;
  readonly #unsubscribe: () => void;
  readonly #closing = new AbortController();
  /** By owner: the connection to it, which may still be being made. */
  readonly #links = new Map<string, Promise<PeerLink | undefined>>();
  #port: Promise<PeerPort> | undefined;

  constructor(db: Database, attachHere: AttachHere) {
    this.#db = db;
    setMaxListeners(0, this.#closing.signal);
    // A missed notice costs only time, since the asker repeats it.
    this.#unsubscribe = db.subscribe((notice) => {
      if (notice !== portWanted(db.replicaId)) return;
      this.#port ??= import("./peers/port.js").then(({ PeerPort }) => new PeerPort(db, attachHere));
      this.#port.then((port) => port.announce()).catch((error: unknown) => warn("Could not open the peer port", error));
    });
  }

  /**
   * What `attachHere` gives or throws on the replica `owner`. Undefined too if that replica has gone. The signal ends
   * only the wait, which is also all that keeps the process alive.
   */
  async attach(owner: string, forwarded: ForwardedCall, signal: AbortSignal): Promise<Duplex | undefined> {
    for (let isLastTry = false; ; isLastTry = true) {
      signal.throwIfAborted();
      this.#closing.signal.throwIfAborted();
      const link = await abortable(this.#linkTo(owner), signal);
      try {
        return await link?.attach(forwarded, signal);
      } catch (error) {
        // Dialling again finds out whether the owner has gone, or only the connection.
        if (link?.isOpen || isLastTry) throw error;
      }
    }
  }

  async close(): Promise<void> {
    this.#unsubscribe();
    this.#closing.abort(new TurnholdError("closed", "This replica is stopping. Try again."));
    const parts = [this.#port, ...this.#links.values()];
    await Promise.allSettled(parts.map(async (part) => (await part)?.close()));
  }

  #linkTo(owner: string): Promise<PeerLink | undefined> {
    const known = this.#links.get(owner);
    if (known) return known;
    const dialling = import("./peers/dial.js").then(({ dial }) => dial(this.#db, owner, this.#closing.signal));
    const forget = (): void => void this.#links.delete(owner);
    this.#links.set(owner, dialling);
    dialling.then((link) => (link ? link.closed.then(forget) : forget()), forget);
    return dialling;
  }
}
