import { isObject, type Json, objectAt } from "../../core/json.js";
import { cutToolOutput } from "../../core/tool-output.js";
import { parseLine } from "../file-lines.js";
import { textOf } from "../turn-text.js";
import { linesFrom } from "./rollout.js";

const RELEVANT = /_call(_output)?"|"(token_usage_record|task_started|compacted|item_completed)"/;
const CALLS = new Set<unknown>(["function_call", "custom_tool_call"]);
const ACTIONS = new Set<unknown>(["CommandExecution", "FileChange", "McpToolCall"]);
const MAX_RESULT_BYTES = 8000;
const MAX_LISTED = 20;

const NO_RESULT =
  "This call has no result: the turn paused for a question to the user before it had begun or finished. " +
  "Make it again if it is still needed, and if it changes things, first check how far it got.";
const SCRIPT_STOPPED = "The script was stopped when the turn paused for a question to the user, and will not go on.";

function summaryOf(item: Json): string {
  const what = item.command ?? item.tool ?? Object.keys(objectAt(item, "changes") ?? {});
  const status = item.exit_code === undefined ? item.status : `exit code ${item.exit_code}`;
  const output = textOf(item.aggregated_output ?? item.stdout ?? objectAt(item, "result")?.content);
  return cutToolOutput(`Finished (${status}): ${JSON.stringify(what).slice(0, 500)}\n${output}`, MAX_RESULT_BYTES);
}

/** The calls of a transcript's last turn that have no output. Codex would tell the model that they were aborted. */
export class OpenCalls {
  /** Codex starts a call before the reply that makes it has ended. */
  replyHasEnded = false;
  readonly #path: string | null;
  /** The type of each, by its id, in the model's order. */
  readonly #open = new Map<string, string>();
  /** What has finished since they were made. Codex writes outputs in order, so a question holds back those after it. */
  readonly #finished = new Map<string, string>();
  #offset: number;

  constructor(path: string | null, offset = 0) {
    this.#path = path;
    this.#offset = offset;
  }

  has(id: string): boolean {
    return this.#open.has(id);
  }

  /** Whether an earlier call than this one is still without its output. */
  hasBefore(id: string): boolean {
    return [...this.#open.keys()].indexOf(id) > 0;
  }

  async advance(): Promise<void> {
    if (!this.#path) return;
    for await (const line of linesFrom(this.#path, this.#offset)) {
      this.#offset += line.length + 1;
      if (!RELEVANT.test(line.toString("latin1", 0, 200))) continue;
      const { type, payload } = parseLine(line) ?? {};
      if (isObject(payload)) this.#read(type, payload);
    }
  }

  /** An output for each, as items of the conversation. The question's is `answer`. */
  outputs(questionId: string, answer: string): object[] {
    const nested = [...this.#finished].filter(([id]) => !this.#open.has(id)).map(([, summary]) => summary);
    const done = nested.length > 0 ? ["Do not repeat these calls:", ...nested.slice(-MAX_LISTED)] : [];
    return [...this.#open].map(([id, type]) => {
      const unfinished = type === "custom_tool_call" ? [SCRIPT_STOPPED, ...done].join("\n") : NO_RESULT;
      const output = id === questionId ? answer : (this.#finished.get(id) ?? unfinished);
      return { type: `${type}_output`, call_id: id, output };
    });
  }

  #read(type: unknown, payload: Json): void {
    const item = objectAt(payload, "item");
    if (type === "token_usage_record") this.replyHasEnded = true;
    else if (type === "compacted" || payload.type === "task_started") this.#open.clear();
    else if (item && ACTIONS.has(item.type)) this.#finished.set(String(item.id), summaryOf(item));
    else if (CALLS.has(payload.type)) {
      this.#open.set(String(payload.call_id), String(payload.type));
      this.replyHasEnded = false;
    } else if (type === "response_item") {
      this.#open.delete(String(payload.call_id));
      this.#finished.delete(String(payload.call_id));
    }
    if (this.#open.size === 0) this.#finished.clear();
  }
}
