import { attachToComputer } from "../agents/attach.js";
import type { PostgresDb } from "../agents/postgres-db.js";
import type { Runner } from "../agents/runner.js";
import { newTerminalId, TerminalLink } from "../agents/terminal-link.js";
import type { TerminalOptions } from "../client/index.js";
import { TerminalInput } from "../client/terminal-input.js";
import { TurnholdError, toFailure } from "../core/errors.js";
import { outputSkipped, sizeOf, type Terminal, type TerminalEnd } from "../core/terminal.js";
import { findSession } from "../sessions/records.js";
import type { TerminalFrame } from "../wire/terminal.js";

/** A terminal with no server between. Unless another process owns the computer, it lasts only as long as `db`. */
export async function openLocalTerminal(
  db: PostgresDb,
  runner: Runner,
  sessionId: string,
  { terminalId, cols, rows, onOutput, onNotice, onState }: TerminalOptions,
): Promise<Terminal> {
  const session = await findSession(await db.open(), sessionId);
  if (!session)
    throw new TurnholdError("session_not_found", `There is no session "${sessionId}". See: turnhold sessions`);
  const id = terminalId ?? newTerminalId();
  const detached = new AbortController();
  const input = new TerminalInput();
  let end: TerminalEnd = { reason: "detached" };
  let offset = 0;

  async function emit(message: TerminalFrame | Buffer): Promise<void> {
    if (Buffer.isBuffer(message)) {
      offset += message.length;
      return onOutput(message);
    }
    if (message.event === "opened") onState?.("open");
    if (message.event === "skipped") onNotice?.(outputSkipped(message.offset - offset));
    if ("offset" in message) offset = message.offset;
    if (message.event === "received") input.settle(message.bytes);
    if (message.event === "notice") onNotice?.({ kind: "computer", message: message.message });
    if (message.event === "input_lost") onNotice?.({ kind: "input_lost", ...message });
    if (message.event === "exit") end = { reason: "exit", exitCode: message.exit_code };
    if (message.event === "ended")
      end = { reason: "error", error: new TurnholdError(message.error_type, message.error) };
  }

  const link = new TerminalLink(
    { terminalId: id, create: terminalId === undefined, ...sizeOf(cols, rows), offset },
    {
      attach: (call, options) =>
        attachToComputer(db, { sessionId, userId: session.userId, runner: () => runner }, call, options),
      emit,
      signal: detached.signal,
    },
  );
  input.connect((bytes) => void link.write(Buffer.from(bytes)));
  const failed = (cause: unknown): TerminalEnd => {
    const { code, message } = toFailure(cause);
    return detached.signal.aborted ? end : { reason: "error", error: new TurnholdError(code, message, { cause }) };
  };
  return {
    id,
    ended: link.done.then(() => end, failed).finally(() => input.discard(onNotice)),
    write: (bytes) => input.add(Buffer.from(bytes)),
    resize: (newCols, newRows) => link.resize(sizeOf(newCols, newRows)),
    detach: () => detached.abort(),
    kill: () => link.kill(),
  };
}
