import { TurnholdError } from "../core/errors.js";
import type { WireEvent } from "../wire/event-schemas.js";
import type { AgentClient, AgentClientFlags } from "./agent-client.js";
import { withAgentClient } from "./choose-agent.js";
import { EXIT_CANCELLED, interruptible } from "./interrupt.js";
import { shellLine } from "./shell-line.js";
import { complain, note, printable, printJson } from "./terminal.js";

export interface ExecFlags extends AgentClientFlags {
  cwd?: string;
  env?: string[];
  timeout?: number;
  json?: boolean;
}

/** As `timeout` and `docker run` have them, since every lower code may be the command's own. */
const EXIT_TIMED_OUT = 124;
const EXIT_FAILED = 125;

function variablesIn(pairs: string[] | undefined): Record<string, string> | undefined {
  const entryOf = (pair: string): [string, string] => {
    const at = pair.indexOf("=");
    if (at > 0) return [pair.slice(0, at), pair.slice(at + 1)];
    throw new TurnholdError("invalid_request", `--env takes NAME=value, and was given ${JSON.stringify(pair)}.`);
  };
  return pairs && Object.fromEntries(pairs.map(entryOf));
}

/** Waits for a slow reader. A pipe gets the text as it is, since it may be data. */
function write(to: NodeJS.WriteStream, text: string): Promise<unknown> {
  return new Promise((resolve) => to.write(to.isTTY ? printable(text) : text, resolve));
}

async function show(event: WireEvent): Promise<void> {
  if (event.event === "RunError") return complain(`${event.error_type}: ${event.content}`);
  if (event.event === "RunCancelled") return note("Cancelled. The session is as it was before the command.");
  if (event.event === "RunCompleted") {
    const { warnings } = event.metadata;
    for (const warning of Array.isArray(warnings) ? warnings : []) complain(`Warning: ${warning}`);
    if (event.exec?.timed_out) complain("The command was killed after its --timeout. Its changes so far are kept.");
    if (event.stop_reason) note("Interrupted. The command's changes so far are kept.");
  }
  if (event.event !== "CustomEvent") return;
  if (event.name === "ExecOutput") await write(process[event.stream], event.output);
  else if (event.name === "WorkspaceProgress") note(event.message);
  else if (event.name === "EgressRefused") note(`Not let out to ${event.host}:${event.port} (${event.reason}).`);
  else if (event.name === "RunRetried") note(`${event.reason} The command was rolled back, and starts again.`);
}

function exitCodeOf(last: WireEvent | undefined): number {
  if (last?.event === "RunCancelled") return EXIT_CANCELLED;
  if (last?.event !== "RunCompleted" || !last.exec) return EXIT_FAILED;
  return last.exec.timed_out ? EXIT_TIMED_OUT : last.exec.exit_code;
}

/** `turnhold exec`. One word is a shell line, and several are a program and its arguments. Resolves with the exit code. */
export function execCommand(session: string, words: string[], given: ExecFlags): Promise<number> {
  const { cwd, env, timeout: timeoutSeconds, json, ...flags } = given;
  const command = words.length > 1 ? shellLine(words) : words.join("");
  const request = { command, cwd, env: variablesIn(env), timeoutSeconds };
  const work = (agent: AgentClient): Promise<number> =>
    interruptible(true, async (stop) => {
      let last: WireEvent | undefined;
      for await (last of agent.exec(session, request, stop)) if (!json) await show(last);
      if (json && last) printJson(await agent.read(last));
      return exitCodeOf(last);
    });
  return withAgentClient({ ...flags, session }, work, { warmSeconds: 0, callsModel: false });
}
