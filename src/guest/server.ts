import { once } from "node:events";
import { createServer, type ServerHttp2Stream } from "node:http2";
import type { Duplex } from "node:stream";
import { json } from "node:stream/consumers";
import { toFailure } from "../protocol/errors.js";
import type { Outcome } from "../protocol/guest-messages.js";
import {
  GUEST_PROTOCOL_VERSION,
  HTTP2_OPTIONS,
  OUTCOME_TRAILER,
  SESSION_WINDOW_BYTES,
  VERSION_HEADER,
} from "../protocol/guest-transport.js";

/** One call from the host, to `/<route>` or `/<route>/<argument>`. */
export class Call {
  readonly argument: string;
  /** Aborts when the host gives the call up. */
  readonly signal: AbortSignal;
  readonly #stream: ServerHttp2Stream;

  constructor(stream: ServerHttp2Stream, argument: string) {
    const closed = new AbortController();
    stream.once("close", () => closed.abort());
    this.argument = argument;
    this.signal = closed.signal;
    this.#stream = stream;
  }

  get body(): AsyncIterable<Buffer> {
    // The reply shares this stream, so a reader that stops early must leave it whole.
    return this.#stream.iterator({ destroyOnReturn: false });
  }

  json<Message>(): Promise<Message> {
    return json(this.body) as Promise<Message>;
  }

  async write(bytes: Uint8Array | string): Promise<void> {
    this.signal.throwIfAborted();
    if (!this.#stream.write(bytes)) await once(this.#stream, "drain", { signal: this.signal });
  }

  readonly send = (message: object): Promise<void> => this.write(`${JSON.stringify(message)}\n`);
}

type Routes = Record<string, (call: Call) => Promise<void>>;

async function answer(stream: ServerHttp2Stream, path: string, routes: Routes): Promise<void> {
  const [, name = "", argument = ""] = path.split("/");
  const outcome: Outcome = {};
  stream.on("error", () => {});
  stream.respond({ [VERSION_HEADER]: GUEST_PROTOCOL_VERSION }, { waitForTrailers: true });
  try {
    const route = routes[name];
    if (!route) throw new Error(`The guest has no route ${path}`);
    await route(new Call(stream, argument));
  } catch (error) {
    const { code, message } = toFailure(error);
    outcome.failure = { code, message: message.slice(0, 4000) };
  }
  if (stream.destroyed) return;
  stream.once("wantTrailers", () => {
    stream.sendTrailers({ [OUTCOME_TRAILER]: Buffer.from(JSON.stringify(outcome)).toString("base64") });
  });
  stream.end();
}

/** Answers the host's calls until the stream ends. */
export function serve(link: Duplex, routes: Routes): Promise<void> {
  return new Promise((resolve) => {
    const server = createServer(HTTP2_OPTIONS);
    server.on("session", (session) => {
      session.setLocalWindowSize(SESSION_WINDOW_BYTES);
      session.once("close", resolve);
    });
    server.on("stream", (stream, headers) => void answer(stream, headers[":path"] ?? "", routes));
    link.once("end", resolve).on("error", () => resolve());
    server.emit("connection", link);
  });
}
