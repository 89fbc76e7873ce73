import { Tally } from "../../core/tally.js";
import type { Caller } from "../access/caller.js";
import { HttpError, RETRY_SOON } from "../http/responses.js";
import type { Peer } from "./peer.js";

const MAX_PER_USER = 100;
const TRY_AGAIN_LATER = 1013;

/** Shares out a replica's sockets, so that neither strangers nor one user can take them all. */
export class SocketLimits {
  readonly #maxSockets: number;
  /** Those that have not signed in, the oldest first. */
  readonly #unauthenticated = new Set<Peer>();
  readonly #ofUser = new Tally();

  constructor(maxSockets: number) {
    this.#maxSockets = maxSockets;
  }

  checkTotal(taken: number): void {
    if (taken < this.#maxSockets) return;
    const detail = `This replica has ${this.#maxSockets} sockets open (maxSockets). Try again, or try another.`;
    throw new HttpError(503, { detail, error_type: "limit_reached" }, RETRY_SOON);
  }

  checkUser({ confinedTo }: Caller): void {
    if (confinedTo === undefined || this.#ofUser.of(confinedTo) < MAX_PER_USER) return;
    const detail = `This user has ${MAX_PER_USER} sockets open on this replica. Close one: a socket can follow many runs.`;
    throw new HttpError(429, { detail, error_type: "limit_reached" }, RETRY_SOON);
  }

  /** The oldest makes way. If the newest were refused, a few idle sockets would keep every browser out. */
  addUnauthenticated(peer: Peer): void {
    this.#unauthenticated.add(peer);
    void peer.closed.then(() => this.#unauthenticated.delete(peer));
    for (const oldest of this.#unauthenticated) {
      if (this.#unauthenticated.size <= Math.ceil(this.#maxSockets / 10)) break;
      this.#unauthenticated.delete(oldest);
      void oldest.close(TRY_AGAIN_LATER, "Too many sockets have not authenticated. Connect again.", 0);
    }
  }

  /** For a socket's first credentials. Throws if their user has too many open. */
  addSignedIn(peer: Peer, caller: Caller): void {
    this.checkUser(caller);
    this.#unauthenticated.delete(peer);
    const { confinedTo } = caller;
    if (confinedTo === undefined) return;
    this.#ofUser.add(confinedTo, 1);
    void peer.closed.then(() => this.#ofUser.add(confinedTo, -1));
  }
}
