import type { RunRef } from "../client/types.js";
import type { WireEvent } from "../wire/event-schemas.js";
import type { WireRun } from "../wire/run.js";
import { brief, complain, count, duration, note, printable } from "./terminal.js";

const SHOWN_OUTPUT_LINES = 5;
export const SHOWN_FILES = 20;
const LINE_WIDTH = 160;
const QUOTE_WIDTH = 40;
const QUIET_START_MS = 3_000;

type Completed = Extract<WireEvent, { event: "RunCompleted" }>;
type Custom = Extract<WireEvent, { event: "CustomEvent" }>;
export type WireCall = Extract<WireEvent, { event: "ToolCallStarted" }>["tool"];

function callLine({ tool_name: name, tool_args: args }: WireCall): string {
  const subject = [args.command, args.cmd, args.file_path, args.path, args.pattern].find(
    (arg) => typeof arg === "string",
  );
  return `> ${name}: ${brief(subject ?? JSON.stringify(args), LINE_WIDTH)}`;
}

function outputLines({ result, tool_call_error: isError, confirmed, confirmation_note: why }: WireCall): string[] {
  if (confirmed === false) return [why ? `  (denied: ${brief(why, LINE_WIDTH)})` : "  (denied)"];
  const lines = result?.trim() ? result.trimEnd().split("\n") : [];
  const shown = lines
    .slice(0, SHOWN_OUTPUT_LINES)
    .map((line) => (line.length > LINE_WIDTH ? brief(line, LINE_WIDTH) : line));
  if (lines.length > shown.length) shown.push(`… ${count(lines.length - shown.length, "more line")}`);
  if (isError) shown.push("(failed)");
  return shown.map((line) => `  ${line}`);
}

export function changeLine({ change, path }: { change: string; path: string }): string {
  return `${change[0]?.toUpperCase()} ${brief(path, LINE_WIDTH)}`;
}

function fileLines(run: Pick<WireRun, "changed_files" | "changed_file_count">): string[] {
  const { changed_files: files = [], changed_file_count: total = 0 } = run;
  const lines = files.slice(0, SHOWN_FILES).map(changeLine);
  return total > lines.length ? [...lines, `… ${count(total - lines.length, "more file")}`] : lines;
}

function warningLines({ metadata }: Completed): string[] {
  const { warnings = [] } = metadata as { warnings?: string[] };
  return warnings.map((warning) => `Warning: ${warning}`);
}

function summary({ metrics, metadata, session_id, stop_reason }: Completed, ms: number): string {
  const { sandbox, scripted } = metadata as { sandbox?: { resumed: boolean }; scripted?: boolean };
  // Only a turn in a sandbox can be interrupted, and it may be committed with no computer.
  const path = sandbox ? (sandbox.resumed ? "warm" : "cold") : stop_reason ? "from a savepoint" : "on the host";
  const tokens = scripted
    ? "scripted model"
    : `${count(metrics.input_tokens, "token")} in, ${metrics.output_tokens} out`;
  return `[session ${session_id}, ${path}, ${duration(ms)}, ${tokens}]`;
}

function resumedLine({ reason, error_type, void_tool_calls: calls = [] }: Custom): string | undefined {
  // A handover loses nothing.
  if (!error_type) return undefined;
  const undone = calls.length > 0 ? `, which is before the last ${count(calls.length, "tool call")}` : "";
  return `${reason} Going on from the last savepoint${undone}.`;
}

function customLine(event: Custom): string | undefined {
  switch (event.name) {
    case "RunRetried":
      return `${event.reason} Starting the turn again.`;
    case "RunResumed":
      return resumedLine(event);
    case "ModelRetrying":
      return `Waiting for the model: retry ${event.retry} in ${duration((event.delay_seconds ?? 0) * 1000)}. ${event.reason}`;
    case "RunContentRetracted":
      return `${event.reason} Disregard it, from "${brief(event.text ?? "", QUOTE_WIDTH)}" on.`;
    case "EgressRefused":
      return `Refused a connection to ${event.host}:${event.port} (${event.reason}). See --allow-host.`;
  }
}

const INTERRUPTED = "Interrupted. The work so far is kept, and the next turn begins from it.";

function noteCancelled(rollsBack: boolean): void {
  note(rollsBack ? "Cancelled. The session is as it was before this turn." : "Cancelled.");
}

/** Prints the end of a run that was stopped during a pause, when its events were not being followed. */
export function showStopped(run: WireRun, rollsBack: boolean): void {
  if (run.status === "CANCELLED") noteCancelled(rollsBack);
  if (run.error_type) complain(`${run.error_type}: ${run.content}`);
  if (run.stop_reason) for (const line of [...fileLines(run), INTERRUPTED]) note(line);
}

/** Where a run's events left it. */
export type ShownEnd =
  | { outcome: "COMPLETED" | "INTERRUPTED" | "CANCELLED" | "ERROR"; run?: RunRef }
  | { outcome: "PAUSED"; run: RunRef; calls: WireCall[] };

/** Prints a turn as it happens: its text on standard output, its tool calls and its end on standard error. */
export async function showTurn(events: AsyncIterable<WireEvent>, rollsBack: boolean): Promise<ShownEnd> {
  const started = performance.now();
  const waiting = setTimeout(
    () => note("Waiting for the run to start. An earlier one may hold the session."),
    QUIET_START_MS,
  );
  let midLine = false;
  let streamed = 0;
  try {
    for await (const event of events) {
      clearTimeout(waiting);
      if (event.event === "RunContent") {
        process.stdout.write(printable(event.content));
        midLine = !event.content.endsWith("\n");
        streamed += event.content.length;
        continue;
      }
      if (midLine) process.stdout.write("\n");
      midLine = false;
      switch (event.event) {
        case "ToolCallStarted":
          note(callLine(event.tool));
          break;
        case "ToolCallCompleted":
          for (const line of outputLines(event.tool)) note(line);
          break;
        case "CustomEvent": {
          if (event.name === "RunContentRetracted") streamed = Math.max(0, streamed - (event.length ?? 0));
          const line = customLine(event);
          if (line) note(line);
          break;
        }
        case "RunPaused":
          return { outcome: "PAUSED", run: event, calls: event.tools };
        case "RunCompleted": {
          const { content } = event;
          if (streamed === 0 && content)
            process.stdout.write(`${printable(typeof content === "string" ? content : JSON.stringify(content))}\n`);
          for (const line of warningLines(event)) complain(line);
          for (const line of [...fileLines(event), summary(event, performance.now() - started)]) note(line);
          if (event.stop_reason) note(INTERRUPTED);
          return { outcome: event.stop_reason ? "INTERRUPTED" : "COMPLETED", run: event };
        }
        case "RunCancelled":
          noteCancelled(rollsBack);
          return { outcome: "CANCELLED", run: event };
        case "RunError":
          complain(`${event.error_type}: ${event.content}`);
          return { outcome: "ERROR", run: event };
      }
    }
    return { outcome: "ERROR" };
  } finally {
    clearTimeout(waiting);
  }
}
