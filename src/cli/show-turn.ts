import type { RunEvent, RunFiles, ToolCall } from "../protocol/run.js";
import { brief, complain, count, duration, note, printable } from "./terminal.js";

const SHOWN_OUTPUT_LINES = 5;
const LINE_WIDTH = 160;
const QUIET_START_MS = 3_000;

export function callLine({ name, args }: ToolCall): string {
  const subject = [args.command, args.cmd, args.file_path, args.path, args.pattern].find(
    (arg) => typeof arg === "string",
  );
  return `> ${name}: ${brief(subject ?? JSON.stringify(args), LINE_WIDTH)}`;
}

function outputLines(result: string, isError: boolean): string[] {
  const lines = result.trim() ? result.trimEnd().split("\n") : [];
  const shown = lines
    .slice(0, SHOWN_OUTPUT_LINES)
    .map((line) => (line.length > LINE_WIDTH ? brief(line, LINE_WIDTH) : line));
  if (lines.length > shown.length) shown.push(`… ${count(lines.length - shown.length, "more line")}`);
  if (isError) shown.push("(failed)");
  return shown.map((line) => `  ${line}`);
}

const MARKS = { added: "A", modified: "M", deleted: "D" };
const SHOWN_FILES = 20;

function fileLines({ changedFiles = [], changedFileCount = 0 }: RunFiles): string[] {
  const lines = changedFiles
    .slice(0, SHOWN_FILES)
    .map(({ change, path }) => `${MARKS[change]} ${brief(path, LINE_WIDTH)}`);
  return changedFileCount > lines.length
    ? [...lines, `… ${count(changedFileCount - lines.length, "more file")}`]
    : lines;
}

/** Where a run's events left it. */
export type TurnEnd =
  | { status: "COMPLETED" | "CANCELLED" | "ERROR" }
  | { status: "PAUSED"; runId: string; sessionId: string; calls: ToolCall[] };

/** Prints a turn as it happens: its text on standard output, its tool calls and its end on standard error. */
export async function showTurn(events: AsyncIterable<RunEvent>, sandboxed: boolean): Promise<TurnEnd> {
  const started = performance.now();
  const waiting = setTimeout(() => note("Waiting for an earlier turn of this session."), QUIET_START_MS);
  const rolledBack = sandboxed ? " The session is as it was before this turn." : "";
  let midLine = false;
  let streamed = false;
  try {
    for await (const event of events) {
      clearTimeout(waiting);
      if (event.type === "RunContent") {
        process.stdout.write(printable(event.content));
        midLine = !event.content.endsWith("\n");
        streamed = true;
        continue;
      }
      if (midLine) process.stdout.write("\n");
      midLine = false;
      switch (event.type) {
        case "ToolCallStarted":
          note(callLine(event.tool));
          break;
        case "ToolCallCompleted":
          for (const line of outputLines(event.tool.result, event.tool.isError)) note(line);
          break;
        case "RunRetried":
          note(`${event.error.message} Starting the turn again.`);
          break;
        case "EgressRefused":
          note(
            `Refused a connection to ${event.host}:${event.port} (${event.reason}). To allow it: --allow-host ${event.host}`,
          );
          break;
        case "RunPaused":
          return { status: "PAUSED", runId: event.runId, sessionId: event.sessionId, calls: event.tools };
        case "RunCompleted": {
          const { usage, metadata, content, sessionId } = event;
          if (!streamed && content) process.stdout.write(`${printable(content)}\n`);
          for (const line of fileLines(event)) note(line);
          const path = metadata.sandbox ? (metadata.sandbox.resumed ? "warm" : "cold") : "on the host";
          const tokens = metadata.scripted
            ? "scripted model"
            : `${count(usage.inputTokens, "token")} in, ${usage.outputTokens} out`;
          note(`[session ${sessionId}, ${path}, ${duration(performance.now() - started)}, ${tokens}]`);
          return { status: "COMPLETED" };
        }
        case "RunCancelled":
          note(`Cancelled.${rolledBack}`);
          return { status: "CANCELLED" };
        case "RunError":
          complain(`${event.error.code}: ${event.error.message}`);
          return { status: "ERROR" };
      }
    }
    return { status: "ERROR" };
  } finally {
    clearTimeout(waiting);
  }
}
