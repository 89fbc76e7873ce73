import type { RunRef } from "../client/types.js";
import type { WireEvent } from "../wire/event-schemas.js";
import { brief, complain, count, duration, note, printable } from "./terminal.js";

const SHOWN_OUTPUT_LINES = 5;
const SHOWN_FILES = 20;
const LINE_WIDTH = 160;
const QUOTE_WIDTH = 40;
const QUIET_START_MS = 3_000;

type Completed = Extract<WireEvent, { event: "RunCompleted" }>;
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

function fileLines({ changed_files: files = [], changed_file_count: total = 0 }: Completed): string[] {
  const lines = files
    .slice(0, SHOWN_FILES)
    .map(({ change, path }) => `${change[0]?.toUpperCase()} ${brief(path, LINE_WIDTH)}`);
  return total > lines.length ? [...lines, `… ${count(total - lines.length, "more file")}`] : lines;
}

function warningLines({ metadata }: Completed): string[] {
  const { warnings = [] } = metadata as { warnings?: string[] };
  return warnings.map((warning) => `Warning: ${warning}`);
}

function summary({ metrics, metadata, session_id }: Completed, ms: number): string {
  const { sandbox, scripted } = metadata as { sandbox?: { resumed: boolean }; scripted?: boolean };
  const path = sandbox ? (sandbox.resumed ? "warm" : "cold") : "on the host";
  const tokens = scripted
    ? "scripted model"
    : `${count(metrics.input_tokens, "token")} in, ${metrics.output_tokens} out`;
  return `[session ${session_id}, ${path}, ${duration(ms)}, ${tokens}]`;
}

export function noteCancelled(rollsBack: boolean): void {
  note(rollsBack ? "Cancelled. The session is as it was before this turn." : "Cancelled.");
}

/** Where a run's events left it. */
export type ShownEnd =
  { status: "COMPLETED" | "CANCELLED" | "ERROR" } | { status: "PAUSED"; run: RunRef; calls: WireCall[] };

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
        case "CustomEvent":
          if (event.name === "RunRetried") note(`${event.reason} Starting the turn again.`);
          if (event.name === "RunContentRetracted") {
            streamed = Math.max(0, streamed - (event.length ?? 0));
            note(`${event.reason} Disregard it, from "${brief(event.text ?? "", QUOTE_WIDTH)}" on.`);
          }
          if (event.name === "EgressRefused")
            note(`Refused a connection to ${event.host}:${event.port} (${event.reason}). See --allow-host.`);
          break;
        case "RunPaused":
          return { status: "PAUSED", run: event, calls: event.tools };
        case "RunCompleted": {
          const { content } = event;
          if (streamed === 0 && content)
            process.stdout.write(`${printable(typeof content === "string" ? content : JSON.stringify(content))}\n`);
          for (const line of warningLines(event)) complain(line);
          for (const line of [...fileLines(event), summary(event, performance.now() - started)]) note(line);
          return { status: "COMPLETED" };
        }
        case "RunCancelled":
          noteCancelled(rollsBack);
          return { status: "CANCELLED" };
        case "RunError":
          complain(`${event.error_type}: ${event.content}`);
          return { status: "ERROR" };
      }
    }
    return { status: "ERROR" };
  } finally {
    clearTimeout(waiting);
  }
}
