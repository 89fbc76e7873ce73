import { once } from "node:events";
import http, { type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import https from "node:https";
import { modelError, systemCodeOf, type TurnholdError } from "../core/errors.js";
import { objectAt } from "../core/json.js";
import type { ModelAccess } from "../harness/turn.js";
import { type ModelApi, type ModelRoute, parseBounded } from "./model-api.js";

/** What is sent to the model's API, with the real key. */
export interface UpstreamRequest {
  api: ModelApi;
  upstream: Required<ModelAccess>;
  route: ModelRoute;
  headers: IncomingHttpHeaders;
  body: Buffer;
  signal: AbortSignal;
}

const CONNECT_TIMEOUT_MS = 10_000;
const MAX_ERROR_BYTES = 64 * 1024;

const transports = {
  "http:": { request: http.request, agent: new http.Agent({ keepAlive: true, noDelay: true }) },
  "https:": { request: https.request, agent: new https.Agent({ keepAlive: true, noDelay: true }) },
};

/** A socket outlives its request, and a closure that was left on it would keep the request's body and its turn alive. */
function ignore(): void {}

export function only(headers: IncomingHttpHeaders, names: RegExp): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => names.test(name)));
}

export function urlOf(baseUrl: string, path: string): URL {
  const url = new URL(baseUrl);
  const [pathname, query] = path.split("?");
  url.pathname = url.pathname.replace(/\/+$/, "") + pathname;
  if (query) url.search += `${url.search ? "&" : ""}${query}`;
  return url;
}

export async function send(sent: UpstreamRequest, url: URL, onConnected: () => void): Promise<IncomingMessage> {
  const { api, upstream, body, signal } = sent;
  const transport = transports[url.protocol === "http:" ? "http:" : "https:"];
  const headers = {
    ...only(sent.headers, api.headers),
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
    if (request.reusedSocket && systemCodeOf(error) === "ECONNRESET") return send(sent, url, onConnected);
    throw error;
  }
}

export async function readError(response: IncomingMessage, secret: string): Promise<string> {
  let text = "";
  for await (const chunk of response.setEncoding("utf8")) {
    text += chunk;
    if (text.length > MAX_ERROR_BYTES) break;
  }
  // Some gateways quote the key that they refused.
  return text.replaceAll(secret, "[key]").slice(0, MAX_ERROR_BYTES);
}

export function errorIn(status: number, errorBody: string): TurnholdError {
  const body = parseBounded(errorBody);
  const { message, type, code } = objectAt(body, "error") ?? body ?? {};
  // A proxy's error page, say.
  if (typeof message !== "string") return modelError(status, errorBody.slice(0, 200).trim() || "no message");
  return modelError(status, message.slice(0, 500), { kind: JSON.stringify([type, code]) });
}
