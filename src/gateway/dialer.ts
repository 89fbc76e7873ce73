import { isIP, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { EgressRefusal } from "../core/egress.js";
import { AllowList, authorityOf, type Destination } from "./allow-list.js";
import type { Outside } from "./outside.js";

export interface EgressTurn {
  allow: readonly string[];
  /** Awaited before each connection, and before its look-up. Those that arrive during one call share the next. */
  beforeConnect(): Promise<void>;
  /** Called once for each distinct refusal, up to a limit. */
  onRefused(refusal: EgressRefusal): void;
}

/** A computer's connections, each with whether it is an open one that needed nothing but the list. */
export type Connections = Map<AbortController, boolean>;

interface Dialed {
  socket: Socket;
  address: string;
}

/** Fewer than the guest carries at once, so that a package manager cannot crowd out the model's calls. */
const MAX_CONNECTIONS = 96;
const MAX_REPORTED_REFUSALS = 100;
const MAX_ADDRESSES_TRIED = 4;
const IDLE_TIMEOUT_MS = 300_000;

const EXPLANATIONS: Record<EgressRefusal["reason"], string> = {
  not_listed: "it is not in the sandbox's network.allow",
  private_address: "its address is not public, and is not in the sandbox's network.allow",
  name_mismatch: "the connection did not begin with a TLS handshake for that name",
  too_many_connections: `${MAX_CONNECTIONS} connections are open already`,
  no_matching_rule:
    "no secrets rule has this request's method and path, and the host is not in the sandbox's network.allow",
  host_mismatch: "the request's Host header names another host",
  plain_http: "its secrets rule holds only over https, and the host is not in the sandbox's network.allow",
};

/** An answer of the proxy's own. The agent reads the message. */
export class ProxyError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Makes one turn's connections to the outside. Whoever has `connections` ends them. */
export class Dialer {
  readonly #turn: EgressTurn;
  readonly #list: AllowList;
  readonly #outside: Outside;
  readonly #connections: Connections;
  readonly #reported = new Set<string>();
  readonly #lookUps = new Map<string, Promise<string[]>>();
  #lastLookUp: Promise<unknown> = Promise.resolve();
  #lastCheck: Promise<unknown> = Promise.resolve();
  /** The call of `beforeConnect` that has yet to begin. */
  #nextCheck: Promise<void> | undefined;
  #closed = false;

  constructor(turn: EgressTurn, outside: Outside, connections: Connections) {
    this.#turn = turn;
    this.#connections = connections;
    this.#list = new AllowList(turn.allow);
    this.#outside = outside;
  }

  lists(to: Destination): boolean {
    return this.#list.has(to);
  }

  /** Connects on behalf of `client`. The connection lasts no longer than the client's. */
  async dial(to: Destination, client: Duplex): Promise<Socket> {
    if (!this.lists(to)) throw this.refuse(to, "not_listed");
    const stop = new AbortController();
    stop.signal.addEventListener("abort", () => client.destroy());
    client.once("close", () => stop.abort());
    if (client.destroyed) stop.abort();
    const { socket } = await this.#dial(to, this.#list, stop);
    if (!stop.signal.aborted) this.#connections.set(stop, true);
    return socket;
  }

  /**
   * Connects to a host that a secrets rule names, until `stop` is aborted, as it is with the turn. A rule stands for no
   * address behind a name, but `localhost` can mean only these two.
   */
  dialForRule(to: Destination, stop: AbortController): Promise<Dialed> {
    const own = to.host === "localhost" ? ["127.0.0.1", "::1"] : [to.host];
    const list = new AllowList([...this.#turn.allow, ...own.map((host) => authorityOf({ host, port: to.port }))]);
    return this.#dial(to, list, stop);
  }

  async #dial(to: Destination, list: AllowList, stop: AbortController): Promise<Dialed> {
    if (this.#connections.size >= MAX_CONNECTIONS) throw this.refuse(to, "too_many_connections");
    const { signal } = stop;
    this.#connections.set(stop, false);
    if (this.#closed) stop.abort();
    try {
      const { socket, address } = await this.#connect(to, list, signal);
      const release = (): void => {
        socket.destroy();
        this.#connections.delete(stop);
      };
      if (signal.aborted) release();
      signal.throwIfAborted();
      signal.addEventListener("abort", release);
      return { socket: socket.setTimeout(IDLE_TIMEOUT_MS, () => stop.abort()), address };
    } catch (error) {
      // Not when the client leaves: a look-up cannot be cancelled, so it keeps its place until it is over.
      this.#connections.delete(stop);
      throw error;
    }
  }

  /** Reports a refusal, and gives the answer for the client. */
  refuse(to: Destination, reason: EgressRefusal["reason"]): ProxyError {
    const message = `turnhold refused a connection to ${authorityOf(to)}: ${EXPLANATIONS[reason]}.`;
    if (!this.#closed && !this.#reported.has(message) && this.#reported.size < MAX_REPORTED_REFUSALS) {
      this.#reported.add(message);
      this.#turn.onRefused({ host: to.host, port: to.port, reason });
    }
    return new ProxyError(reason === "too_many_connections" ? 503 : 403, message);
  }

  close(): void {
    this.#closed = true;
  }

  async #connect(to: Destination, list: AllowList, signal: AbortSignal): Promise<Dialed> {
    await this.#check();
    signal.throwIfAborted();
    const addresses = list.reachable(isIP(to.host) ? [to.host] : await this.#lookUp(to.host), to.port);
    if (addresses.length === 0) throw this.refuse(to, "private_address");
    // The last address too, which is of the other family if there are two.
    addresses.splice(MAX_ADDRESSES_TRIED - 1, addresses.length - MAX_ADDRESSES_TRIED);
    let failure: unknown;
    for (const address of addresses) {
      signal.throwIfAborted();
      try {
        return { socket: await this.#outside.connect(address, to.port, signal), address };
      } catch (error) {
        failure ??= error;
      }
    }
    throw failure;
  }

  /** A call that began before the connection was asked for says nothing of what has happened since. */
  #check(): Promise<void> {
    this.#nextCheck ??= this.#lastCheck
      .then(() => {
        this.#nextCheck = undefined;
        return this.#closed ? undefined : this.#turn.beforeConnect();
      })
      .catch(() => {
        throw new ProxyError(503, "turnhold could not record that this turn uses the network. Try again.");
      });
    this.#lastCheck = this.#nextCheck.catch(() => {});
    return this.#nextCheck;
  }

  /** One at a time: look-ups share a few threads with the rest of this process, and a guest could choose slow ones. */
  #lookUp(name: string): Promise<string[]> {
    const pending = this.#lookUps.get(name);
    if (pending) return pending;
    const lookUp = this.#lastLookUp.then(() => (this.#closed ? [] : this.#outside.resolve(name)));
    this.#lookUps.set(name, lookUp);
    this.#lastLookUp = lookUp.catch(() => {}).then(() => this.#lookUps.delete(name));
    return lookUp;
  }
}
