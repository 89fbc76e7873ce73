import { request as httpRequest, type IncomingMessage, type ServerResponse } from "node:http";
import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { canonicalHost } from "../core/egress.js";
import { authorityOf, type Destination } from "./allow-list.js";
import { peek } from "./client-hello.js";
import { type Connections, Dialer, type EgressTurn, ProxyError } from "./dialer.js";
import type { Outside } from "./outside.js";
import { answerFor, endToEnd, failRequest, TUNNEL_OPEN, turnAway } from "./proxy-http.js";
import { CertificateAuthority } from "./secrets/authority.js";
import { SecretProxy, type SecretsTurn } from "./secrets/secret-proxy.js";

/** Takes a tunnel whose requests are to be read, like those that came without one. */
export type ReadTunnel = (connection: Duplex, to: Destination) => void;

export type EgressTerms = EgressTurn & { secrets?: SecretsTurn | undefined };

interface Opened {
  allow: readonly string[];
  dialer: Dialer;
  secrets: SecretProxy | undefined;
}

function close({ secrets, dialer }: Opened): void {
  secrets?.close();
  dialer.close();
}

/** One computer's HTTP proxy. It reaches only what a list or a secrets rule names, and only while something runs under those. */
export class Egress {
  readonly #outside: Outside;
  readonly #read: ReadTunnel;
  readonly #connections: Connections = new Map();
  #during: Opened | undefined;
  #standing: Opened | undefined;
  #authority: Promise<CertificateAuthority> | undefined;
  #isSuspended = false;

  constructor(outside: Outside, read: ReadTunnel) {
    this.#outside = outside;
    this.#read = read;
  }

  /** This computer's own, which is made when it is first asked for. */
  authority(): Promise<CertificateAuthority> {
    this.#authority ??= CertificateAuthority.create();
    return this.#authority;
  }

  /** What answers for `to` just now, if a secrets rule names it. */
  secretsFor(to: Destination): SecretProxy | undefined {
    const secrets = this.#current?.secrets;
    return !this.#isSuspended && secrets?.covers(to) ? secrets : undefined;
  }

  /** Whether a connection to the outside is open or being opened. */
  get isBusy(): boolean {
    return this.#connections.size > 0;
  }

  /** Opens the proxy on these terms while `work` runs. Its connections end with it, unless {@link keepOpen} has them. */
  async during<Result>(terms: EgressTerms, work: () => Promise<Result>): Promise<Result> {
    const [before, opened] = [this.#current, this.#prepare(terms)];
    this.#during = opened;
    this.#changedFrom(before);
    try {
      return await work();
    } finally {
      close(opened);
      if (this.#during === opened) {
        this.#during = undefined;
        this.#changedFrom(opened);
      }
    }
  }

  /** The terms that hold whenever none of {@link during} do, for services and terminals. */
  keepOpen(terms: EgressTerms | undefined): void {
    const before = this.#current;
    if (this.#standing) close(this.#standing);
    this.#standing = terms && this.#prepare(terms);
    this.#changedFrom(before);
  }

  /** Closes every connection, and refuses new ones until {@link resume}. */
  suspend(): void {
    this.#isSuspended = true;
    this.#current?.secrets?.closeConnections();
    for (const connection of this.#connections.keys()) connection.abort();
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
      failRequest(request, reply, answerFor(error, to));
    }
  }

  get #current(): Opened | undefined {
    return this.#during ?? this.#standing;
  }

  #prepare(terms: EgressTerms): Opened {
    const dialer = new Dialer(terms, this.#outside, this.#connections);
    return { allow: terms.allow, dialer, secrets: terms.secrets && new SecretProxy(terms.secrets, dialer, this.#read) };
  }

  /** Ends what was opened on earlier terms. Only a connection that the same list would allow again stays. */
  #changedFrom(before: Opened | undefined): void {
    const now = this.#current;
    if (!before || before === now) return;
    before.secrets?.closeConnections();
    const isSameList = JSON.stringify(before.allow) === JSON.stringify(now?.allow);
    for (const [connection, isListed] of this.#connections) if (!isListed || !isSameList) connection.abort();
  }

  #open(): Dialer {
    if (this.#isSuspended) throw new ProxyError(503, "turnhold cannot reach its database just now. Try again.");
    if (this.#current) return this.#current.dialer;
    throw new ProxyError(403, "This sandbox has no network, except to what network.allow lists.");
  }
}
