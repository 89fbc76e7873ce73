import type { Todo } from "../core/turn.js";
import type { WireEvent } from "../wire/event-schemas.js";
import { brief, count } from "./terminal.js";

export const LINE_WIDTH = 160;
const SHOWN_RESULT_LINES = 5;
const SHOWN_RUNNING_LINES = 20;
const SHOWN_TODOS = 20;
const MAX_DEPTH = 5;
const SETUP_TOOL = "workspace_setup";
const CUT_MARK = /\n\[output cut: .*\]$/;
const TODO_MARKS = { pending: "[ ]", in_progress: "[>]", completed: "[x]" };

export type WireCall = Extract<WireEvent, { event: "ToolCallStarted" }>["tool"];

type Parent = string | null | undefined;

interface OpenCall {
  depth: number;
  /** The user's own command, whose output is shown whole. */
  isSetup: boolean;
  hasStreamed: boolean;
  /** The lines of its output that have been shown while it ran, and the start of the next. */
  shown: string[];
  partial: string;
}

/** A stretch of reasoning, or of what a subagent says. Only its first line is shown. */
interface Aside {
  mark: string;
  text: string;
  isShown: boolean;
}

const cut = (line: string): string => (line.length > LINE_WIDTH ? brief(line, LINE_WIDTH) : line);

function callLine({ tool_name: name, tool_args: args }: WireCall): string {
  const asked = Array.isArray(args.questions) && count(args.questions.length, "question");
  const subject = [args.command, args.cmd, args.file_path, args.path, args.pattern, args.description, asked].find(
    (arg) => typeof arg === "string",
  );
  return `> ${brief(name, LINE_WIDTH)}: ${brief(subject ?? JSON.stringify(args), LINE_WIDTH)}`;
}

function resultLines(call: WireCall, streamed: string[]): string[] {
  const { result, tool_call_error: isError, confirmed, confirmation_note: why } = call;
  if (confirmed === false) return [why ? `(denied: ${brief(why, LINE_WIDTH)})` : "(denied)"];
  const lines = result?.trim() ? result.trimEnd().split(/\r?\n/).map(cut) : [];
  // Not simply the first so many: Codex leaves out the start of a running command's output.
  const last = streamed.reduce((at, line) => Math.max(at, lines.indexOf(line, at + 1)), -1);
  const shown = lines.slice(last + 1, last + 1 + Math.max(0, SHOWN_RESULT_LINES - streamed.length));
  const left = lines.length - streamed.length - shown.length;
  if (left > 0) shown.push(`… ${count(left, "more line")}`);
  return isError ? [...shown, "(failed)"] : shown;
}

/** Turns what an agent does on the way to its answer into a few short lines. A subagent's are indented. */
export class ActivityLines {
  readonly #show: (line: string) => void;
  readonly #calls = new Map<string, OpenCall>();
  /** By the call that started the subagent, or "" for the agent itself. */
  readonly #asides = new Map<string, Aside>();
  readonly #todos = new Map<string, readonly Todo[]>();

  constructor(show: (line: string) => void) {
    this.#show = show;
  }

  callStarted(call: WireCall): void {
    const { tool_call_id: id, parent_call_id: parent } = call;
    this.say(parent, [callLine(call)]);
    this.#calls.set(id, {
      depth: this.#depthBelow(parent),
      isSetup: call.tool_name === SETUP_TOOL,
      hasStreamed: false,
      shown: [],
      partial: "",
    });
  }

  callOutput(id: string, output: string): void {
    const call = this.#calls.get(id);
    if (call?.isSetup) this.#setupOutput(call, output);
    if (!call || call.isSetup || call.shown.length === SHOWN_RUNNING_LINES) return;
    const lines = (call.partial + output).split(/\r?\n/);
    call.partial = lines.pop()?.slice(0, 2 * LINE_WIDTH) ?? "";
    for (const line of lines.slice(0, SHOWN_RUNNING_LINES - call.shown.length).map(cut)) {
      call.shown.push(line);
      this.#indent(call.depth, `  ${line}`);
    }
  }

  callCompleted(call: WireCall): void {
    const { tool_call_id: id, parent_call_id: parent } = call;
    this.endAside(id);
    const open = this.#calls.get(id);
    if (open?.isSetup) this.#endSetup(open, call.result ?? "");
    const lines = resultLines(open?.isSetup ? { ...call, result: "" } : call, open?.shown ?? []);
    this.say(
      parent,
      lines.map((line) => `  ${line}`),
    );
  }

  aside(kind: "reasoning" | "text", parent: Parent, text: string): void {
    const mark = kind === "reasoning" ? "~ " : "";
    if (this.#asides.get(parent ?? "")?.mark !== mark) this.endAside(parent);
    const aside = this.#asides.get(parent ?? "") ?? { mark, text: "", isShown: false };
    this.#asides.set(parent ?? "", aside);
    if (aside.isShown) return;
    aside.text += text;
    if (aside.text.trim().length > LINE_WIDTH || aside.text.trim().includes("\n")) this.#showAside(parent, aside);
  }

  endAside(parent?: Parent): void {
    const aside = this.#asides.get(parent ?? "");
    this.#asides.delete(parent ?? "");
    if (aside && !aside.isShown) this.#showAside(parent, aside);
  }

  /** Shows the items that are new or have changed. */
  todos(parent: Parent, todos: readonly Todo[]): void {
    const before = this.#todos.get(parent ?? "") ?? [];
    this.#todos.set(parent ?? "", todos);
    const changed = todos.filter(
      ({ text, status }) => !before.some((old) => old.text === text && old.status === status),
    );
    if (changed.length === 0 && todos.length === before.length) return;
    const done = todos.filter(({ status }) => status === "completed").length;
    const items = changed.map(({ text, status }) => `  ${TODO_MARKS[status]} ${brief(text, LINE_WIDTH)}`);
    const more = items.length > SHOWN_TODOS ? [`  … ${count(items.length - SHOWN_TODOS, "more item")}`] : [];
    this.say(parent, [`To do: ${done} of ${todos.length} done`, ...items.slice(0, SHOWN_TODOS), ...more]);
  }

  say(parent: Parent, lines: string[]): void {
    this.endAside(parent);
    for (const line of lines) this.#indent(this.#depthBelow(parent), line);
  }

  /** Of a progress bar that redraws its line, only the last state is printed. */
  #setupOutput(call: OpenCall, output: string): void {
    call.hasStreamed = true;
    const lines = (call.partial + output).split("\n");
    call.partial = lines.pop() ?? "";
    for (const line of lines) this.#indent(call.depth, `  ${line.trimEnd().split("\r").at(-1)}`);
  }

  /** The stream ends where the result is cut, and only the result says so. */
  #endSetup(call: OpenCall, result: string): void {
    this.#setupOutput(call, call.hasStreamed ? (CUT_MARK.exec(result)?.[0] ?? "") : result);
    if (call.partial) this.#setupOutput(call, "\n");
  }

  #showAside(parent: Parent, aside: Aside): void {
    aside.isShown = true;
    if (aside.text.trim()) this.#indent(this.#depthBelow(parent), aside.mark + brief(aside.text, LINE_WIDTH));
  }

  #depthBelow(parent: Parent): number {
    return parent ? Math.min(MAX_DEPTH, (this.#calls.get(parent)?.depth ?? 0) + 1) : 0;
  }

  #indent(depth: number, line: string): void {
    this.#show("    ".repeat(depth) + line);
  }
}
