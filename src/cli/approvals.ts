import { createInterface } from "node:readline/promises";
import type { ExternalAgent } from "../components/external-agent.js";
import type { Approval, Run, RunEvent, RunStatus, ToolCall } from "../protocol/run.js";
import { wireRun } from "../protocol/wire/run.js";
import { EXIT_CANCELLED } from "./interrupt.js";
import { showTurn } from "./show-turn.js";
import { note } from "./terminal.js";

const EXIT_PAUSED = 3;

export const EXIT_CODES: Record<RunStatus, number> = {
  COMPLETED: 0,
  CANCELLED: EXIT_CANCELLED,
  PAUSED: EXIT_PAUSED,
  ERROR: 1,
  PENDING: 1,
  RUNNING: 1,
};

/** Resolves with a line, or with nothing at the end of the input. */
export type Ask = (question: string, signal: AbortSignal) => Promise<string | undefined>;

/** Undefined if nobody is there to be asked. */
export function askAtTerminal(): Ask | undefined {
  if (!process.stdin.isTTY) return undefined;
  return (question, signal) => {
    // Not as a terminal, so that Ctrl-C stays a signal.
    const lines = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
    const ended = new Promise<undefined>((resolve) => lines.once("close", () => resolve(undefined)));
    return Promise.race([lines.question(question, { signal }), ended]).finally(() => lines.close());
  };
}

/** Whole and escaped: a person must see all that they approve. */
function showCall({ name, args }: ToolCall): void {
  const text = JSON.stringify(args, null, 2).replace(
    /[\p{Cf}\u007f-\u009f]/gu,
    (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`,
  );
  note(`The agent wants to call ${JSON.stringify(name)} with ${text}`);
}

async function answersTo(
  calls: ToolCall[],
  ask: Ask | undefined,
  signal: AbortSignal,
): Promise<Approval[] | undefined> {
  const approvals: Approval[] = [];
  for (const call of calls) {
    showCall(call);
    const line = (await ask?.("Approve? (y, n, or a reason to deny) ", signal).catch(() => undefined))?.trim();
    if (line === undefined) return undefined;
    const approved = /^y(es)?$/i.test(line);
    approvals.push({ callId: call.id, approved, note: approved || /^(no?)?$/i.test(line) ? undefined : line });
  }
  return approvals;
}

/** Shows a run to its end, asking about each call that waits for an approval. With no answer, it stays paused. */
export async function seeThrough(
  agent: Pick<ExternalAgent, "cancel" | "continueStream">,
  events: AsyncIterable<RunEvent>,
  { sandboxed, signal, ask }: { sandboxed: boolean; signal: AbortSignal; ask: Ask | undefined },
): Promise<RunStatus> {
  let end = await showTurn(events, sandboxed);
  while (end.status === "PAUSED") {
    const approvals = await answersTo(end.calls, ask, signal);
    if (signal.aborted) return (await agent.cancel(end.runId)).status;
    if (!approvals) {
      note(`Paused. To go on: turnhold continue --session ${end.sessionId} --approve (or --deny)`);
      note("Codex, and any agent without a sandbox, can wait only while its process lives.");
      break;
    }
    end = await showTurn(agent.continueStream(end.runId, approvals, { signal }), sandboxed);
  }
  return end.status;
}

/** For `--json`. Gives the exit code. */
export function printRun({ name }: { name: string }, run: Run): number {
  process.stdout.write(`${JSON.stringify(wireRun(run, name))}\n`);
  return EXIT_CODES[run.status];
}
