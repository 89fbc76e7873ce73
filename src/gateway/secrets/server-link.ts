import { once } from "node:events";
import { request as httpRequest, type IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { systemRoots } from "../../core/system-roots.js";
import { authorityOf, type Destination, isPublicAddress } from "../allow-list.js";
import { type Dialer, ProxyError } from "../dialer.js";
import { startVerifiedTls } from "../server-tls.js";

/** Where a request goes, and whether by TLS. */
export interface Site extends Destination {
  isSecure: boolean;
}

export interface OutgoingRequest {
  method: string;
  path: string;
  /** Names and values in turn, without `Host` and `Connection`. */
  headers: string[];
  body: Buffer | Readable;
}

/** The server's certificate did not pass. */
export class UntrustedServer extends ProxyError {
  constructor(site: Site, code: string) {
    const remedy = "If it has a private authority, name that in NODE_EXTRA_CA_CERTS where turnhold runs.";
    super(502, `turnhold could not verify the certificate of ${authorityOf(site)} (${code}). ${remedy}`);
  }
}

export function hostHeaderOf(site: Site): string {
  return authorityOf(site).replace(site.isSecure ? /:443$/ : /:80$/, "");
}

export const originOf = (site: Site): string => `${site.isSecure ? "https" : "http"}://${hostHeaderOf(site)}`;

async function secure(socket: Socket, site: Site, signal: AbortSignal): Promise<Socket> {
  const key = JSON.stringify(["node", process.env.SSL_CERT_FILE, process.env.NODE_EXTRA_CA_CERTS]);
  const tls = await startVerifiedTls(socket, site.host, { key, read: systemRoots });
  await once(tls, "secureConnect", { signal }).catch((error: unknown) => {
    throw tls.authorizationError ? new UntrustedServer(site, String(tls.authorizationError)) : error;
  });
  return tls;
}

/** One connection to a server that a rule names. It carries one request at a time. */
export class ServerLink {
  readonly site: Site;
  /** Whether a secret may be sent on it: by TLS, or else to a private address, on a port that is not meant for TLS. */
  readonly isConfidential: boolean;
  /** It has answered a request, and the server has kept it open. */
  isIdle = false;
  readonly #socket: Socket;

  private constructor(site: Site, socket: Socket, address: string) {
    this.site = site;
    this.#socket = socket;
    this.isConfidential = site.isSecure || (site.port !== 443 && !isPublicAddress(address));
    const closeIfIdle = (): void => void (this.isIdle && this.close());
    socket
      .on("end", () => this.close())
      .on("free", () => {
        this.isIdle = true;
        // What comes unasked must not be taken for the next answer.
        socket.once("data", closeIfIdle);
      });
  }

  /** It lasts until it closes, `stop` is aborted or the turn ends. */
  static async open(dialer: Dialer, site: Site, stop: AbortController): Promise<ServerLink> {
    try {
      const { socket, address } = await dialer.dialForRule(site, stop);
      socket.once("close", () => stop.abort());
      return new ServerLink(site, site.isSecure ? await secure(socket, site, stop.signal) : socket, address);
    } catch (error) {
      stop.abort();
      throw error;
    }
  }

  get isClosed(): boolean {
    return this.#socket.destroyed;
  }

  /** Resolves with the head of the answer. */
  send({ method, path, headers, body }: OutgoingRequest, keepOpen: boolean): Promise<IncomingMessage> {
    this.isIdle = false;
    const outgoing = httpRequest({
      method,
      path,
      headers: ["Host", hostHeaderOf(this.site), "Connection", keepOpen ? "keep-alive" : "close", ...headers],
      createConnection: () => this.#socket,
    });
    // Without an agent, Node would close it whatever the header says.
    outgoing.shouldKeepAlive = keepOpen;
    return new Promise((resolve, reject) => {
      // An unasked-for change of protocol closes the request without an error.
      outgoing.on("response", resolve).on("error", reject).on("close", reject);
      if (Buffer.isBuffer(body)) outgoing.end(body);
      else body.pipe(outgoing);
    });
  }

  close(): void {
    this.#socket.destroy();
  }
}
