import { constants, statSync } from "node:fs";
import { open } from "node:fs/promises";
import { countAt, isObject, valueAt } from "../../core/json.js";
import type { Usage } from "../../core/turn.js";
import { addUsage, NO_USAGE } from "../../core/usage.js";
import { linesOf, parseLine } from "../file-lines.js";
import { textOf } from "../turn-text.js";
import { isInstructions } from "./config.js";
import { PROMPT_LINE } from "./prompt-line.js";
import type { CodexToolCall } from "./tool-calls.js";

/** What Codex writes to its transcript, which it calls a rollout, and tells no client. */

/** Yields nothing if the file is gone: a lost transcript is reported by those who check for it. */
export async function* linesFrom(path: string, start: number): AsyncGenerator<Buffer> {
  const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK).catch(() => undefined);
  if (!file) return;
  try {
    yield* linesOf(file, start, (await file.stat()).size);
  } finally {
    await file.close();
  }
}

/** An ephemeral thread has no path. */
export function sizeOf(path: string | null): number {
  return (path && statSync(path, { throwIfNoEntry: false })?.size) || 0;
}

/** Whether a transcript has a prompt in it, and the last of our instructions that it holds. */
export async function readHistory(path: string): Promise<{ hasPrompt: boolean; instructions?: string }> {
  let hasPrompt = false;
  let instructions: string | undefined;
  // Quotes inside JSON strings are escaped, so this can match only the transcript's own structure.
  for await (const line of linesFrom(path, 0)) {
    hasPrompt ||= PROMPT_LINE.test(line.toString());
    if (!line.includes('"role":"developer"')) continue;
    const payload = parseLine(line)?.payload;
    for (const item of [valueAt(payload, "replacement_history") ?? payload].flat()) {
      if (valueAt(item, "role") !== "developer") continue;
      const texts = [valueAt(item, "content")].flat().map((part) => String(valueAt(part, "text")));
      instructions = texts.findLast(isInstructions) ?? instructions;
    }
  }
  return { hasPrompt, instructions };
}

const WORK_TOOLS = new Set(["exec_command", "apply_patch", "exec", "wait"]);

/**
 * Follows what one turn appends. No notification tells of the tokens that a compaction took, or of a call that
 * Codex's sandbox or policy stopped.
 */
export class RolloutTail {
  /** All the thread's requests in the part that has been read. */
  usage: Usage = NO_USAGE;
  readonly #path: string | null;
  readonly #calls = new Map<unknown, Pick<CodexToolCall, "name" | "args">>();
  #offset: number;

  constructor(path: string | null) {
    this.#path = path;
    this.#offset = sizeOf(path);
  }

  /**
   * Reads on, and returns by id the commands and edits that finished. It stops where the thread's input tokens reach
   * `inputTokens`, so as not to run ahead of the notifications.
   */
  async advance(inputTokens = Number.POSITIVE_INFINITY): Promise<Map<string, CodexToolCall>> {
    const finished = new Map<string, CodexToolCall>();
    if (!this.#path) return finished;
    for await (const line of linesFrom(this.#path, this.#offset)) {
      this.#offset += line.length + 1;
      if (!/_call(_output)?"|"token_(count|usage_record)"/.test(line.toString("latin1", 0, 200))) continue;
      const { type, payload } = parseLine(line) ?? {};
      if (!isObject(payload)) continue;
      if (type === "token_usage_record") this.#count(payload.usage);
      else if (type === "response_item") this.#pair(payload, finished);
      else if ((countAt(payload, "info", "total_token_usage", "input_tokens") ?? 0) >= inputTokens) break;
    }
    return finished;
  }

  #count(usage: unknown): void {
    this.usage = addUsage(this.usage, {
      inputTokens: countAt(usage, "input_tokens") ?? 0,
      outputTokens: countAt(usage, "output_tokens") ?? 0,
      cacheReadTokens: countAt(usage, "cached_input_tokens") ?? 0,
      cacheWriteTokens: countAt(usage, "cache_write_input_tokens") ?? 0,
    });
  }

  #pair(
    { call_id: id, name, input, arguments: json, output }: Record<string, unknown>,
    finished: Map<string, CodexToolCall>,
  ): void {
    if (typeof name === "string" && WORK_TOOLS.has(name)) {
      const given = typeof json === "string" ? parseLine(json) : undefined;
      const args =
        name === "wait" ? { cell: given?.cell_id } : typeof json === "string" ? { command: given?.cmd } : { input };
      this.#calls.set(id, { name, args });
    }
    const call = this.#calls.get(id);
    if (!call || output === undefined) return;
    this.#calls.delete(id);
    const result = textOf(output);
    finished.set(String(id), { ...call, result, isError: !/^Script (completed|running)/.test(result) });
  }
}
