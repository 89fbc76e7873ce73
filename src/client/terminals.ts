import type { Terminal, TerminalEnd, TerminalNotice } from "../core/terminal.js";
import type { ServerConnection } from "./connection.js";
import { RemoteTerminal, type TerminalOptions } from "./remote-terminal.js";

export type { Terminal, TerminalEnd, TerminalNotice, TerminalOptions };

/** Shells in sessions' computers. */
export class TerminalsClient {
  readonly #connection: ServerConnection;

  /** @internal */
  constructor(connection: ServerConnection) {
    this.#connection = connection;
  }

  /**
   * Starts a shell, or reattaches to one. It returns at once, and reconnects by itself. A refusal comes in `ended`.
   *
   * @example
   * const terminal = client.terminals.open("s1", {
   *   cols: xterm.cols,
   *   rows: xterm.rows,
   *   onOutput: (bytes) => new Promise((done) => xterm.write(bytes, done)),
   * });
   * xterm.onData((text) => terminal.write(text));
   */
  open(sessionId: string, options: TerminalOptions): Terminal {
    return new RemoteTerminal(this.#connection, sessionId, options);
  }
}
