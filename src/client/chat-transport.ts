import type { EventSourceMessage } from "eventsource-parser";
import { TurnholdError } from "../core/errors.js";
import { isAtRest } from "../core/run.js";
import type { ChatChunk, ChatMessage } from "../wire/ui-message.js";
import { unlessAborted } from "./backoff.js";
import { type HttpCall, path, randomId, type ServerConnection } from "./connection.js";
import { readStream, type StreamReader } from "./event-source.js";
import { type SteerRequest, steerRun } from "./steer.js";
import type { CallOptions, SteerReceipt, SubmitOptions } from "./types.js";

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

/** The server has stored it, unlike a greeting that the page made up. */
const isOfRun = ({ metadata }: Partial<ChatMessage>): boolean => metadata?.run_id !== undefined;

/** Gives an event's chunks only once all of them have come, so that a resumed stream never repeats one. */
class ChunkReader implements StreamReader<ChatChunk> {
  done = false;
  runId: string | undefined;
  readonly #first: HttpCall;
  readonly #resume: string;
  #index: string | undefined;
  #held: ChatChunk[] = [];

  constructor(first: HttpCall, resume: string) {
    this.#first = first;
    this.#resume = resume;
  }

  request(): HttpCall {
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

/**
 * By a chat's URL: settles once the server has its latest message or stop. Not the transport's own, since a component
 * may make a new one each time that it renders.
 */
const deliveries = new Map<string, Promise<unknown>>();

/**
 * A transport for the Vercel AI SDK's `useChat`. A dropped connection is resumed, and only `transport.stop(id)` ends
 * a run: `useChat` calls its own `stop()` whenever a chat is left, so that one only disconnects.
 *
 * @example
 * const transport = client.agent("claude").chatTransport();
 * const { messages, sendMessage } = useChat({ id, transport, messages: await transport.messages(id), resume: true });
 * const onStop = () => transport.stop(id);
 */
export class ChatTransport {
  readonly resumeStreamIsReplay = true;
  readonly #connection: ServerConnection;
  readonly #agent: string;
  /** By chat, the run that `messages` left out, or that was left in mid-answer. It may end before the SDK asks to resume it. */
  readonly #underWay = new Map<string, string>();

  /** @internal */
  constructor(connection: ServerConnection, agentPath: string) {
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
    await this.#delivered(chatId, options.signal);
    const messages = await this.#connection.json<ChatMessage[]>({ ...options, path: target, query });
    if (options.before !== undefined) return messages;
    const open = messages.find(({ metadata }) => !isAtRest(metadata.status));
    if (open) this.#underWay.set(chatId, open.metadata.run_id);
    else this.#underWay.delete(chatId);
    return messages;
  }

  /**
   * For the Stop button: interrupts a chat's unfinished turns, a message that is still on its way included. A turn in a
   * sandbox keeps its work so far. With `discard` they are cancelled instead, which rolls them back.
   */
  async stop(chatId: string, { discard, ...options }: CallOptions & { discard?: boolean } = {}): Promise<void> {
    const call = { ...options, method: "POST", path: this.#route(chatId, "stop"), query: { discard } } as const;
    const stopping = this.#inOrder(chatId, () => this.#connection.json(call));
    await unlessAborted(stopping, options.signal);
  }

  /**
   * Sends a message to the chat's latest run, whose answer gets a `data-steer` part where the model reads it. If the
   * receipt says that it was not `steered`, it has become a turn of its own, so read the chat's `messages` again.
   */
  async steer(messages: readonly object[], request: SteerRequest, options: SubmitOptions = {}): Promise<SteerReceipt> {
    const latest: Partial<ChatMessage> | undefined = messages.findLast(isOfRun);
    if (!latest?.metadata) throw new TurnholdError("invalid_request", "The chat has no run to steer. Send a message.");
    return steerRun(this.#connection, this.#agent, latest.metadata.run_id, request, options);
  }

  async sendMessages(call: ChatSend): Promise<ReadableStream<ChatChunk>> {
    const { chatId, trigger, messageId } = call;
    const json = {
      // Otherwise a chat whose session has been deleted would go on in an empty one, under its old messages.
      require_session: call.messages.some(isOfRun),
      ...call.body,
      id: chatId,
      request_id: randomId(),
      trigger,
      messageId,
      messages: call.messages.slice(-1),
    };
    this.#underWay.delete(chatId);
    const stream = await this.#open(call, { method: "POST", path: `${this.#agent}/chat`, json });
    if (!stream)
      throw new TurnholdError("server_unreachable", "The chat route answered with no stream. Check the URL.");
    return stream;
  }

  async reconnectToStream(call: ChatCall): Promise<ReadableStream<ChatChunk> | null> {
    const { chatId, abortSignal } = call;
    await this.#delivered(chatId, abortSignal);
    return this.#open(call, { path: this.#route(chatId, "stream"), query: { run_id: this.#underWay.get(chatId) } });
  }

  async #open(call: ChatCall, first: HttpCall): Promise<ReadableStream<ChatChunk> | null> {
    const { chatId, abortSignal } = call;
    abortSignal?.throwIfAborted();
    const headers = Object.fromEntries(new Headers(call.headers));
    const reader = new ChunkReader({ ...first, headers }, this.#route(chatId, "stream"));
    const leave = new AbortController();
    const chunks = readStream(this.#connection, reader, { signal: leave.signal });
    const isMessage = first.method === "POST";
    const opening = isMessage ? this.#inOrder(chatId, () => chunks.next()) : chunks.next();

    const disconnect = (): void => {
      leave.abort(abortSignal?.reason);
      if (reader.runId && !reader.done) this.#underWay.set(chatId, reader.runId);
    };
    // A message that the user has sent is delivered, even if they leave its chat at once.
    abortSignal?.addEventListener("abort", () => (isMessage ? opening.then(disconnect, disconnect) : disconnect()));
    const { done, value } = await unlessAborted(opening, abortSignal);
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

  /** So that a stop never overtakes the message that it is meant for, nor a message the stop before it. */
  #inOrder<Result>(chatId: string, deliver: () => Promise<Result>): Promise<Result> {
    const key = this.#keyOf(chatId);
    const result = Promise.resolve(deliveries.get(key)).then(deliver);
    const forget = (): unknown => deliveries.get(key) === settled && deliveries.delete(key);
    const settled: Promise<unknown> = result.then(forget, forget);
    deliveries.set(key, settled);
    return result;
  }

  #delivered(chatId: string, signal: AbortSignal | undefined): Promise<unknown> {
    return unlessAborted(Promise.resolve(deliveries.get(this.#keyOf(chatId))), signal);
  }

  #keyOf(chatId: string): string {
    return this.#connection.url + this.#route(chatId, "stop");
  }

  #route(chatId: string, action: string): string {
    return this.#agent + path`/chat/${chatId}/${action}`;
  }
}
