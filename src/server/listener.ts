import { once } from "node:events";
import { createServer, IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { Duplex } from "node:stream";
import { getRequestListener, type HttpBindings } from "@hono/node-server";
import { messageOf, systemCodeOf, TurnholdError, warn } from "../core/errors.js";

/** Above a load balancer's usual 60 s, so that it never reuses a connection just as we close it. */
const KEEP_ALIVE_MS = 65_000;
const DISCARD_MS = 30_000;
const HEADERS_MS = 60_000;
/** Node's own limit is on a whole request, which a large upload on a slow line would pass. This one is on silence. */
const STALL_MS = 300_000;

const REMEDIES: Record<string, string> = {
  EADDRINUSE: "the port is in use. Stop the program that has it, or choose another with --port (port in listen).",
  EACCES: "this user may not use that port. Choose one above 1023 with --port (port in listen).",
  EADDRNOTAVAIL: "this machine has no such address. Choose one of its own with --host (host in listen).",
};

/**
 * Reads and drops the rest of a body that was answered early. Many clients read no answer until they have sent all,
 * and closing on unread bytes resets the connection, which loses them the 413 or 401.
 */
function discardBody(incoming: IncomingMessage, outgoing: ServerResponse, response: Response): void {
  const { socket } = incoming;
  const mustClose = !outgoing.shouldKeepAlive || response.headers.get("connection") === "close";
  if (response.headers.has("connection")) response.headers.delete("connection");
  outgoing.shouldKeepAlive = true;
  const timer = setTimeout(() => socket.destroy(), DISCARD_MS).unref();
  incoming.once("end", () => {
    clearTimeout(timer);
    if (!mustClose) return;
    if (outgoing.writableFinished) socket.end();
    else outgoing.once("finish", () => socket.end());
  });
  incoming.removeAllListeners("data").resume();
}

export interface Upgrades {
  wants(incoming: IncomingMessage): boolean;
  take(incoming: IncomingMessage, socket: Duplex, head: Buffer): void;
}

/** Requests that are answered on Node's own objects, with no Request made for them. */
export interface Bypass {
  wants(incoming: IncomingMessage): boolean;
  take(incoming: IncomingMessage, outgoing: ServerResponse): void;
}

export interface ListenerOptions {
  upgrades?: Upgrades;
  bypass?: Bypass;
  stallMs?: number;
}

/**
 * Once a server listens for upgrades, Node hands it every request with that header, such as those of Java's client,
 * which offers h2c. It decides by this property, so here the others stay ordinary requests.
 */
function messagesUpgradedOnly(wants: Upgrades["wants"]): typeof IncomingMessage {
  return class extends IncomingMessage {
    declare asksForUpgrade: boolean;

    set upgrade(asks: boolean) {
      this.asksForUpgrade = asks;
    }

    get upgrade(): boolean {
      return this.asksForUpgrade && (this.method === "CONNECT" || wants(this));
    }
  };
}

/** A TCP port in front of a Request-to-Response handler. */
export class HttpListener {
  readonly #server: Server;
  #closing = false;

  constructor(
    handle: (request: Request) => Promise<Response>,
    { upgrades, bypass, stallMs = STALL_MS }: ListenerOptions = {},
  ) {
    const adapt = getRequestListener(
      async (request, bindings) => {
        const { incoming, outgoing } = bindings as HttpBindings;
        const response = await handle(request);
        if (!incoming.complete) discardBody(incoming, outgoing, response);
        return response;
      },
      // The adapter would replace the application's global Request and Response, and cut an upload after 500 ms.
      { overrideGlobalObjects: false, autoCleanupIncoming: false },
    );
    const serve = (incoming: IncomingMessage, outgoing: ServerResponse): void => {
      outgoing.once("close", () => this.#closing && this.#server.closeIdleConnections());
      if (!incoming.complete) outgoing.setTimeout(stallMs, () => incoming.complete || incoming.destroy());
      if (bypass?.wants(incoming)) bypass.take(incoming, outgoing);
      else void adapt(incoming, outgoing);
    };
    const messages = upgrades ? messagesUpgradedOnly(upgrades.wants) : IncomingMessage;
    const timeouts = { keepAliveTimeout: KEEP_ALIVE_MS, headersTimeout: HEADERS_MS, requestTimeout: 0 };
    this.#server = createServer({ ...timeouts, IncomingMessage: messages }, serve);
    if (upgrades) this.#server.on("upgrade", upgrades.take);
  }

  /** Resolves with the port. */
  async listen(ip: string, port: number): Promise<number> {
    await once(this.#server.listen(port, ip), "listening").catch((cause: unknown) => {
      const remedy = REMEDIES[systemCodeOf(cause) ?? ""] ?? `${messageOf(cause)}. Check --host and --port.`;
      throw new TurnholdError("invalid_settings", `Cannot listen on ${ip} port ${port}: ${remedy}`, { cause });
    });
    this.#server.on("error", (error) => warn("The server could not accept a connection", error));
    return (this.#server.address() as AddressInfo).port;
  }

  /** Takes no more connections, and breaks those that still have an answer to send after `graceMs`. */
  async close(graceMs: number): Promise<void> {
    this.#closing = true;
    const timer = setTimeout(() => this.#server.closeAllConnections(), graceMs);
    await new Promise((resolve) => this.#server.close(resolve));
    clearTimeout(timer);
  }
}
