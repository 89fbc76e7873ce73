import { createInterface } from "node:readline/promises";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import type { RunRef } from "../client/types.js";
import type { Approval } from "../core/run.js";
import { HARNESSES } from "../harness/definitions.js";
import type { WireEvent } from "../wire/event-schemas.js";
import type { AgentClient, AgentClientFlags } from "./agent-client.js";
import { continueLine } from "./command-lines.js";
import type { TurnStop } from "./interrupt.js";
import { outcomeOf, type RunOutcome } from "./outcome.js";
import { showStopped, showTurn, type WireCall } from "./show-turn.js";
import { note } from "./terminal.js";

export interface ShownRun {
  outcome: RunOutcome;
  /** Absent if the events stopped before the run did. */
  run?: RunRef | undefined;
}

/** Resolves with a line, or with nothing at the end of the input. */
export type ReadLine = (question: string, signal: AbortSignal) => Promise<string | undefined>;

const TYPED_AHEAD_MS = 100;

/** Resolves once all that the terminal has kept is read. A "y" typed before a call was shown is no answer to it. */
export async function pastTypedAhead(input: NodeJS.ReadableStream = process.stdin): Promise<void> {
  await sleep(TYPED_AHEAD_MS);
  // A process that was held up gets its timer before its input, and a terminal gives one line for each read.
  let more = true;
  const onData = (): boolean => (more = true);
  input.on("data", onData);
  while (more) {
    more = false;
    await setImmediate();
  }
  input.off("data", onData);
}

const askAtTerminal: ReadLine = async (question, signal) => {
  if (!process.stdin.isTTY) return undefined;
  // Not as a terminal, so that Ctrl-C stays a signal.
  const lines = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
  const ended = new Promise<undefined>((resolve) => lines.once("close", () => resolve(undefined)));
  const answered = pastTypedAhead().then(() => lines.question(question, { signal }));
  return Promise.race([answered, ended]).finally(() => lines.close());
};

/** Whole and escaped: a person must see all that they approve. */
export function shownCall({ tool_name: name, tool_args: args }: WireCall): string {
  return `${JSON.stringify(name)} with ${JSON.stringify(args, null, 2)}`.replace(
    /[\p{Cf}\p{Zl}\p{Zp}\u007f-\u009f]/gu,
    (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`,
  );
}

async function answersTo(calls: WireCall[], ask: ReadLine, signal: AbortSignal): Promise<Approval[] | undefined> {
  const approvals: Approval[] = [];
  for (const call of calls) {
    note(`The agent wants to call ${shownCall(call)}`);
    const line = (await ask("Approve? (y, n, or a reason to deny) ", signal).catch(() => undefined))?.trim();
    if (line === undefined) return undefined;
    const approved = /^y(es)?$/i.test(line);
    approvals.push({
      callId: call.tool_call_id,
      approved,
      note: approved || /^(no?)?$/i.test(line) ? undefined : line,
    });
  }
  return approvals;
}

async function printRun(agent: AgentClient, events: AsyncIterable<WireEvent>, stop: TurnStop): Promise<ShownRun> {
  let last: RunRef | undefined;
  for await (last of events);
  let run = last && (await agent.read(last));
  if (run?.status === "PAUSED" && stop.either.aborted) run = await agent.endPaused(run, stop);
  process.stdout.write(`${JSON.stringify(run)}\n`);
  return { outcome: run ? outcomeOf(run) : "ERROR", run };
}

interface ShowOptions {
  stop: TurnStop;
  /** As the user gave them. */
  flags: AgentClientFlags;
  json?: boolean | undefined;
  ask?: ReadLine;
}

/**
 * Shows a run to its end, asking about each call that waits for an approval. With no answer, it stays paused. With
 * `json` it asks nothing, and prints only the run.
 */
export async function showToEnd(
  agent: AgentClient,
  events: AsyncIterable<WireEvent>,
  { stop, flags, json, ask = askAtTerminal }: ShowOptions,
): Promise<ShownRun> {
  if (json) return printRun(agent, events, stop);
  let end = await showTurn(events, agent.rollsBack);
  while (end.outcome === "PAUSED") {
    const approvals = await answersTo(end.calls, ask, stop.either);
    if (stop.either.aborted) {
      const run = await agent.endPaused(end.run, stop);
      showStopped(run, agent.rollsBack);
      return { outcome: outcomeOf(run), run };
    }
    if (!approvals) {
      // Ctrl-D leaves the cursor behind the question.
      if (process.stdin.isTTY) note("");
      note(`Paused. To go on, with --approve or --deny: ${continueLine(end.run.session_id, flags)} --approve`);
      const live = Object.values(HARNESSES).flatMap(({ pause, title }) => (pause === "live" ? title : []));
      note(`${live.join(", ")}, and any agent without a sandbox, can wait only while its process lives.`);
      break;
    }
    end = await showTurn(agent.answer(end.run, approvals, stop), agent.rollsBack);
  }
  return end;
}
