import { request as httpRequest, type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { canonicalHost } from "../core/egress.js";
import { systemCodeOf } from "../core/errors.js";
import { authorityOf, type Destination } from "./allow-list.js";
import { type ConnectionStart, readOpening } from "./client-hello.js";
import { Dialer, type EgressTurn, ProxyError } from "./dialer.js";
import type { Outside } from "./outside.js";

/** Each piece has the opening read again from its start. */
const MAX_OPENING_PIECES = 64;

export const TUNNEL_OPEN = "HTTP/1.1 200 Connection Established\r\n\r\n";

/** Node frames each side's body by `transfer-encoding` and `content-length`, so those two are passed on. */
const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade|expect|host)$/i;

function endToEnd({ rawHeaders }: IncomingMessage): string[] {
  return rawHeaders.filter((_, index) => !HOP_BY_HOP.test(rawHeaders[index - (index % 2)] ?? ""));
}

/** Only the code of a system error: its message would tell the guest about the host's network. */
function answerFor(error: unknown, to: Destination): ProxyError {
  if (error instanceof ProxyError) return error;
  return new ProxyError(502, `turnhold could not reach ${authorityOf(to)} (${systemCodeOf(error) ?? "no answer"}).`);
}

/** Answers on a connection that has nothing else under way, and closes it. */
export function turnAway(client: Duplex, { status, message }: ProxyError): void {
  const body = `${message}\n`;
  const headers = `content-type: text/plain\r\ncontent-length: ${Buffer.byteLength(body)}\r\nconnection: close`;
  client.resume().end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${body}`);
}

/** Waits until the client has said enough to tell what it speaks, and puts those bytes back. */
function peek(client: Duplex): Promise<ConnectionStart> {
  return new Promise((resolve) => {
    let bytes = Buffer.alloc(0);
    let pieces = 0;
    const onData = (chunk: Buffer): void => {
      bytes = Buffer.concat([bytes, chunk]);
      const opening = readOpening(bytes);
      if (opening.type === "incomplete" && ++pieces < MAX_OPENING_PIECES) return;
      client.pause().off("data", onData).unshift(bytes);
      resolve(opening);
    };
    const gone = (): void => resolve({ type: "incomplete" });
    client.on("data", onData).once("end", gone).once("close", gone).resume();
    if (client.readableEnded || client.destroyed) gone();
  });
}

/** One computer's HTTP proxy. It reaches only what is listed, and only while something is running under a list. */
export class Egress {
  readonly #outside: Outside;
  #dialer: Dialer | undefined;
  #isSuspended = false;

  constructor(outside: Outside) {
    this.#outside = outside;
  }

  /** Whether a connection to the outside is open or being opened. */
  get isBusy(): boolean {
    return this.#dialer?.isBusy ?? false;
  }

  /** Opens the proxy while `work` runs. All its connections end with it. */
  async during<Result>(turn: EgressTurn, work: () => Promise<Result>): Promise<Result> {
    const dialer = new Dialer(turn, this.#outside);
    this.#dialer = dialer;
    try {
      return await work();
    } finally {
      if (this.#dialer === dialer) this.#dialer = undefined;
      dialer.close();
    }
  }

  /** Closes every connection, and refuses new ones until {@link resume}. */
  suspend(): void {
    this.#isSuspended = true;
    this.#dialer?.closeConnections();
  }

  resume(): void {
    this.#isSuspended = false;
  }

  /** Answers a CONNECT. Never rejects. */
  async tunnel(to: Destination, client: Duplex): Promise<void> {
    try {
      const dialer = this.#open();
      const server = await dialer.dial(to, client);
      client.write(TUNNEL_OPEN);
      // At once, since in some protocols the server speaks first.
      server.on("error", () => client.destroy()).pipe(client);
      if (!isIP(to.host)) {
        // One address may serve many sites, of which the handshake chooses one.
        const opening = await peek(client);
        if (opening.type === "incomplete") return void client.destroy();
        const named = opening.type === "tls" && canonicalHost(opening.serverName ?? "") === to.host;
        if (!named && (opening.type === "tls" || to.port === 443)) {
          client.destroy();
          return void dialer.refuse(to, "name_mismatch");
        }
      }
      client.pipe(server);
    } catch (error) {
      turnAway(client, answerFor(error, to));
    }
  }

  /** Passes on one plain request, and then closes the client's connection. Never rejects. */
  async forward(to: Destination, path: string, request: IncomingMessage, reply: ServerResponse): Promise<void> {
    reply.shouldKeepAlive = false;
    try {
      const server = await this.#open().dial(to, request.socket);
      // The client's own Host could choose another site at the same address.
      const headers = ["Host", authorityOf(to).replace(/:80$/, ""), "Connection", "close", ...endToEnd(request)];
      const outgoing = httpRequest({
        method: request.method,
        path,
        headers,
        createConnection: () => server,
      });
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        // An unasked-for change of protocol closes the request without an error.
        request.pipe(outgoing.on("response", resolve).on("error", reject).on("close", reject));
      });
      reply.writeHead(response.statusCode ?? 502, endToEnd(response)).flushHeaders();
      await pipeline(response, reply);
    } catch (error) {
      if (reply.headersSent) return void reply.destroy();
      const { status, message } = answerFor(error, to);
      request.resume();
      reply.writeHead(status, { "content-type": "text/plain" }).end(`${message}\n`);
    }
  }

  #open(): Dialer {
    if (this.#isSuspended) throw new ProxyError(503, "turnhold cannot reach its database just now. Try again.");
    if (this.#dialer) return this.#dialer;
    throw new ProxyError(403, "This sandbox has no network, except to what network.allow lists while a turn runs.");
  }
}
