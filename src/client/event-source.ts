import { createParser, type EventSourceMessage } from "eventsource-parser";
import { type HttpCall, retryAfterMs, type ServerConnection } from "./connection.js";
import { notTurnhold, refusal } from "./failures.js";
import type { CallOptions } from "./types.js";

/** What a stream's messages mean, and so where to take it up again. */
export interface StreamReader<Item> {
  /** Asked before each connection. */
  request(): HttpCall;
  /** The items that this message completes. Throws for one that reports a failure. */
  take(message: EventSourceMessage): Item[];
  readonly done: boolean;
}

/** A connection that lasted this long worked, even if it had nothing to say. */
const SOUND_AFTER_MS = 5_000;

/** Reads server-sent events over as many connections as it takes, until the reader is done or the answer is 204. */
export async function* readStream<Item>(
  connection: ServerConnection,
  reader: StreamReader<Item>,
  options: CallOptions,
): AsyncGenerator<Item, void> {
  const { signal } = options;
  const backoff = connection.backoff(options);
  for (let endedEmpty = false; ; ) {
    const attempt = await connection.prepare(reader.request());
    signal?.throwIfAborted();
    const link = new AbortController();
    const cut = (): void => link.abort();
    signal?.addEventListener("abort", cut);
    /** Only the time spent waiting on the server counts, not the time that the caller takes over an item. */
    const unlessSilent = <Result>(work: Promise<Result>): Promise<Result> => {
      const timer = setTimeout(() => link.abort(new Error("it fell silent")), connection.silenceMs);
      return work.finally(() => clearTimeout(timer));
    };
    let response: Response | undefined;
    try {
      response = await unlessSilent(attempt(link.signal));
      if (response.status === 204) return;
      if (!response.ok) throw await refusal(connection.url, response);
      if (!response.body || !response.headers.get("content-type")?.startsWith("text/event-stream"))
        throw notTurnhold(connection.url, response);

      const opened = Date.now();
      const body = response.body.pipeThrough(new TextDecoderStream()).getReader();
      const messages: EventSourceMessage[] = [];
      const parser = createParser({ onEvent: (message) => messages.push(message) });
      const worked = (): void => {
        backoff.renew();
        endedEmpty = false;
      };
      for (let next = await unlessSilent(body.read()); !next.done; next = await unlessSilent(body.read())) {
        if (Date.now() - opened > SOUND_AFTER_MS) worked();
        parser.feed(next.value);
        for (const message of messages.splice(0)) {
          for (const item of reader.take(message)) {
            signal?.throwIfAborted();
            worked();
            yield item;
          }
          if (reader.done) return;
        }
      }
      // An orderly end is no failure: the run may have paused, or its replica be closing. Twice for nothing is one.
      if (endedEmpty) throw new Error("the stream ended early");
      endedEmpty = true;
    } catch (error) {
      signal?.throwIfAborted();
      await backoff.after(connection.failureOf(error), retryAfterMs(response));
    } finally {
      signal?.removeEventListener("abort", cut);
      cut();
    }
  }
}
