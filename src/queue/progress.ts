import { StringDecoder } from "node:string_decoder";
import { TurnholdError } from "../core/errors.js";
import { shapeOf } from "../core/json-shape.js";
import type { Approval, EventBody, ToolCall } from "../core/run.js";
import { cutToolOutput } from "../core/tool-output.js";
import type { TurnEvent, Usage } from "../core/turn.js";
import { addUsage, NO_USAGE } from "../core/usage.js";
import { EMPTY_RESULT, type RunResult } from "./records.js";
import type { KeptCall } from "./tool-calls.js";

/** What a run keeps of tool outputs, as JSON and over all its pauses. Past it they are in the events alone. */
const KEPT_OUTPUT_BYTES = 16 * 2 ** 20;
const OUTPUT_NOT_KEPT = "[output not kept on the run: see its ToolCallCompleted event]";

/** What a turn holds of its finished calls, and writes with its result. Past it, each is stored as it ends. */
const HELD_CALL_BYTES = 256 * 1024;
/** A call this small takes little more room than what would stand for it. */
const SMALL_CALL_BYTES = 512;

const jsonBytes = (value: unknown): number => Buffer.byteLength(JSON.stringify(value));

/** Lets a run's tool outputs pass until it has kept all that it may, and then gives a mark in their place. */
export class OutputQuota {
  #bytes: number;

  constructor(usedBytes = 0) {
    this.#bytes = usedBytes;
  }

  keep(output: string): string {
    if (this.#bytes <= KEPT_OUTPUT_BYTES) this.#bytes += jsonBytes(output);
    return this.#bytes > KEPT_OUTPUT_BYTES ? OUTPUT_NOT_KEPT : output;
  }
}

/** No model writes this much in one turn. They stop a guest that would fill the host's memory or the database. */
const MAX_WRITTEN_CHARACTERS = 32 * 2 ** 20;
const MAX_OUTPUT_CHARACTERS = 2 ** 30;
const MAX_EVENTS = 2_000_000;
/** Each retraction has the host, and each reader of the run, go over all the text and events before it. */
const MAX_REREAD = 2 ** 28;

/** Taken back with the text before it. A reader that knows no retraction is left with a paragraph, not a glued word. */
const PARAGRAPH_BREAK = "\n\n";

/** Counted for each value in a tool call, which takes more memory than its JSON. */
const VALUE_OVERHEAD = 32;

const parentOf = ({ parentCallId }: { parentCallId?: string | undefined }): { parentCallId?: string } =>
  parentCallId === undefined ? {} : { parentCallId };

/** The events that take back the end of a run's text. */
export function retractionOf(end: string): EventBody[] {
  const text = end + PARAGRAPH_BREAK;
  return [
    { type: "RunContent", content: PARAGRAPH_BREAK },
    { type: "RunContentRetracted", length: text.length, text },
  ];
}

/** Turns what an agent reports into events, and sums it up for the run's row. */
export class RunProgress {
  text: string;
  readonly approvals: Approval[];
  usage: Usage = { ...NO_USAGE };
  todos: RunResult["todos"];
  plan: RunResult["plan"];
  /** By the id of each steer that the model has read: how many calls had begun then. */
  steersRead: Map<string, number>;
  /** By running call: how much of its output has been passed on. */
  readonly #streamed = new Map<string, number>();
  readonly #tools = new Map<string, KeptCall>();
  readonly #quota: OutputQuota;
  #held = 0;
  #events = 0;
  #written = 0;
  #output = 0;
  #reread = 0;
  /** The length of the text from before a pause or a savepoint, which this attempt did not write. */
  readonly #inherited: number;

  /** `before`: what the run had come to at its pause or its savepoint. */
  constructor(before: RunResult = EMPTY_RESULT) {
    this.text = before.content;
    this.#inherited = before.content.length;
    this.approvals = [...(before.approvals ?? [])];
    this.todos = before.todos;
    this.plan = before.plan;
    this.steersRead = new Map(Object.entries(before.steersRead ?? {}));
    let outputBytes = 0;
    for (const tool of before.tools) {
      this.#tools.set(tool.id, tool);
      this.#held += jsonBytes(tool);
      outputBytes += tool.stored?.outputBytes ?? jsonBytes(tool.result ?? "");
    }
    this.#quota = new OutputQuota(outputBytes);
  }

  get tools(): KeptCall[] {
    return [...this.#tools.values()];
  }

  get callCount(): number {
    return this.#tools.size;
  }

  /** The calls that have begun and not ended. */
  get openCalls(): ToolCall[] {
    return this.tools.filter(({ result }) => result === undefined);
  }

  record(event: Exclude<TurnEvent, { type: "warning" | "steerRead" }>, maxToolOutputBytes: number): EventBody[] {
    const isFull = this.#written > MAX_WRITTEN_CHARACTERS || this.#output > MAX_OUTPUT_CHARACTERS;
    if (++this.#events > MAX_EVENTS || isFull || this.#reread > MAX_REREAD) {
      throw new TurnholdError(
        "limit_reached",
        "The turn reported more than a run can hold. Split the task into turns.",
      );
    }
    switch (event.type) {
      case "usage":
        this.usage = addUsage(this.usage, event.usage);
        return [];
      case "text":
        this.text += event.text;
        this.#written += event.text.length;
        return event.text ? [{ type: "RunContent", content: event.text }] : [];
      case "textRetracted":
        return this.#retract(event.length);
      case "reasoning":
        this.#written += event.text.length;
        return event.text ? [{ type: "ReasoningContentDelta", content: event.text, ...parentOf(event) }] : [];
      case "subagentText":
        this.#written += event.text.length;
        return event.text ? [{ type: "SubagentContent", content: event.text, parentCallId: event.parentCallId }] : [];
      case "todos":
        this.#written += jsonBytes(event.todos);
        if (!event.parentCallId) this.todos = event.todos;
        return [{ type: "TodosUpdated", todos: event.todos, ...parentOf(event) }];
      case "compaction":
        return [{ type: event.stage === "started" ? "CompactionStarted" : "CompactionCompleted", ...parentOf(event) }];
      case "toolOutput":
        return this.#stream(event.id, event.output, maxToolOutputBytes);
      case "toolStarted": {
        const tool = { id: event.id, name: event.name, args: event.args, ...parentOf(event) };
        this.#tools.set(tool.id, tool);
        const json = Buffer.from(JSON.stringify(tool));
        this.#written += json.length + shapeOf(json).values * VALUE_OVERHEAD;
        return [{ type: "ToolCallStarted", tool, ...parentOf(tool) }];
      }
      case "toolCompleted": {
        const started = this.#tools.get(event.id);
        if (!started || started.result !== undefined) return [];
        const result = cutToolOutput(event.result, maxToolOutputBytes);
        const tool = { ...started, result, isError: event.isError };
        this.#output += result.length;
        this.#tools.set(tool.id, { ...tool, result: this.#quota.keep(result) });
        this.#streamed.delete(tool.id);
        return [{ type: "ToolCallCompleted", tool, ...parentOf(tool) }];
      }
    }
  }

  /** Has `store` take a call that has just ended, if the turn holds too much. One that it cannot take stays here. */
  async putAway(id: string, store: (call: ToolCall) => Promise<string>): Promise<void> {
    const call = this.#tools.get(id);
    if (!call) return;
    const bytes = jsonBytes(call);
    const isHeld = bytes <= SMALL_CALL_BYTES || this.#held + bytes <= HELD_CALL_BYTES;
    const key = isHeld ? undefined : await store(call).catch(() => undefined);
    if (key === undefined) this.#held += bytes;
    else if (this.#tools.get(id) === call)
      this.#tools.set(id, { ...call, args: {}, result: "", stored: { key, outputBytes: jsonBytes(call.result) } });
  }

  /** Passes on the beginning of a running call's output, up to the size that its result may have. */
  #stream(callId: string, more: string, maxBytes: number): EventBody[] {
    const call = this.#tools.get(callId);
    const sent = this.#streamed.get(callId) ?? 0;
    if (!call || call.result !== undefined || sent >= maxBytes || !more) return [];
    const bytes = Buffer.from(more);
    const output = new StringDecoder().write(bytes.subarray(0, maxBytes - sent));
    this.#streamed.set(callId, sent + bytes.length);
    this.#output += output.length;
    return [{ type: "ToolCallOutput", callId, output, ...parentOf(call) }];
  }

  #retract(length: number): EventBody[] {
    let from = Math.max(this.#inherited, this.text.length - length);
    if (from >= this.text.length) return [];
    // Half a character is no text to a reader that does not count in UTF-16.
    if ((this.text.codePointAt(from - 1) ?? 0) > 0xffff) from--;
    this.#reread += this.text.length + this.#events;
    const events = retractionOf(this.text.slice(from));
    this.text = this.text.slice(0, from);
    return events;
  }
}
