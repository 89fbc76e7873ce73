import { createParser } from "eventsource-parser";
import { excessIn } from "../protocol/json-shape.js";
import type { Usage } from "../protocol/turn.js";
import { NO_USAGE } from "../protocol/usage.js";
import { isObject, type ModelApi } from "./model-api.js";

/** An upstream that a tenant chose is not trusted to keep its messages small. */
const MAX_MESSAGE_CHARACTERS = 32 * 2 ** 20;

/** Reads the tokens off one model response as it passes, and reports each increase. */
export class Meter {
  /** Whether the response's last count has been read. */
  isComplete = false;
  readonly #api: ModelApi;
  readonly #streamed: boolean;
  readonly #report: (increase: Usage) => void;
  readonly #decoder = new TextDecoder();
  readonly #events = createParser({ onEvent: ({ data }) => this.#read(data) });
  #counted: Usage = NO_USAGE;
  #body = "";
  #unread = 0;

  constructor(api: ModelApi, contentType: string | undefined, report: (increase: Usage) => void) {
    this.#api = api;
    this.#streamed = !contentType?.includes("json");
    this.#report = report;
  }

  feed(chunk: Uint8Array): void {
    const text = this.#decoder.decode(chunk, { stream: true });
    this.#unread += text.length;
    if (this.#unread > MAX_MESSAGE_CHARACTERS) throw new Error("the model API sent a message that is too large");
    if (this.#streamed) this.#events.feed(text);
    else this.#body += text;
  }

  end(): void {
    this.#read(this.#body);
  }

  #read(json: string): void {
    this.#unread = 0;
    // Nearly every event is a token, and is not worth parsing.
    if (!json.includes('"usage"') || excessIn(Buffer.from(json))) return;
    let message: unknown;
    try {
      message = JSON.parse(json);
    } catch {
      return;
    }
    if (!isObject(message)) return;
    const before = this.#counted;
    const after = this.#api.usageAfter(message, before);
    this.#counted = after;
    this.isComplete ||= this.#api.endsCount(message);
    this.#report({
      inputTokens: after.inputTokens - before.inputTokens,
      outputTokens: after.outputTokens - before.outputTokens,
      cacheReadTokens: after.cacheReadTokens - before.cacheReadTokens,
      cacheWriteTokens: after.cacheWriteTokens - before.cacheWriteTokens,
    });
  }
}
