import type { IncomingMessage, ServerResponse } from "node:http";
import { messageOf, modelError, TurnholdError, toFailure } from "../core/errors.js";
import type { Json } from "../core/json.js";
import { type ModelFault, mayPass } from "../core/model-fault.js";
import type { RequestCost } from "./budget.js";
import { HeldReply } from "./held-reply.js";
import { Meter, type MeterListener } from "./meter.js";
import { type ModelRoute, parseBounded } from "./model-api.js";
import { errorIn, only, readError, send, type UpstreamRequest, urlOf } from "./upstream.js";
import type { ReplyCall, WatchedRequest } from "./watcher.js";

export interface Forwarding extends UpstreamRequest, Omit<MeterListener, "onMessage"> {
  watched: WatchedRequest | undefined;
  /** A fault that may pass is kept from the harness, unless some of the answer has reached it. */
  mayRetry: boolean;
}

export interface Forwarded {
  /** Why the harness has no whole reply, if it has none. */
  fault?: ModelFault | undefined;
  /** The fault is not the model's: the harness hung up, or the turn broke the reply off. */
  isOwnDoing?: boolean;
  /** The harness has seen nothing of it, and waits for another try. */
  isHeld?: boolean;
  outcome: RequestCost;
}

/** A gateway gave up waiting, and the model behind it may have gone on. */
const TIMED_OUT = [504, 524];

/** No `location` and no cookie: the harness has no use for either. */
const REPLY_HEADERS =
  /^(content-type|retry-after(-ms)?|(x-)?request-id|x-should-retry|openai-model|(anthropic-ratelimit|x-ratelimit|x-codex|x-reasoning)-[\w-]+)$/;

function amended(whole: Buffer, amend: NonNullable<ModelRoute["amend"]>): Buffer {
  const answer = parseBounded(whole.toString());
  return answer ? Buffer.from(JSON.stringify(amend(answer))) : whole;
}

/** One request upstream with the real key, and its answer on the way back. */
class ForwardedTry {
  readonly #forwarding: Forwarding;
  readonly #reply: ServerResponse;
  readonly #url: URL;
  /** Those that the harness could start with the bytes that have just been read. */
  readonly #calls: ReplyCall[] = [];
  #isConnected = false;
  #mayCost = false;
  #meter: Meter | undefined;

  constructor(forwarding: Forwarding, reply: ServerResponse) {
    this.#forwarding = forwarding;
    this.#reply = reply;
    this.#url = urlOf(forwarding.upstream.baseUrl, forwarding.route.path);
  }

  async run(): Promise<Forwarded> {
    const ending = await this.#send().then(
      (fault) => ({ fault, isOwnDoing: false }),
      (error: unknown) => this.#explain(error),
    );
    const { fault, isOwnDoing } = ending;
    const isHeld = fault !== undefined && !isOwnDoing && !this.#reply.headersSent && this.#retries(fault);
    return { ...ending, isHeld, outcome: this.#meter?.outcome ?? (this.#mayCost ? "unknown" : "free") };
  }

  #retries(fault: ModelFault): boolean {
    return this.#forwarding.mayRetry && mayPass(fault);
  }

  async #send(): Promise<ModelFault | undefined> {
    const { upstream, watched } = this.#forwarding;
    const response = await send(this.#forwarding, this.#url, () => {
      this.#isConnected = true;
      this.#mayCost = true;
    });
    await watched?.mayReply;
    const status = response.statusCode ?? 502;
    const headers = only(response.headers, REPLY_HEADERS);
    if (status >= 300) {
      this.#mayCost = TIMED_OUT.includes(status);
      const body = await readError(response, upstream.secret.value);
      const fault = { error: errorIn(status, body), status, headers };
      if (!this.#retries(fault)) this.#reply.writeHead(status, headers).end(body);
      return fault;
    }
    const held = new HeldReply(this.#reply, status, headers);
    try {
      return await this.#pass(response, held);
    } finally {
      held.stopTimer();
    }
  }

  /** All is metered before it is passed on, so that the count is whole by the time the harness can finish its turn. */
  async #pass(response: IncomingMessage, held: HeldReply): Promise<ModelFault | undefined> {
    const { api, route, watched, mayRetry, signal, onUsage, onRefusal } = this.#forwarding;
    const type = response.headers["content-type"];
    const readCalls = watched?.beforeCall && api.callReader();
    const onMessage = readCalls && ((message: Json): void => void this.#calls.push(...readCalls(message)));
    const meter = new Meter(api, type, { onUsage, onRefusal, onMessage });
    this.#meter = meter;
    // JSON is held to its end. The meter bounds its size, and not that of a stream.
    const isStream = !type?.includes("json");
    if (isStream && mayRetry) held.releaseSoon();
    else if (isStream) held.release();
    for await (const chunk of response as AsyncIterable<Buffer>) {
      meter.feed(chunk);
      if (this.#calls.length > 0) await this.#announceCalls();
      if (held.isHeld && isStream) {
        if (meter.hasOutput || (meter.fault && !this.#retries(meter.fault))) held.release();
        else if (meter.fault) return this.#streamFault();
      }
      if (!held.write(chunk)) await held.drained(signal);
    }
    meter.end();
    await this.#announceCalls();
    const fault = this.#streamFault() ?? this.#shortfall(meter, type);
    if (fault && held.isHeld && this.#retries(fault)) return fault;
    const { amend } = route;
    held.release(amend && !isStream ? (whole) => amended(whole, amend) : undefined);
    this.#reply.end();
    return fault;
  }

  /** A call stays in the list until the turn has taken it. */
  async #announceCalls(): Promise<void> {
    for (const call of this.#calls) await this.#forwarding.watched?.beforeCall?.(call);
    this.#calls.length = 0;
  }

  #streamFault(): ModelFault | undefined {
    const fault = this.#meter?.fault;
    if (!fault) return undefined;
    const message = fault.error.message.replaceAll(this.#forwarding.upstream.secret.value, "[key]");
    return { ...fault, error: new TurnholdError(fault.error.code, message) };
  }

  /** For an answer that ended in good order, and yet was no whole reply. */
  #shortfall(meter: Meter, type = "no content type"): ModelFault | undefined {
    if (meter.hasEnded || meter.outcome === "counted") return undefined;
    if (type.includes("event-stream")) return this.#broken("its reply broke off");
    if (!this.#forwarding.mayRetry) return undefined;
    return { ...this.#broken(`its answer, ${type.slice(0, 100)}, is not a model's reply`), mayBeWrongAddress: true };
  }

  #broken(why: string): ModelFault {
    return { error: modelError(undefined, `${this.#url.origin}: ${why}`), mayBeWrongAddress: !this.#isConnected };
  }

  #explain(error: unknown): Pick<Forwarded, "fault" | "isOwnDoing"> {
    if (this.#calls.length > 0) {
      const { code, message } = toFailure(error);
      return { fault: { error: new TurnholdError(code, message) }, isOwnDoing: true };
    }
    // A harness may hang up as soon as it has read an error, or the last event.
    const stated = this.#streamFault();
    if (stated) return { fault: stated };
    if (!this.#meter?.hasEnded || !this.#reply.headersSent)
      return { fault: this.#broken(messageOf(error)), isOwnDoing: this.#forwarding.signal.aborted };
    this.#reply.end();
    return {};
  }
}

/** Makes one try. After a fault, a `reply` that has not ended is left for the caller to use or to break off. */
export function forward(forwarding: Forwarding, reply: ServerResponse): Promise<Forwarded> {
  return new ForwardedTry(forwarding, reply).run();
}
