import type { Duplex } from "node:stream";
import { newTerminalId, TerminalLink } from "../../agents/terminal-link.js";
import { Backlog } from "../../core/backlog.js";
import { TurnholdError } from "../../core/errors.js";
import type { Session } from "../../core/session.js";
import { onBehalfOf } from "../../db/connection/requester.js";
import { type TerminalAction, type TerminalFrame, terminalActionSchema } from "../../wire/terminal.js";
import { authorize, type Caller, owns } from "../access/caller.js";
import { type Allowance, userOf } from "../http/allowance.js";
import { readParams } from "../http/route.js";
import { TERMINAL_PATH } from "../listen-address.js";
import { requireOwnUser } from "../routes/sessions/acting-agent.js";
import { noSuchSession, sessionAccess, visibleSession } from "../routes/sessions/lookup.js";
import { type OwnAction, readAction, SocketConnection } from "../socket/connection.js";
import { OutputWindow } from "./output-window.js";

type Action = OwnAction<TerminalAction> | { action: "input"; bytes: Buffer };

/** Credentials are checked anew for input and output, but not for every key: the application's check may be a query. */
const RECHECK_MS = 5000;
const [NORMAL_CLOSURE, POLICY_VIOLATION] = [1000, 1008];

/** A socket of `/sessions/{id}/terminal`: one viewer of one terminal. It closes when either has ended. */
export class TerminalConnection extends SocketConnection<Action> {
  readonly #over = new AbortController();
  readonly #signal = AbortSignal.any([this.peer.signal, this.#over.signal]);
  #open: { session: Session; link: TerminalLink; memory: Allowance } | undefined;
  #window: OutputWindow | undefined;
  #checkedAt = 0;

  /** The shell runs on, or ends with its computer. */
  async settled(): Promise<void> {}

  protected read(bytes: Buffer, isBinary: boolean): Action | TerminalAction {
    return isBinary ? { action: "input", bytes } : readAction(terminalActionSchema, bytes, isBinary);
  }

  protected async act(action: Action, memory: Allowance): Promise<void> {
    if (action.action === "open") return this.#start(action, memory);
    if (!this.#open) throw new TurnholdError("invalid_request", "No terminal is open. Send the action open first.");
    await this.#recheck();
    if (this.#signal.aborted) return;
    const { link } = this.#open;
    if (action.action === "input") await link.write(action.bytes);
    else if (action.action === "resize") link.resize(action);
    else if (action.action === "acknowledge") this.#window?.acknowledge(action.bytes);
    else link.kill();
  }

  protected async restrictTo(caller: Caller): Promise<void> {
    if (!this.#open) return;
    const { session } = this.#open;
    try {
      authorize(caller, sessionAccess("exec"), () => session.sessionId);
      if (!owns(caller, session)) throw noSuchSession(session.sessionId);
      requireOwnUser(caller, session.userId);
      this.#checkedAt = performance.now();
    } catch (error) {
      await this.#fail(error, POLICY_VIOLATION);
    }
  }

  protected override uses(memory: Allowance): boolean {
    return memory === this.#open?.memory;
  }

  async #start(sent: Extract<Action, { action: "open" }>, memory: Allowance): Promise<void> {
    if (this.#open) throw new TurnholdError("invalid_request", "This socket has its terminal. Open another socket.");
    const { service, sql, onError, allowances } = this.context;
    const { request, caller } = await this.signIn.current();
    const param = readParams(TERMINAL_PATH, request);
    authorize(caller, sessionAccess("exec"), param);
    // A terminal counts as a request that is open.
    memory.belongsTo(userOf(caller));
    const session = await onBehalfOf(memory.user, () =>
      visibleSession({ request, caller, memory, param, sql, onError }),
    );
    requireOwnUser(caller, session.userId);
    memory.keepOnly(0);
    this.#checkedAt = performance.now();
    if (sent.acknowledges) this.#window = new OutputWindow();
    const { terminal_id: terminalId = newTerminalId(), cols, rows, offset } = sent;
    // A viewer that is cut off can reattach, and goes on where it was.
    const backlog = new Backlog(allowances.memory, session.userId, this.peer.terminate);
    const watched = (stream: Duplex | undefined): Duplex | undefined => {
      backlog.watch(stream);
      return stream;
    };
    void this.peer.closed.then(backlog.close);
    const link = new TerminalLink(
      { terminalId, create: sent.create || sent.terminal_id === undefined, cols, rows, offset },
      {
        attach: (call, options) => service.attach(session, call, options).then(watched),
        emit: (message) => this.#emit(message),
        signal: this.#signal,
      },
    );
    this.#open = { session, link, memory };
    // Not awaited: pings and input have to be answered while the computer wakes.
    void link.done
      .then(
        () => this.peer.close(NORMAL_CLOSURE, "The terminal has ended."),
        (error: unknown) => this.#fail(error, NORMAL_CLOSURE),
      )
      .finally(() => memory.close());
  }

  async #recheck(): Promise<void> {
    if (this.#signal.aborted || performance.now() - this.#checkedAt <= RECHECK_MS) return;
    await this.signIn.current().then(
      ({ caller }) => this.restrictTo(caller),
      (error: unknown) => this.#fail(error, POLICY_VIOLATION),
    );
  }

  async #emit(message: TerminalFrame | Buffer): Promise<void> {
    if (Buffer.isBuffer(message)) {
      await this.#recheck();
      if (this.#signal.aborted) return;
    }
    await this.peer.stream(message);
    if (Buffer.isBuffer(message)) await this.#window?.take(message.length, this.#signal);
  }

  async #fail(error: unknown, code: number): Promise<void> {
    if (this.#signal.aborted) return;
    this.#over.abort();
    // Not awaited, or a client that does not read would never be closed.
    void this.report(error);
    await this.peer.close(code, "The terminal is not open.");
  }
}
