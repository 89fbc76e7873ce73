import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { isIP, type LookupFunction } from "node:net";
import { abortable } from "../../core/abort.js";
import { canonicalHost } from "../../core/egress.js";
import { AllowList } from "../allow-list.js";
import { realOutside } from "../outside.js";
import { hostRequest } from "./host-request.js";

export interface LfsRequest {
  method: "GET" | "POST" | "PUT";
  url: URL;
  headers: OutgoingHttpHeaders;
  body?: string | AsyncIterable<Uint8Array>;
}

/** What is not tried again, since the answer would be the same. */
export class LfsRefusal extends Error {}

/** For all but an upload, which a server may take long to store. A session waits for its downloads. */
const ANSWER_TIMEOUT_MS = 60_000;
const NO_PRIVATE_ADDRESS = new AllowList([]);

/** Gives the very addresses that were checked, so that a second look-up cannot differ. */
async function publicLookup(host: string): Promise<LookupFunction> {
  const addresses = NO_PRIVATE_ADDRESS.reachable(isIP(host) ? [host] : await realOutside.resolve(host), 0);
  const [first] = addresses;
  if (!first) throw new LfsRefusal(`${host} has no public address, and is not the repository's own host`);
  const listed = addresses.map((address) => ({ address, family: isIP(address) }));
  return (_name, { all }, done) => process.nextTick(done, null, all ? listed : first, isIP(first));
}

/** Requests to URLs that a server or a repository's files chose. Of private addresses, they reach only `ownHost`'s. */
export class LfsConnections {
  readonly #ownHost: string | undefined;
  readonly #signal: AbortSignal | undefined;
  readonly #open = new Set<AbortController>();

  constructor(ownHost: string, signal: AbortSignal | undefined) {
    this.#ownHost = canonicalHost(ownHost);
    this.#signal = signal;
    signal?.addEventListener("abort", this.close);
  }

  /** Follows no redirect. The caller reads or destroys the response. */
  async send({ method, url, headers, body }: LfsRequest): Promise<IncomingMessage> {
    this.#signal?.throwIfAborted();
    const host = canonicalHost(url.hostname);
    if (!host) throw new LfsRefusal("the server gave a URL with no valid host");
    const stop = new AbortController();
    const { signal } = stop;
    this.#open.add(stop);
    const expire = (): void => stop.abort(new Error("the server stopped answering"));
    const timer = method === "PUT" ? undefined : setTimeout(expire, ANSWER_TIMEOUT_MS);
    try {
      const lookup = host === this.#ownHost ? undefined : await abortable(publicLookup(host), signal);
      const content =
        typeof body === "string"
          ? { body: [Buffer.from(body)], headers: { ...headers, "content-length": Buffer.byteLength(body) } }
          : { body, headers };
      const response = await hostRequest(url, { method, ...content, signal, lookup });
      return response.setTimeout(ANSWER_TIMEOUT_MS).once("close", () => this.#open.delete(stop));
    } catch (error) {
      this.#open.delete(stop);
      throw signal.aborted ? signal.reason : error;
    } finally {
      clearTimeout(timer);
    }
  }

  readonly close = (): void => {
    this.#signal?.removeEventListener("abort", this.close);
    for (const stop of this.#open) stop.abort(this.#signal?.reason);
  };
}
