import { createParser } from "eventsource-parser";
import type { Json } from "../core/json.js";
import type { ModelFault } from "../core/model-fault.js";
import type { Usage } from "../core/turn.js";
import { NO_USAGE } from "../core/usage.js";
import type { RequestCost } from "./budget.js";
import { type ModelApi, parseBounded } from "./model-api.js";

/** An upstream that a tenant chose is not trusted to keep its messages small. */
const MAX_MESSAGE_CHARACTERS = 32 * 2 ** 20;

/** Once output has begun, nearly every event is a token, and only those with such a word are worth parsing. */
const TELLING = /"(usage|error|content_block|item|message_stop|response\.(completed|incomplete))"/;

export interface MeterListener {
  onUsage(increase: Usage): void;
  onRefusal(words: string): void;
  /** Is given every event, or the body. Without it, most events are not even parsed. */
  onMessage?: ((message: Json) => void) | undefined;
}

/** Reads the tokens off one model response as it passes, and reports each increase. */
export class Meter {
  /** The first thing that the stream said had gone wrong. */
  fault: ModelFault | undefined;
  /** The reply's last event, or its whole body, has come. */
  hasEnded = false;
  readonly #api: ModelApi;
  readonly #streamed: boolean;
  readonly #listener: MeterListener;
  readonly #decoder = new TextDecoder();
  readonly #events = createParser({ onEvent: ({ data }) => this.#read(data) });
  #counted: Usage = NO_USAGE;
  #body = "";
  #unread = 0;
  #isComplete = false;
  #hasFailed = false;
  /** No token is shorter than a byte. */
  #mostOutput = 0;

  constructor(api: ModelApi, contentType: string | undefined, listener: MeterListener) {
    this.#api = api;
    this.#streamed = !contentType?.includes("json");
    this.#listener = listener;
  }

  /** If the response ended now. */
  get outcome(): RequestCost {
    if (this.#isComplete) return "counted";
    if (!this.#hasFailed) return "unknown";
    return this.#mostOutput === 0 ? "free" : { mostOutput: this.#mostOutput };
  }

  get hasOutput(): boolean {
    return this.#mostOutput > 0;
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
    if (!json) return;
    const { onMessage } = this.#listener;
    const message = onMessage || this.#mostOutput === 0 || TELLING.test(json) ? parseBounded(json) : undefined;
    // The harness might find a call in it.
    if (onMessage && !message && json.startsWith("{")) throw new Error("the model API sent an unreadable message");
    const step = message ? this.#api.stepOf(message) : "shown";
    if (step === "failed") this.#hasFailed = true;
    else if (step === "hidden") this.#mostOutput = Number.POSITIVE_INFINITY;
    else if (step === "shown" && !this.#hasFailed) this.#mostOutput += Buffer.byteLength(json);
    if (!message) return;
    this.fault ??= this.#api.faultIn(message);
    this.hasEnded ||= this.#api.endsReply(message);
    onMessage?.(message);
    const refusal = this.#api.unreadRefusalIn?.(message);
    if (refusal !== undefined) this.#listener.onRefusal(refusal);
    if (json.includes('"usage"')) this.#count(message);
  }

  #count(message: Json): void {
    const before = this.#counted;
    const after = this.#api.usageAfter(message, before);
    this.#counted = after;
    this.#isComplete ||= this.#api.endsCount(message);
    this.#listener.onUsage({
      inputTokens: after.inputTokens - before.inputTokens,
      outputTokens: after.outputTokens - before.outputTokens,
      cacheReadTokens: after.cacheReadTokens - before.cacheReadTokens,
      cacheWriteTokens: after.cacheWriteTokens - before.cacheWriteTokens,
    });
  }
}
