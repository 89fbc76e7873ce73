import { once } from "node:events";
import http, { type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import https from "node:https";
import { isIP, type LookupFunction } from "node:net";
import { pipeline } from "node:stream/promises";
import { canonicalHost } from "../../core/egress.js";
import { AllowList } from "../allow-list.js";
import { realOutside } from "../outside.js";

export interface LfsRequest {
  method: "GET" | "POST" | "PUT";
  url: URL;
  headers: OutgoingHttpHeaders;
  body?: string | AsyncIterable<Uint8Array>;
}

/** What is not tried again, since the answer would be the same. */
export class LfsRefusal extends Error {}

const IDLE_TIMEOUT_MS = 60_000;
const NO_PRIVATE_ADDRESS = new AllowList([]);

const notPublic = (host: string): Error =>
  new LfsRefusal(`${host} has no public address, and is not the repository's own host`);

/** Requests to URLs that a server or a repository's files chose. Of private addresses, they reach only `ownHost`'s. */
export class LfsConnections {
  readonly #ownHost: string | undefined;
  readonly #signal: AbortSignal | undefined;
  readonly #agents = { http: new http.Agent({ keepAlive: true }), https: new https.Agent({ keepAlive: true }) };

  constructor(ownHost: string, signal: AbortSignal | undefined) {
    this.#ownHost = canonicalHost(ownHost);
    this.#signal = signal;
  }

  /** Follows no redirect. The caller reads or destroys the response. */
  async send({ method, url, headers, body = "" }: LfsRequest): Promise<IncomingMessage> {
    const host = canonicalHost(url.hostname);
    if (!host) throw new LfsRefusal("the server gave a URL with no valid host");
    // Node looks up only names.
    if (isIP(host)) this.#reachable(host, [host]);
    const [{ request: open }, agent] =
      url.protocol === "https:" ? [https, this.#agents.https] : [http, this.#agents.http];
    const options = { method, headers, agent, lookup: this.#lookUp, timeout: IDLE_TIMEOUT_MS };
    const request = open(url, { ...options, ...(this.#signal && { signal: this.#signal }) });
    request.on("error", () => {}).on("timeout", () => request.destroy(new Error("the server stopped answering")));
    // Aborted just as its answer ends, a request hands back its socket before the socket emits the abort's error.
    request.once("socket", (socket) => request.reusedSocket || socket.on("error", () => {}));
    const answered = once(request, "response") as Promise<[IncomingMessage]>;
    if (typeof body === "string") {
      request.end(body);
      return (await answered)[0];
    }
    // A server may refuse before it has read all, and a body that fails must be the error that is reported.
    return (await Promise.race([answered, pipeline(body, request).then(() => answered)]))[0];
  }

  close(): void {
    for (const agent of Object.values(this.#agents)) agent.destroy();
  }

  #reachable(host: string, addresses: string[]): [string, ...string[]] {
    const [first, ...rest] = host === this.#ownHost ? addresses : NO_PRIVATE_ADDRESS.reachable(addresses, 0);
    if (!first) throw notPublic(host);
    return [first, ...rest];
  }

  /** The connection is made to the very addresses that were checked, so a second answer cannot differ. */
  readonly #lookUp: LookupFunction = (name, { all }, done) => {
    realOutside
      .resolve(name)
      .then((addresses) => this.#reachable(canonicalHost(name) ?? name, addresses))
      .then(
        (addresses) => {
          const listed = addresses.map((address) => ({ address, family: isIP(address) }));
          done(null, all ? listed : addresses[0], isIP(addresses[0]));
        },
        (error: Error) => done(error, ""),
      );
  };
}
