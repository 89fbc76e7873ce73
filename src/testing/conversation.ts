import { newId, type Part, type RequestHistory } from "./dialect.js";
import type { Generation } from "./script.js";

const NOTE = /<(turn_note|task-notification)>[\s\S]*?<\/\1>/g;

/** A command that its tool has handed back unfinished. */
export type Running =
  /** Codex's `exec_command`, and its `exec`. */
  | { kind: "session" | "cell"; id: string }
  /** Claude Code's background task. */
  | { kind: "task"; id: string; outputFile: string };

export interface Result {
  /** All the output so far. */
  text: string;
  running?: Running;
}

/**
 * The server keeps no state, so a call's id says whether it is waited for, or is itself a part of the waiting.
 * A call with a timeout of its own, or in the background, is the script's to wait for.
 */
export function callId(prefix: string, call: Part): string {
  if ("polls" in call) return newId(`${prefix}_poll`);
  if ("extra" in call) return newId(`${prefix}_extra`);
  return newId("shell" in call && call.timeout === undefined && !call.background ? `${prefix}_wait` : prefix);
}

export const isWaitedFor = (id: unknown): boolean => /^[a-z]+_wait_/.test(String(id));

/** One scripted call can take several of a harness's. The script sees the result of only one. */
export const isExtra = (id: unknown): boolean => /^[a-z]+_extra_/.test(String(id));

/** A dialect feeds this a request's history, in order. */
export class ScriptedConversation implements RequestHistory {
  readonly prompts: string[] = [];
  results: Result[] = [];
  notes: string[] = [];
  compaction = false;

  get toolResults(): string[] {
    return this.results.flatMap(({ text, running }) => (running ? [] : text));
  }

  get waiting(): Generation | undefined {
    const running = this.#unfinished?.running;
    if (!running) return undefined;
    const poll = (tool: string, args: Record<string, unknown>) => ({ tool, args, polls: true });
    if (running.kind === "task") {
      return this.notificationOf(running)
        ? poll("Read", { file_path: running.outputFile })
        : { text: `[scripted] Waiting for the background command ${running.id}.` };
    }
    return running.kind === "cell"
      ? poll("wait", { cell_id: running.id })
      : poll("write_stdin", { session_id: Number(running.id) });
  }

  get #unfinished(): Result | undefined {
    return this.results.find(({ running }) => running);
  }

  /** The result that this call polled for, if it is a poll. */
  polledBy(id: unknown): Result | undefined {
    return /^[a-z]+_poll_/.test(String(id)) ? this.#unfinished : undefined;
  }

  notificationOf({ id }: Running): string | undefined {
    return this.notes.find((note) => note.includes(`<task-id>${id}</task-id>`));
  }

  addPrompt(text: string): void {
    this.prompts.push(text);
    this.results = [];
    this.notes = [];
  }

  /** Text that the harness or turnhold wrote, and not the user. */
  addContext(text: string): void {
    this.notes.push(...(text.match(NOTE) ?? []));
  }

  addStopFeedback(text: string): void {
    this.notes.push(...(text.match(NOTE) ?? [text]));
  }
}

/** Marks a failure as Claude Code does. */
export function withExitCode(code: string | undefined, output: string): string {
  return code ? `Exit code ${code}\n${output}` : output;
}
