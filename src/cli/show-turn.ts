import type { RunRef } from "../client/types.js";
import type { WireEvent } from "../wire/event-schemas.js";
import type { WireRun } from "../wire/run.js";
import { type RunOutcome, STOPPED } from "./outcome.js";
import { ActivityLines, LINE_WIDTH, type WireCall } from "./show-activity.js";
import { brief, clearStatus, complain, count, duration, note, print, printPiece, showStatus } from "./terminal.js";

export const SHOWN_FILES = 20;
const QUOTE_WIDTH = 40;
const QUIET_START_MS = 3_000;

type Completed = Extract<WireEvent, { event: "RunCompleted" }>;
type Custom = Extract<WireEvent, { event: "CustomEvent" }>;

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
  const {
    sandbox,
    scripted,
    prepared_environment: environment,
  } = metadata as {
    sandbox?: { resumed: boolean };
    scripted?: boolean;
    prepared_environment?: { refreshed: boolean };
  };
  const start = environment ? `, ${environment.refreshed ? "refreshed" : "prepared"} environment` : "";
  // Only a turn in a sandbox can be interrupted, and it may be committed with no computer.
  const path = sandbox ? (sandbox.resumed ? "warm" : "cold") : stop_reason ? "from a savepoint" : "on the host";
  const tokens = scripted
    ? "scripted model"
    : `${count(metrics.input_tokens, "token")} in, ${metrics.output_tokens} out`;
  return `[session ${session_id}, ${path}${start}, ${duration(ms)}, ${tokens}]`;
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
    case "RunSteered":
      return `The agent has read: ${brief(event.steer.message, LINE_WIDTH)}`;
    case "EgressRefused":
      return `Refused a connection to ${event.host}:${event.port} (${event.reason}). See --allow-host.`;
    case "PushRefused":
      return `Refused a push to ${event.ref ?? event.url} (${event.reason}). See --allow-push.`;
  }
}

const STOP_NOTES = {
  interrupted: "Interrupted. The work so far is kept, and the next turn begins from it.",
  plan_denied: "The plan was rejected, and has not been carried out. The conversation is kept.",
};

function noteCancelled(rollsBack: boolean): void {
  note(rollsBack ? "Cancelled. The session is as it was before this turn." : "Cancelled.");
}

/** Prints the end of a run that was stopped during a pause, when its events were not being followed. */
export function showStopped(run: WireRun, rollsBack: boolean): void {
  if (run.status === "CANCELLED") noteCancelled(rollsBack);
  if (run.error_type) complain(`${run.error_type}: ${run.content}`);
  if (run.stop_reason) for (const line of [...fileLines(run), STOP_NOTES[run.stop_reason]]) note(line);
}

/** Where a run's events left it. */
export type ShownEnd =
  { outcome: Exclude<RunOutcome, "PAUSED">; run?: RunRef } | { outcome: "PAUSED"; run: RunRef; calls: WireCall[] };

/** Prints a turn's events one by one. */
class TurnView {
  readonly #started = performance.now();
  readonly #rollsBack: boolean;
  readonly #activity = new ActivityLines((line) => {
    // In a pipe, what happens beside the answer must not put a line break in it.
    if (process.stdout.isTTY) this.endLine();
    note(line);
  });
  /** What has been printed of the answer, and still holds. */
  #text = "";
  #midLine = false;

  constructor(rollsBack: boolean) {
    this.#rollsBack = rollsBack;
  }

  /** Returns where the event leaves the run, if it is the last. */
  show(event: WireEvent): ShownEnd | undefined {
    if (event.event === "CustomEvent" && event.name === "WorkspaceProgress") {
      if (process.stdout.isTTY) this.endLine();
      showStatus(event.message);
      return undefined;
    }
    clearStatus();
    if (this.#showProgress(event)) return undefined;
    this.#activity.endAside();
    this.endLine();
    switch (event.event) {
      case "CustomEvent": {
        if (event.name === "RunContentRetracted")
          this.#text = this.#text.slice(0, Math.max(0, this.#text.length - (event.length ?? 0)));
        const line = customLine(event);
        if (line) note(line);
        return undefined;
      }
      case "RunPaused":
        for (const { plan } of event.tools) if (plan && !this.#text.includes(plan.trim())) print(plan);
        return { outcome: "PAUSED", run: event, calls: event.tools };
      case "RunCompleted":
        return this.#showCompleted(event);
      case "RunCancelled":
        noteCancelled(this.#rollsBack);
        return { outcome: "CANCELLED", run: event };
      case "RunError":
        complain(`${event.error_type}: ${event.content}`);
        return { outcome: "ERROR", run: event };
    }
  }

  endLine(): void {
    if (this.#midLine) print("");
    this.#midLine = false;
  }

  /** Returns whether the event is a part of the work, rather than news of the run. */
  #showProgress(event: WireEvent): boolean {
    const activity = this.#activity;
    switch (event.event) {
      case "RunContent":
        activity.endAside();
        printPiece(event.content);
        if (event.content) this.#midLine = !event.content.endsWith("\n");
        this.#text += event.content;
        return true;
      case "ToolCallStarted":
        if (!event.tool.parent_call_id) this.endLine();
        activity.callStarted(event.tool);
        return true;
      case "ToolCallCompleted":
        activity.callCompleted(event.tool);
        return true;
      case "ReasoningContentDelta":
        activity.aside("reasoning", event.parent_call_id, event.reasoning_content);
        return true;
      case "CompressionStarted":
        activity.say(event.parent_call_id, ["Summarising the conversation, to make room."]);
        return true;
      case "CompressionCompleted":
        activity.say(event.parent_call_id, ["The conversation has been summarised."]);
        return true;
      case "CustomEvent":
        if (event.name === "ToolCallOutput") activity.callOutput(event.tool_call_id, event.output);
        else if (event.name === "ExecOutput") this.#showOutput(event.stream, event.output);
        else if (event.name === "SubagentContent") activity.aside("text", event.parent_call_id, event.text);
        else if (event.name === "TodosUpdated") activity.todos(event.parent_call_id, event.todos);
        else return event.name === "UsageUpdated";
        return true;
      default:
        return false;
    }
  }

  /** Of a command that is retried or followed. */
  #showOutput(stream: "stdout" | "stderr", output: string): void {
    if (stream === "stderr") note(output.trimEnd());
    else {
      printPiece(output);
      this.#midLine = !output.endsWith("\n");
    }
  }

  #showCompleted(event: Completed): ShownEnd {
    const { content, stop_reason } = event;
    // A plan that is rejected has been shown.
    if (!this.#text && content && stop_reason !== "plan_denied")
      print(typeof content === "string" ? content : JSON.stringify(content));
    for (const line of warningLines(event)) complain(line);
    if (event.exec) note(`The command exited with ${event.exec.exit_code}.`);
    for (const line of [...fileLines(event), summary(event, performance.now() - this.#started)]) note(line);
    if (stop_reason) note(STOP_NOTES[stop_reason]);
    return { outcome: stop_reason ? STOPPED[stop_reason] : "COMPLETED", run: event };
  }
}

/** Prints a turn as it happens: its text on standard output, its activity and its end on standard error. */
export async function showTurn(events: AsyncIterable<WireEvent>, rollsBack: boolean): Promise<ShownEnd> {
  const view = new TurnView(rollsBack);
  const waiting = setTimeout(
    () => note("Waiting for the run to start. An earlier one may hold the session."),
    QUIET_START_MS,
  );
  try {
    for await (const event of events) {
      clearTimeout(waiting);
      const end = view.show(event);
      if (end) return end;
    }
    return { outcome: "ERROR" };
  } finally {
    clearTimeout(waiting);
    clearStatus();
    view.endLine();
  }
}

/** Prints the work of an environment's build as it happens. How it ended is for the caller to say. */
export async function showBuild<Result>(build: (show: (event: WireEvent) => void) => Promise<Result>): Promise<Result> {
  const view = new TurnView(true);
  const show = (event: WireEvent): void => {
    if (event.event === "RunCompleted") for (const line of warningLines(event)) complain(line);
    else if (event.event !== "RunError" && event.event !== "RunCancelled") view.show(event);
  };
  return build(show).finally(clearStatus);
}
