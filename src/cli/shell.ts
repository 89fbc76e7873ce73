import { sizeOf, type TerminalEnd, type TerminalNotice } from "../core/terminal.js";
import type { AgentClient, AgentClientFlags } from "./agent-client.js";
import { withAgentClient } from "./choose-agent.js";
import { reattachLine } from "./command-lines.js";
import { EXIT_CANCELLED, onAbort, stopRequest } from "./interrupt.js";
import { DETACH_KEYS, PipedInput, passKeys } from "./shell-input.js";
import { note, printable } from "./terminal.js";

export interface ShellFlags extends AgentClientFlags {
  terminal?: string;
}

/** On a line of its own, in raw mode too. */
function announce(message: string): void {
  const line = `[turnhold] ${printable(message)}`;
  process.stderr.write(process.stderr.isTTY ? `\r\n${line}\r\n` : `${line}\n`);
}

async function runShell(agent: AgentClient, session: string, flags: ShellFlags): Promise<number> {
  const { stdin, stdout } = process;
  let piped: PipedInput | undefined;
  let isReconnecting = false;
  const terminal = await agent.terminal(session, {
    terminalId: flags.terminal,
    ...sizeOf(stdout.columns, stdout.rows),
    onOutput: (bytes) => new Promise((resolve) => stdout.write(bytes, () => resolve())),
    onNotice(notice: TerminalNotice) {
      if (notice.kind !== "input_lost" || notice.bytes > (piped?.addedBytes ?? 0)) announce(notice.message);
    },
    onState(state) {
      if (isReconnecting !== (state === "reconnecting")) announce(isReconnecting ? "Connected." : "Reconnecting.");
      isReconnecting = state === "reconnecting";
    },
  });
  const reattach = `To reattach: ${reattachLine(session, terminal.id, flags)}`;
  if (stdin.isTTY) note(`Terminal ${terminal.id} of session ${session}. ${DETACH_KEYS} detaches.`);
  else piped = new PipedInput(terminal);
  const restore = stdin.isTTY ? passKeys(terminal) : undefined;
  const stop = stopRequest();
  onAbort(stop.signal, () => terminal.detach());
  // A reader that has gone, such as `head`.
  stdout.once("error", () => terminal.detach());
  const end: TerminalEnd = await terminal.ended;
  stop.release();
  restore?.();
  piped?.stop();
  if (end.reason === "exit") return end.exitCode;
  if (end.reason === "error") {
    note(end.error.code === "server_unreachable" ? `\n${reattach}` : "");
    throw end.error;
  }
  note(agent.isServed ? `\nDetached. ${reattach}` : "\nDetached. With no server running, the shell ends here.");
  return stop.signal.aborted ? EXIT_CANCELLED : 0;
}

/** `turnhold shell`. Resolves with the shell's exit code. With no server, closing the database commits the edits. */
export function shellCommand(session: string, flags: ShellFlags): Promise<number> {
  return withAgentClient({ ...flags, session }, (agent) => runShell(agent, session, flags), { callsModel: false });
}
