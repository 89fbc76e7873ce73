import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { TLSSocket } from "node:tls";
import { type Destination, destinationOf } from "./allow-list.js";
import { COMMAND_RELAY_PATH, CommandRelay } from "./command-relay.js";
import { ProxyError } from "./dialer.js";
import { Egress } from "./egress.js";
import { GIT_PATH, GitGateway, isForGit } from "./git/git-gateway.js";
import { type Outside, realOutside } from "./outside.js";
import { TUNNEL_OPEN, turnAway } from "./proxy-http.js";
import { Relay } from "./relay.js";

const MAX_HEADER_BYTES = 32 * 1024;

const USAGE = "turnhold's proxy takes CONNECT host:port, or a request for an http:// URL with no user name in it.";

/** The host's end of a computer's gateway port: model calls go to the relay, and proxy requests to the proxy. */
export class Gateway {
  readonly relay: Relay;
  readonly commandRelay: CommandRelay;
  readonly egress: Egress;
  readonly git = new GitGateway();
  readonly #port: number;
  readonly #server: Server;
  /** Tunnels whose requests are read here, like those that came without one. */
  readonly #tunnels = new WeakMap<Duplex, Destination>();
  readonly #used = new WeakSet<Duplex>();
  /** Connections that have made their one proxied request. */
  readonly #spent = new WeakSet<Duplex>();

  constructor(gatewayPort: number, outside: Outside = realOutside) {
    this.#port = gatewayPort;
    this.relay = new Relay(gatewayPort);
    this.commandRelay = new CommandRelay(gatewayPort);
    this.egress = new Egress(outside, (connection, to) => this.#read(connection, to));
    // No timeouts: a frozen harness keeps its connection from one turn to the next.
    const options = { keepAliveTimeout: 0, requestTimeout: 0, headersTimeout: 0, maxHeaderSize: MAX_HEADER_BYTES };
    const route = (request: IncomingMessage, reply: ServerResponse): void => this.#route(request, reply);
    // Node answers no request by itself, so that #used is whole.
    this.#server = createServer({ ...options, requireHostHeader: false }, route).on("checkExpectation", route);
    this.#server.on("connect", (request, client, head) => this.#connect(request, client, head));
  }

  readonly accept = (connection: Duplex): void => {
    this.#server.emit("connection", connection);
  };

  /** Closes all that leads outside but the model's calls, until {@link resume}. */
  suspend(): void {
    this.egress.suspend();
    this.git.suspend();
  }

  resume(): void {
    this.egress.resume();
    this.git.resume();
  }

  #route(request: IncomingMessage, reply: ServerResponse): void {
    const { url = "", socket } = request;
    if (this.#spent.has(socket)) return void socket.destroy();
    this.#used.add(socket);
    if (isForGit(request) && url.startsWith("http://")) return void this.git.answer(url, request, reply);
    const [, authority = "", rest = ""] = /^http:\/\/([^/?#]*)(.*)$/i.exec(url) ?? [];
    const isPath = url.startsWith("/");
    const to = isPath ? this.#tunnels.get(socket) : destinationOf(authority, 80);
    const path = isPath ? url : rest.replace(/^\/?/, "/");
    const secrets = to && !this.#isOwn(to) ? this.egress.secretsFor(to) : undefined;
    // What came by TLS must never go on without it, nor to another host.
    if (socket instanceof TLSSocket && !(secrets && isPath)) return void socket.destroy();
    if (to && secrets) return void secrets.answer(to, path, request, reply);
    if (to ? this.#isOwn(to) : isPath) return void this.#ownerOf(path).answer(path, request, reply);
    this.#spent.add(socket);
    if (to) void this.egress.forward(to, path, request, reply);
    else reply.writeHead(400, { connection: "close", "content-type": "text/plain" }).end(`${USAGE}\n`);
  }

  #ownerOf(path: string): GitGateway | CommandRelay | Relay {
    if (path.startsWith(GIT_PATH)) return this.git;
    return path.startsWith(`${COMMAND_RELAY_PATH}/`) ? this.commandRelay : this.relay;
  }

  #connect(request: IncomingMessage, client: Duplex, head: Buffer): void {
    // Node has let go of the connection, and with it of its errors.
    client.on("error", () => {});
    // With an earlier answer still under way, reading the connection anew would fail an assertion in Node.
    if (this.#used.has(client) || this.#tunnels.has(client)) return void client.destroy();
    const to = destinationOf(request.url ?? "");
    if (!to) return void turnAway(client, new ProxyError(400, USAGE));
    if (head.length > 0) client.unshift(head);
    if (isForGit(request)) return void this.git.tunnel(client);
    const secrets = this.#isOwn(to) ? undefined : this.egress.secretsFor(to);
    if (secrets) return void secrets.tunnel(to, client);
    if (to.port !== 80 && !this.#isOwn(to)) return void this.egress.tunnel(to, client);
    // Some clients tunnel plain HTTP too. Unread, it could carry any Host header.
    client.write(TUNNEL_OPEN);
    this.#read(client, to);
  }

  #read(tunnel: Duplex, to: Destination): void {
    this.#tunnels.set(tunnel, to);
    this.accept(tunnel);
  }

  #isOwn({ host, port }: Destination): boolean {
    return port === this.#port && (host === "127.0.0.1" || host === "localhost");
  }
}
