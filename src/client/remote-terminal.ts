import { messageOf, TurnholdError } from "../core/errors.js";
import {
  inputDropped,
  inputInDoubt,
  outputSkipped,
  sizeOf,
  type Terminal,
  type TerminalEnd,
  type TerminalNotice,
} from "../core/terminal.js";
import type { SentTerminalAction, TerminalFrame } from "../wire/terminal.js";
import type { Backoff } from "./backoff.js";
import { path, randomId, type ServerConnection } from "./connection.js";
import { CODE_OF, unreachable } from "./failures.js";
import { TerminalInput } from "./terminal-input.js";
import type { CallOptions } from "./types.js";
import { type ClientSocket, openSocket } from "./web-socket.js";

/**
 * An abort of `signal` detaches.
 *
 * @example
 * const options: TerminalOptions = { cols: 80, rows: 24, onOutput: (bytes) => void process.stdout.write(bytes) };
 */
export interface TerminalOptions extends CallOptions {
  /** The `id` of a terminal to reattach to, whose recent output is then replayed. Default: a new terminal. */
  terminalId?: string | undefined;
  cols: number;
  rows: number;
  /** A piece may end within a character. While the promises that it returns are pending, the shell's output is held back. */
  onOutput(bytes: Uint8Array): void | Promise<void>;
  onNotice?: ((notice: TerminalNotice) => void) | undefined;
  /** Until the first `open`, the client is connecting or the computer is waking. */
  onState?: ((state: "open" | "reconnecting") => void) | undefined;
}

/** Well below what the server sends without being acknowledged. */
const ACKNOWLEDGE_BYTES = 32 * 1024;

/** One connection's part of a terminal's life. */
interface Attempt {
  socket?: ClientSocket;
  token: string | undefined;
  isSignedIn: boolean;
  isOpen: boolean;
  wasHeard: boolean;
  unacknowledged: number;
  end(end: TerminalEnd): void;
  fail(error: unknown): void;
}

/** A terminal, over as many sockets as it takes. */
export class RemoteTerminal implements Terminal {
  readonly id: string;
  readonly ended: Promise<TerminalEnd>;
  readonly #connection: ServerConnection;
  readonly #options: TerminalOptions;
  readonly #path: string;
  readonly #input = new TerminalInput();
  readonly #over = new AbortController();
  readonly #backoff: Backoff;
  #attempt: Attempt | undefined;
  #size: { cols: number; rows: number };
  /** Of the next byte of output. Undefined until the terminal has been open. */
  #offset: number | undefined;
  #lastNotice = -1;
  #isKilled = false;

  constructor(connection: ServerConnection, sessionId: string, options: TerminalOptions) {
    this.id = options.terminalId ?? randomId().slice(0, 12);
    this.#connection = connection;
    this.#options = options;
    this.#path = path`/sessions/${sessionId}/terminal`;
    this.#size = sizeOf(options.cols, options.rows);
    this.#backoff = connection.backoff({ ...options, signal: this.#over.signal });
    options.signal?.addEventListener("abort", () => this.detach(), { signal: this.#over.signal });
    if (options.signal?.aborted) this.detach();
    this.ended = this.#run();
  }

  async write(input: string | Uint8Array): Promise<void> {
    const bytes = typeof input === "string" ? new TextEncoder().encode(input) : input;
    if (this.#over.signal.aborted || this.#input.isFull) this.#options.onNotice?.(inputDropped(bytes.length));
    else await this.#input.add(bytes);
  }

  resize(cols: number, rows: number): void {
    this.#size = sizeOf(cols, rows);
    if (this.#attempt?.isOpen) this.#send({ action: "resize", ...this.#size });
  }

  detach(): void {
    this.#over.abort();
    this.#attempt?.end({ reason: "detached" });
  }

  kill(): void {
    this.#isKilled = true;
    if (this.#attempt?.isOpen) this.#send({ action: "kill" });
  }

  async #run(): Promise<TerminalEnd> {
    try {
      for (;;) {
        try {
          return await this.#connect();
        } catch (error) {
          if (!(error instanceof TurnholdError)) throw error;
          await this.#backoff.after(error);
          this.#options.onState?.("reconnecting");
        }
      }
    } catch (cause) {
      if (this.#over.signal.aborted) return { reason: "detached" };
      if (cause instanceof TurnholdError) return { reason: "error", error: cause };
      return { reason: "error", error: new TurnholdError("invalid_request", messageOf(cause), { cause }) };
    } finally {
      this.#over.abort();
      this.#input.discard(this.#options.onNotice);
    }
  }

  async #connect(): Promise<TerminalEnd> {
    const { url: base, silenceMs } = this.#connection;
    const { token, headers } = await this.#connection.credentials();
    this.#over.signal.throwIfAborted();
    const attempt = { token, isSignedIn: false, isOpen: false, wasHeard: true, unacknowledged: 0 } as Attempt;
    const outcome = new Promise<TerminalEnd>((end, fail) => Object.assign(attempt, { end, fail }));
    this.#attempt = attempt;
    const message = (data: string | ArrayBuffer): void => {
      attempt.wasHeard = true;
      this.#take(attempt, data).catch(attempt.fail);
    };
    attempt.socket = await openSocket({ base, path: this.#path, headers }, { message, failed: attempt.fail });
    // By rounds and not by the clock, since a hidden tab's timers run late.
    const heartbeat = setInterval(() => {
      if (attempt.wasHeard) this.#send({ action: "ping" });
      else attempt.fail(unreachable(base, "it fell silent"));
      attempt.wasHeard = false;
    }, silenceMs / 2);
    try {
      return await outcome;
    } finally {
      clearInterval(heartbeat);
      attempt.socket.close(!attempt.wasHeard);
      this.#attempt = undefined;
      const inDoubt = this.#input.disconnect();
      if (inDoubt > 0) this.#options.onNotice?.(inputInDoubt(inDoubt));
    }
  }

  async #take(attempt: Attempt, data: string | ArrayBuffer): Promise<void> {
    if (typeof data === "string") return this.#act(attempt, JSON.parse(data));
    this.#offset = (this.#offset ?? 0) + data.byteLength;
    const bytes = data.byteLength;
    await this.#options.onOutput(new Uint8Array(data));
    attempt.unacknowledged += bytes;
    if (attempt !== this.#attempt || attempt.unacknowledged < ACKNOWLEDGE_BYTES) return;
    this.#send({ action: "acknowledge", bytes: attempt.unacknowledged });
    attempt.unacknowledged = 0;
  }

  #act(attempt: Attempt, frame: TerminalFrame): void {
    switch (frame.event) {
      case "connected":
        if (attempt.token) this.#send({ action: "authenticate", token: attempt.token.trim() });
        else if (frame.requires_auth) throw unauthenticated("This server needs a token. Pass one as token.");
        else this.#open();
        break;
      case "authenticated":
        attempt.isSignedIn = true;
        this.#open();
        break;
      case "auth_error":
        // The server closes the socket, and the next one has a fresh token.
        if (attempt.isSignedIn && frame.reason === "token_expired") break;
        throw unauthenticated(frame.error, frame.reason);
      case "opened":
        this.#opened(attempt, frame.offset);
        break;
      case "skipped":
        this.#goOnAt(frame.offset);
        break;
      case "notice":
        if (frame.index <= this.#lastNotice) break;
        this.#lastNotice = frame.index;
        this.#options.onNotice?.({ kind: "computer", message: frame.message });
        break;
      case "input_lost":
        this.#input.settle(frame.bytes);
        this.#options.onNotice?.({ kind: "input_lost", bytes: frame.bytes, message: frame.message });
        break;
      case "received":
        this.#input.settle(frame.bytes);
        break;
      case "exit":
        attempt.end({ reason: "exit", exitCode: frame.exit_code });
        break;
      case "ended":
        attempt.end({ reason: "error", error: new TurnholdError(frame.error_type, frame.error) });
        break;
      case "error": {
        const { status, error, error_type: code = CODE_OF[status] ?? "invalid_request" } = frame;
        throw new TurnholdError(code, error, { status });
      }
    }
  }

  #open(): void {
    const create = this.#options.terminalId === undefined && this.#offset === undefined;
    const resumed = { terminal_id: this.id, create, offset: this.#offset };
    this.#send({ action: "open", ...resumed, ...this.#size, acknowledges: true });
  }

  #opened(attempt: Attempt, offset: number): void {
    attempt.isOpen = true;
    this.#backoff.renew();
    this.#goOnAt(offset);
    // It may have changed while the computer woke.
    this.#send({ action: "resize", ...this.#size });
    this.#input.connect((bytes) => attempt.socket?.send(bytes));
    if (this.#isKilled) this.#send({ action: "kill" });
    this.#options.onState?.("open");
  }

  #goOnAt(offset: number): void {
    const missed = offset - (this.#offset ?? offset);
    this.#offset = offset;
    if (missed > 0) this.#options.onNotice?.(outputSkipped(missed));
  }

  #send(action: SentTerminalAction): void {
    this.#attempt?.socket?.send(JSON.stringify(action));
  }
}

function unauthenticated(message: string, reason?: TurnholdError["reason"]): TurnholdError {
  return new TurnholdError("unauthenticated", message, { status: 401, reason });
}
