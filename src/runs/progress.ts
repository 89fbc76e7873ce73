import { TurnholdError } from "../protocol/errors.js";
import { shapeOf } from "../protocol/json-shape.js";
import type { Approval, EventBody, ToolCall } from "../protocol/run.js";
import { cutToolOutput } from "../protocol/tool-output.js";
import type { TurnEvent, Usage } from "../protocol/turn.js";
import { addUsage, NO_USAGE } from "../protocol/usage.js";
import { EMPTY_RESULT, type RunResult } from "./records.js";

/** What a run's row keeps of tool outputs. Past it they are in the events alone, so that memory stays bounded. */
const KEPT_OUTPUT_CHARACTERS = 16 * 2 ** 20;
const OUTPUT_NOT_KEPT = "[output not kept on the run: see its ToolCallCompleted event]";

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

/** Turns what an agent reports into events, and sums it up for the run's row. */
export class Progress {
  text: string;
  readonly approvals: Approval[];
  usage: Usage = { ...NO_USAGE };
  readonly #tools = new Map<string, ToolCall>();
  #events = 0;
  #written = 0;
  #output = 0;
  #reread = 0;
  /** The length of the text from before a pause, which this attempt did not write. */
  readonly #inherited: number;

  /** `before`: what the run had come to when it paused. */
  constructor(before: RunResult = EMPTY_RESULT) {
    this.text = before.content;
    this.#inherited = before.content.length;
    this.approvals = [...(before.approvals ?? [])];
    for (const tool of before.tools) this.#tools.set(tool.id, tool);
  }

  get tools(): ToolCall[] {
    return [...this.#tools.values()];
  }

  record(event: Exclude<TurnEvent, { type: "warning" }>, maxToolOutputBytes: number): EventBody[] {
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
      case "toolStarted": {
        const tool = { id: event.id, name: event.name, args: event.args };
        this.#tools.set(tool.id, tool);
        const json = Buffer.from(JSON.stringify(tool));
        this.#written += json.length + shapeOf(json).values * VALUE_OVERHEAD;
        return [{ type: "ToolCallStarted", tool }];
      }
      case "toolCompleted": {
        const started = this.#tools.get(event.id);
        if (!started || started.result !== undefined) return [];
        const result = cutToolOutput(event.result, maxToolOutputBytes);
        const tool = { ...started, result, isError: event.isError };
        this.#output += result.length;
        this.#tools.set(tool.id, this.#output > KEPT_OUTPUT_CHARACTERS ? { ...tool, result: OUTPUT_NOT_KEPT } : tool);
        return [{ type: "ToolCallCompleted", tool }];
      }
    }
  }

  #retract(length: number): EventBody[] {
    let from = Math.max(this.#inherited, this.text.length - length);
    if (from >= this.text.length) return [];
    // Half a character is no text to a reader that does not count in UTF-16.
    if ((this.text.codePointAt(from - 1) ?? 0) > 0xffff) from--;
    this.#reread += this.text.length + this.#events;
    const text = this.text.slice(from) + PARAGRAPH_BREAK;
    this.text = this.text.slice(0, from);
    return [
      { type: "RunContent", content: PARAGRAPH_BREAK },
      { type: "RunContentRetracted", length: text.length, text },
    ];
  }
}
