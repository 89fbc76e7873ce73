import type { Duplex } from "node:stream";
import type { Dialer } from "../dialer.js";
import { originOf, ServerLink, type Site } from "./server-link.js";

/** Requests that a client may send ahead of their answers. apt sends ten. */
const MAX_PIPELINED = 32;

/**
 * A program's connection to the proxy. It has at most one to a server, which ends with it, so that the limit on
 * connections and the record of what a turn may have done hold as they do for a tunnel.
 */
export class ClientConnection {
  readonly #client: Duplex;
  readonly #dialer: Dialer;
  #link: ServerLink | undefined;
  #stop: AbortController | undefined;
  #last: Promise<void> = Promise.resolve();
  #waiting = 0;

  constructor(client: Duplex, dialer: Dialer) {
    this.#client = client;
    this.#dialer = dialer;
    client.once("close", () => this.dropLink());
  }

  /** Answers its requests one at a time. `answer` must not reject. */
  enqueue(answer: () => Promise<void>): void {
    if (++this.#waiting > MAX_PIPELINED) return void this.#client.destroy();
    this.#last = this.#last.then(async () => {
      if (!this.#client.destroyed) await answer();
      this.#waiting--;
    });
  }

  /** The link that the last request left open, if `mayReuse`, or else a new one. */
  async linkTo(site: Site, mayReuse: boolean): Promise<ServerLink> {
    const kept = this.#link;
    if (mayReuse && kept?.isIdle && !kept.isClosed && originOf(kept.site) === originOf(site)) return kept;
    this.dropLink();
    this.#stop = new AbortController();
    if (this.#client.destroyed) this.#stop.abort();
    this.#link = await ServerLink.open(this.#dialer, site, this.#stop);
    return this.#link;
  }

  dropLink(): void {
    this.#link?.close();
    this.#stop?.abort();
  }
}
