import type { Duplex } from "node:stream";
import { abortable } from "../../core/abort.js";
import { hasCode, TurnholdError } from "../../core/errors.js";

/** Below the 2 s after which the least patient servers close theirs. */
const IDLE_MS = 1500;
const MAX_IDLE = 8;
/** The longest wait for a computer and its service. A restore may have a large workspace to bring. */
const CONNECT_MS = 120_000;
/** How long a browser's page stays blank before it is told to wait. */
const NAVIGATION_MS = 500;
/** A failure that no waiting page has come back for in this time is no longer news. */
const FAILURE_MS = 10_000;

export interface ServiceConnection {
  stream: Duplex;
  /** Where the service listens, in its computer. */
  port: number;
  isReused?: boolean;
}

/**
 * Connects to a preview's service. Undefined if that would take waking the computer, and `wakes` is false. The stream
 * has a listener for errors.
 */
export type DialService = (wakes: boolean, signal: AbortSignal) => Promise<ServiceConnection | undefined>;

/** How a request gets its connection: by waiting, by waiting a moment only, or only from a computer that is awake. */
export type ConnectMode = "wait" | "navigation" | "probe";

/** There is no connection yet. The client is to ask again. */
export class NotConnected extends Error {}

/** One preview's connections to its service, with those that are kept for the next request. */
export class ServiceConnections {
  readonly #dial: DialService;
  readonly #closed = new AbortController();
  /** Each with the function that takes it out. */
  readonly #idle: { connection: ServiceConnection; take(): void }[] = [];
  #warming: Promise<void> | undefined;
  #failure: { error: unknown; at: number } | undefined;

  constructor(dial: DialService) {
    this.#dial = dial;
  }

  get isWarming(): boolean {
    return this.#warming !== undefined;
  }

  /** `reuses` is for a request that can be repeated: the service may be closing a kept connection at this moment. */
  async take(mode: ConnectMode, reuses: boolean, signal: AbortSignal): Promise<ServiceConnection> {
    if (mode === "navigation" && this.#idle.length === 0) await this.#warmUp(signal);
    const idle = reuses && mode !== "probe" ? this.#idle.at(-1) : undefined;
    if (!idle) return this.#connect(mode !== "probe", signal);
    idle.take();
    return { ...idle.connection, isReused: true };
  }

  keep(connection: ServiceConnection): void {
    const { stream } = connection;
    if (this.#closed.signal.aborted || this.#idle.length >= MAX_IDLE || !stream.readable || !stream.writable)
      return void stream.destroy();
    const take = (): void => {
      clearTimeout(timer);
      stream.off("data", drop).off("end", drop).off("close", drop);
      this.#idle.splice(this.#idle.indexOf(idle), 1);
    };
    const drop = (): void => {
      take();
      stream.destroy();
    };
    const idle = { connection, take };
    const timer = setTimeout(drop, IDLE_MS).unref();
    // Bytes that answer no request would be taken for the answer to the next.
    stream.on("data", drop).on("end", drop).on("close", drop).resume();
    this.#idle.push(idle);
  }

  close(): void {
    this.#closed.abort();
    for (const { connection } of this.#idle) connection.stream.destroy();
  }

  /** Goes on after the navigation has had its waiting page. If it fails, the page's next reload is told why. */
  async #warmUp(signal: AbortSignal): Promise<void> {
    this.#warming ??= this.#connect(true, this.#closed.signal)
      .then(
        (connection) => this.keep(connection),
        (error: unknown) => {
          this.#failure = { error, at: performance.now() };
        },
      )
      .finally(() => {
        this.#warming = undefined;
      });
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<true>((resolve) => {
      timer = setTimeout(resolve, NAVIGATION_MS, true);
    });
    const isLate = await abortable(Promise.race([this.#warming, late]), signal).finally(() => clearTimeout(timer));
    if (this.#failure && performance.now() - this.#failure.at < FAILURE_MS) throw this.#failure.error;
    if (isLate) throw new NotConnected();
  }

  async #connect(wakes: boolean, signal: AbortSignal): Promise<ServiceConnection> {
    signal.throwIfAborted();
    const waiting = new AbortController();
    const leave = (): void => waiting.abort(signal.reason);
    const giveUp = (): void =>
      waiting.abort(new TurnholdError("service_unavailable", `The service did not start in ${CONNECT_MS / 1000} s.`));
    const timer = setTimeout(giveUp, CONNECT_MS).unref();
    signal.addEventListener("abort", leave);
    try {
      const connection = await this.#dial(wakes, waiting.signal).catch((error: unknown) => {
        waiting.signal.throwIfAborted();
        if (!hasCode(error, "computer_lost")) throw error;
        return this.#dial(wakes, waiting.signal);
      });
      if (!connection) throw new NotConnected();
      this.#failure = undefined;
      return connection;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", leave);
    }
  }
}
