import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { WebSocketServer } from "ws";
import { TurnholdError } from "../../core/errors.js";
import type { Caller } from "../access/caller.js";
import { Allowance, userOf } from "../http/allowance.js";
import { rawHead } from "../http/raw-head.js";
import { parsingCost } from "../http/receive.js";
import { HttpError, toHttpError, toReportedError } from "../http/responses.js";
import { socketPathOf, TERMINAL_PATH } from "../listen-address.js";
import type { RouteContext } from "../routes/context.js";
import { TerminalConnection } from "../terminal/connection.js";
import { Peer } from "./peer.js";
import { SignIn } from "./sign-in.js";
import { SocketLimits } from "./socket-limits.js";
import { WorkflowConnection } from "./workflow-connection.js";

/** Less than a request may be: a socket carries no files. */
const MAX_MESSAGE_BYTES = 4 * 2 ** 20;
/** Room for a token. What a socket sends beyond this is not read until it has authenticated. */
const MAX_UNAUTHENTICATED_BYTES = 128 * 1024;
const HANDSHAKE_MS = 60_000;
const GOING_AWAY = 1001;

function requestOf({ headersDistinct, headers: { host = "localhost" }, url }: IncomingMessage): Request {
  try {
    const headers = Object.entries(headersDistinct).flatMap(([name, values = []]) =>
      values.map((value): [string, string] => [name, value]),
    );
    return new Request(`http://${host}${url}`, { headers });
  } catch {
    throw new HttpError(400, "The request's Host, or another of its headers, is malformed.");
  }
}

function refuse(socket: Duplex, { status, body, headers }: HttpError): void {
  const json = Buffer.from(JSON.stringify(body));
  const fields = { ...headers, "content-type": "application/json", "content-length": json.length };
  socket.end(Buffer.concat([rawHead(status, Object.entries(fields)), json]), () => socket.destroy());
}

/** A replica's WebSockets: it lets them in, and closes them. */
export class Sockets {
  readonly #context: RouteContext;
  readonly #server: WebSocketServer;
  readonly #maxMessageBytes: number;
  readonly #limits: SocketLimits;
  readonly #arriving = new Set<Duplex>();
  readonly #open = new Set<WorkflowConnection | TerminalConnection>();
  #closing = false;

  constructor(context: RouteContext) {
    const { settings } = context;
    this.#context = context;
    this.#limits = new SocketLimits(settings.maxSockets);
    const maxPayload = Math.min(MAX_MESSAGE_BYTES, settings.maxBodyBytes);
    this.#maxMessageBytes = maxPayload;
    this.#server = new WebSocketServer({ noServer: true, clientTracking: false, autoPong: false, maxPayload });
  }

  /** Answers a handshake, and resolves with the status. */
  async accept(
    incoming: IncomingMessage,
    socket: Duplex,
    head: Buffer,
    whyUnavailable: () => Promise<string | undefined>,
  ): Promise<number> {
    const { settings, onError } = this.#context;
    // Node has stopped watching this socket, for errors and for time.
    socket.on("error", () => {});
    const timer = setTimeout(() => socket.destroy(), HANDSHAKE_MS).unref();
    try {
      this.#limits.checkTotal(this.#open.size + this.#arriving.size);
      this.#arriving.add(socket);
      const request = requestOf(incoming);
      this.#screen(request);
      const reason = await whyUnavailable();
      if (reason) throw new TurnholdError("closed", reason);
      const caller = await this.#callerOf(request);
      if (this.#closing) throw new TurnholdError("closed", "This server has shut down. Try another replica.");
      if (caller) this.#limits.checkUser(caller);
      let status = 400;
      this.#server.handleUpgrade(incoming, socket, head, (webSocket) => {
        const peer = new Peer(webSocket, settings.keepAliveSeconds);
        const isTerminal = socketPathOf(incoming, settings.basePath) === TERMINAL_PATH;
        const Connection = isTerminal ? TerminalConnection : WorkflowConnection;
        const connection = new Connection(peer, this.#signIn(peer, socket, request, caller), this.#context);
        this.#open.add(connection);
        void peer.closed.then(() => this.#open.delete(connection));
        status = 101;
      });
      return status;
    } catch (error) {
      const refusal = toReportedError(error, onError);
      refuse(socket, refusal);
      return refusal.status;
    } finally {
      clearTimeout(timer);
      this.#arriving.delete(socket);
    }
  }

  /** Gives the runs that have just ended `graceMs` to send their last events, then closes every socket. */
  async close(graceMs: number): Promise<void> {
    this.#closing = true;
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise((resolve) => {
      timer = setTimeout(resolve, graceMs);
    });
    await Promise.all(
      [...this.#open].map(async (connection) => {
        await Promise.race([connection.settled(), late]);
        await connection.peer.close(GOING_AWAY, "The server is shutting down. Reconnect to another replica.");
      }),
    );
    clearTimeout(timer);
    for (const socket of this.#arriving) socket.destroy();
  }

  #signIn(peer: Peer, socket: Duplex, handshake: Request, caller: Caller | undefined): SignIn {
    if (!caller) this.#limits.addUnauthenticated(peer);
    const liftLimit = caller ? undefined : peer.limitReading(socket, MAX_UNAUTHENTICATED_BYTES);
    return new SignIn(peer, handshake, caller, {
      identify: this.#context.identify,
      withinSeconds: this.#context.settings.socketAuthSeconds,
      onFirst: (first) => {
        this.#limits.addSignedIn(peer, first);
        liftLimit?.();
        const allowance = (): Allowance => new Allowance(this.#context.allowances, userOf(first));
        peer.shareMemory(socket, { allowance, bytes: parsingCost(this.#maxMessageBytes) });
      },
    });
  }

  /** A browser asks no leave before it opens a socket, so the handshake is judged as a preflight would have been. */
  #screen({ url, headers }: Request): void {
    const preflight = new Request(url, { method: "OPTIONS", headers });
    preflight.headers.set("access-control-request-method", "GET");
    this.#context.browsers.screen(preflight);
  }

  /** A browser cannot set a header here, so a handshake without one may still authenticate by message. */
  #callerOf(request: Request): Promise<Caller | undefined> {
    return this.#context.identify(request).catch((error: unknown) => {
      if (toHttpError(error).status === 401 && !request.headers.has("authorization")) return undefined;
      throw error;
    });
  }
}
