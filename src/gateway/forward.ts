import { once } from "node:events";
import http, { type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import https from "node:https";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { messageOf, modelError, systemCodeOf, type TurnholdError } from "../core/errors.js";
import { objectAt } from "../core/json.js";
import type { ModelAccess } from "../harness/turn.js";
import type { RequestCost } from "./budget.js";
import { Meter, type MeterListener } from "./meter.js";
import { type ModelApi, type ModelRoute, parseBounded } from "./model-api.js";
import type { WatchedRequest } from "./watcher.js";

export interface Forwarding extends MeterListener {
  api: ModelApi;
  upstream: Required<ModelAccess>;
  route: ModelRoute;
  headers: IncomingHttpHeaders;
  body: Buffer;
  signal: AbortSignal;
  watched: WatchedRequest | undefined;
}

export interface Forwarded {
  /** What went wrong upstream, if anything did. */
  failure?: TurnholdError;
  outcome: RequestCost;
}

/** A gateway gave up waiting, and the model behind it may have gone on. */
const TIMED_OUT = [504, 524];

/** No `location` and no cookie: the harness has no use for either. */
const REPLY_HEADERS =
  /^(content-type|retry-after(-ms)?|(x-)?request-id|x-should-retry|openai-model|(anthropic-ratelimit|x-ratelimit|x-codex|x-reasoning)-[\w-]+)$/;

const CONNECT_TIMEOUT_MS = 10_000;
const MAX_ERROR_BYTES = 64 * 1024;

const transports = {
  "http:": { request: http.request, agent: new http.Agent({ keepAlive: true, noDelay: true }) },
  "https:": { request: https.request, agent: new https.Agent({ keepAlive: true, noDelay: true }) },
};

/** A socket outlives its request, and a closure that was left on it would keep the request's body and its turn alive. */
function ignore(): void {}

function only(headers: IncomingHttpHeaders, names: RegExp): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => names.test(name)));
}

function urlOf(baseUrl: string, path: string): URL {
  const url = new URL(baseUrl);
  const [pathname, query] = path.split("?");
  url.pathname = url.pathname.replace(/\/+$/, "") + pathname;
  if (query) url.search += `${url.search ? "&" : ""}${query}`;
  return url;
}

async function send(forwarding: Forwarding, url: URL, onConnected: () => void): Promise<IncomingMessage> {
  const { api, upstream, body, signal } = forwarding;
  const transport = transports[url.protocol === "http:" ? "http:" : "https:"];
  const headers = {
    ...only(forwarding.headers, api.headers),
    ...api.authorization(upstream.secret),
    "content-type": "application/json",
    "accept-encoding": "identity",
  };
  const request = transport.request(url, { method: "POST", headers, agent: transport.agent, signal });
  // Only connecting has a deadline. A model may think for minutes before its first byte.
  request.once("socket", (socket) => {
    // Aborted just as its answer ends, a request hands back its socket before the socket emits the abort's error.
    if (!request.reusedSocket) socket.on("error", ignore);
    if (!socket.connecting) return onConnected();
    socket.once(url.protocol === "http:" ? "connect" : "secureConnect", onConnected);
    const timer = setTimeout(() => request.destroy(new Error("connecting timed out")), CONNECT_TIMEOUT_MS);
    const settle = (): void => {
      clearTimeout(timer);
      socket.off("connect", settle).off("close", settle);
    };
    socket.on("connect", settle).on("close", settle);
  });
  request.on("error", ignore).end(body);
  try {
    return ((await once(request, "response")) as [IncomingMessage])[0];
  } catch (error) {
    // The upstream closed an idle connection just as it was picked up again.
    if (request.reusedSocket && systemCodeOf(error) === "ECONNRESET") return send(forwarding, url, onConnected);
    throw error;
  }
}

async function readError(response: IncomingMessage, secret: string): Promise<string> {
  let text = "";
  for await (const chunk of response.setEncoding("utf8")) {
    text += chunk;
    if (text.length > MAX_ERROR_BYTES) break;
  }
  // Some gateways quote the key that they refused.
  return text.replaceAll(secret, "[key]").slice(0, MAX_ERROR_BYTES);
}

function errorIn(status: number, errorBody: string): TurnholdError {
  const body = parseBounded(errorBody);
  const { message, type, code } = objectAt(body, "error") ?? body ?? {};
  // A proxy's error page, say.
  if (typeof message !== "string") return modelError(status, errorBody.slice(0, 200).trim() || "no message");
  return modelError(status, message.slice(0, 500), { kind: JSON.stringify([type, code]) });
}

async function* amended(
  chunks: AsyncIterable<Buffer>,
  amend: NonNullable<ModelRoute["amend"]>,
): AsyncGenerator<Buffer> {
  const whole = await buffer(chunks);
  const answer = parseBounded(whole.toString());
  yield answer ? Buffer.from(JSON.stringify(amend(answer))) : whole;
}

/**
 * Sends one request upstream with the real key, and streams the answer back. Where no answer came at all,
 * `reply` is left for the caller to use.
 */
export async function forward(forwarding: Forwarding, reply: ServerResponse): Promise<Forwarded> {
  const url = urlOf(forwarding.upstream.baseUrl, forwarding.route.path);
  let mayCost = false;
  let meter: Meter | undefined;
  const outcome = (): RequestCost => meter?.outcome ?? (mayCost ? "unknown" : "free");
  try {
    const response = await send(forwarding, url, () => {
      mayCost = true;
    });
    await forwarding.watched?.mayReply;
    const status = response.statusCode ?? 502;
    const headers = only(response.headers, REPLY_HEADERS);
    if (status >= 300) {
      mayCost = TIMED_OUT.includes(status);
      const body = await readError(response, forwarding.upstream.secret.value);
      reply.writeHead(status, headers).end(body);
      return { failure: errorIn(status, body), outcome: outcome() };
    }
    meter = new Meter(forwarding.api, response.headers["content-type"], forwarding);
    // Metered before it is passed on, so that the count is whole by the time the harness can finish its turn.
    const metered = async function* (chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
      for await (const chunk of chunks) {
        meter?.feed(chunk);
        yield chunk;
      }
      meter?.end();
    };
    reply.writeHead(status, headers).flushHeaders();
    // The meter bounds the size of an answer in JSON, and not that of a stream.
    const amend = response.headers["content-type"]?.includes("json") && forwarding.route.amend;
    await pipeline(
      response,
      amend ? (chunks: AsyncIterable<Buffer>) => amended(metered(chunks), amend) : metered,
      reply,
    );
    return { outcome: outcome() };
  } catch (error) {
    return { failure: modelError(undefined, `${url.origin}: ${messageOf(error)}`), outcome: outcome() };
  }
}
