import type { EventSourceMessage } from "eventsource-parser";
import { messageOf, TurnholdError } from "../protocol/errors.js";
import { isAtRest } from "../protocol/run.js";
import type { ChatChunk, ChatMessage } from "../protocol/ui-message.js";
import { type Call, type Connection, path, randomId } from "./connection.js";
import { readStream, type StreamReader } from "./event-source.js";
import type { CallOptions } from "./types.js";

/** What `useChat` hands to its transport. */
interface ChatCall {
  chatId: string;
  abortSignal?: AbortSignal | undefined;
  headers?: Record<string, string> | Headers | undefined;
}

interface ChatSend extends ChatCall {
  trigger: string;
  messageId: string | undefined;
  messages: readonly object[];
  body?: object | undefined;
}

/** Gives an event's chunks only once all of them have come, so that a resumed stream never repeats one. */
class ChunkReader implements StreamReader<ChatChunk> {
  done = false;
  runId: string | undefined;
  readonly #first: Call;
  readonly #resume: string;
  #index: string | undefined;
  #held: ChatChunk[] = [];

  constructor(first: Call, resume: string) {
    this.#first = first;
    this.#resume = resume;
  }

  request(): Call {
    this.#held = [];
    if (this.#index === undefined) return this.#first;
    const headers = { ...this.#first.headers, "last-event-id": this.#index };
    return { path: this.#resume, query: { run_id: this.runId }, headers };
  }

  take({ id, data }: EventSourceMessage): ChatChunk[] {
    this.done = data === "[DONE]";
    if (!this.done) this.#held.push(JSON.parse(data));
    if (!this.done && id === undefined) return [];
    this.#index = id;
    for (const chunk of this.#held) if (chunk.type === "start") this.runId = chunk.messageId;
    return this.#held.splice(0);
  }
}

/** Not the transport's own, since a component may make a new one each time that it renders. */
let latestResume: ChatCall | undefined;

/**
 * A transport for the Vercel AI SDK's `useChat`. Its `stop()` cancels the run, and a dropped connection is resumed.
 *
 * @example
 * const transport = client.agent("claude").chatTransport();
 * const { messages, sendMessage, stop } = useChat({ id, transport, messages: await transport.messages(id), resume: true });
 */
export class ChatTransport {
  readonly resumeStreamIsReplay = true;
  readonly #connection: Connection;
  readonly #agent: string;
  /** By chat, the run that `messages` left out. It may end before the SDK asks to resume it. */
  readonly #underWay = new Map<string, string>();

  /** @internal */
  constructor(connection: Connection, agentPath: string) {
    this.#connection = connection;
    this.#agent = agentPath;
  }

  /** A chat's messages so far, to start `useChat` with. `before`, a message's `run_id`, gives the page of older ones. */
  async messages(
    chatId: string,
    options: CallOptions & { limit?: number; before?: string } = {},
  ): Promise<ChatMessage[]> {
    const query = { limit: options.limit, before: options.before };
    const target = this.#route(chatId, "messages");
    const messages = await this.#connection.json<ChatMessage[]>({ ...options, path: target, query });
    if (options.before !== undefined) return messages;
    const open = messages.find(({ metadata }) => !isAtRest(metadata.status));
    if (open) this.#underWay.set(chatId, open.metadata.run_id);
    else this.#underWay.delete(chatId);
    return messages;
  }

  /** Cancels a chat's unfinished turns. The SDK's own `stop()` cannot reach one that waits for an approval. */
  async stop(chatId: string, options: CallOptions = {}): Promise<void> {
    await this.#connection.json({ ...options, method: "POST", path: this.#route(chatId, "stop") });
  }

  async sendMessages(call: ChatSend): Promise<ReadableStream<ChatChunk>> {
    const { chatId, trigger, messageId } = call;
    const json = {
      ...call.body,
      id: chatId,
      request_id: randomId(),
      trigger,
      messageId,
      messages: call.messages.slice(-1),
    };
    this.#underWay.delete(chatId);
    const stream = await this.#open(call, { method: "POST", path: `${this.#agent}/chat`, json }, () => true);
    if (!stream)
      throw new TurnholdError("server_unreachable", "The chat route answered with no stream. Check the URL.");
    return stream;
  }

  async reconnectToStream(call: ChatCall): Promise<ReadableStream<ChatChunk> | null> {
    const first = { path: this.#route(call.chatId, "stream"), query: { run_id: this.#underWay.get(call.chatId) } };
    // The SDK also aborts a resume in order to replace it, in the same tick. React's strict mode has it do so.
    let isReplaced = false;
    const compare = (): void => {
      const before = latestResume;
      queueMicrotask(() => {
        isReplaced = latestResume !== before && latestResume?.chatId === call.chatId;
      });
    };
    latestResume = call;
    call.abortSignal?.addEventListener("abort", compare, { once: true });
    return this.#open(call, first, () => !isReplaced);
  }

  async #open(call: ChatCall, first: Call, isStop: () => boolean): Promise<ReadableStream<ChatChunk> | null> {
    const { chatId, abortSignal } = call;
    abortSignal?.throwIfAborted();
    const headers = Object.fromEntries(new Headers(call.headers));
    const reader = new ChunkReader({ ...first, headers }, this.#route(chatId, "stream"));
    const leave = new AbortController();
    const chunks = readStream(this.#connection, reader, { signal: leave.signal });
    // An abort does not cut this short: only its answer tells which run there is to cancel.
    const opening = chunks.next();

    const stop = async (): Promise<void> => {
      await opening.catch(() => {});
      leave.abort(abortSignal?.reason);
      if (!reader.runId || reader.done || !isStop()) return;
      await this.#connection.json({ method: "POST", path: this.#agent + path`/runs/${reader.runId}/cancel`, headers });
    };
    const aborted = new Promise<never>((_, reject) => {
      abortSignal?.addEventListener("abort", () => {
        reject(abortSignal.reason);
        // The SDK has no way to hear of it.
        stop().catch((error) => console.warn(`Could not cancel run ${reader.runId}: ${messageOf(error)}`));
      });
    });
    const { done, value } = await Promise.race([opening, aborted]);
    if (done) return null;
    return new ReadableStream<ChatChunk>({
      start: (stream) => stream.enqueue(value),
      pull: async (stream) => {
        const next = await chunks.next();
        if (!next.done) return stream.enqueue(next.value);
        this.#underWay.delete(chatId);
        stream.close();
      },
      cancel: () => leave.abort(),
    });
  }

  #route(chatId: string, action: string): string {
    return this.#agent + path`/chat/${chatId}/${action}`;
  }
}
