import type { IncomingMessage, ServerResponse } from "node:http";
import { type Duplex, Readable } from "node:stream";
import { TLSSocket } from "node:tls";
import { collectAfterPassing } from "../../core/garbage.js";
import { rawHead } from "../http/raw-head.js";
import { HttpError } from "../http/responses.js";
import { hostOf, isSecure, saysHttps } from "../listen-address.js";
import { headerListOf } from "./headers.js";
import type { PreviewProxy, Visit } from "./proxy.js";

/** The three ways in which a preview's request arrives: as Node's request, as an upgrade, and as a `Request`. */

/** One for all, since making an error for each request would take longer than passing the request on. */
const OVER = new HttpError(499, "The client has left.");
const DISCARD_MS = 30_000;
const NO_BYTES = Buffer.alloc(0);
const WITHOUT_BODY = [204, 205, 304];

function visitOf(incoming: IncomingMessage, upgrades: boolean): Visit {
  const { method = "GET", url: path = "", headers, rawHeaders, socket } = incoming;
  const hasBody = headers["transfer-encoding"] !== undefined || Number(headers["content-length"]) > 0;
  return {
    ...{ method, path, upgrades, host: headers.host ?? "", life: new AbortController() },
    headers: headerListOf(rawHeaders),
    isSecure: socket instanceof TLSSocket || saysHttps(headers["x-forwarded-proto"]),
    body: hasBody ? incoming : undefined,
  };
}

/** Breaks the viewer's side off unless all of the body has come, so that a part is never taken for the whole. */
function relay(body: Readable, to: ServerResponse | Duplex, { signal }: AbortController): void {
  const breakOff = (): void => void (body.readableEnded || to.destroy());
  if (signal.aborted || body.destroyed) return void to.destroy();
  signal.addEventListener("abort", breakOff);
  body.once("close", breakOff).on("data", collectAfterPassing).pipe(to);
}

export async function servePreview(
  proxy: PreviewProxy,
  incoming: IncomingMessage,
  outgoing: ServerResponse,
): Promise<void> {
  const visit = visitOf(incoming, false);
  outgoing.once("close", () => {
    // After the turn in which Node frees the service's connection, which would otherwise be destroyed.
    setImmediate(() => visit.life.abort(OVER));
    if (incoming.complete) return;
    // Many clients read no answer until they have sent all.
    const timer = setTimeout(() => incoming.complete || incoming.destroy(), DISCARD_MS).unref();
    incoming
      .unpipe()
      .once("end", () => clearTimeout(timer))
      .resume();
  });
  const answer = await proxy.answer(visit);
  outgoing.writeHead(answer.status, answer.headers.flat());
  if ("page" in answer) return void outgoing.end(answer.page);
  if (!("body" in answer)) return void outgoing.destroy();
  // Sends the head at once, for a stream that begins with silence. `flushHeaders` would send it as UTF-8.
  if (answer.body.readableLength === 0) outgoing.write(NO_BYTES);
  relay(answer.body, outgoing, visit.life);
}

export async function upgradePreview(
  proxy: PreviewProxy,
  incoming: IncomingMessage,
  socket: Duplex,
  head: Buffer,
): Promise<void> {
  const visit = visitOf(incoming, true);
  const leave = (): void => void socket.destroy();
  // Node has stopped watching this socket, and leaves it half open when either side ends.
  socket
    .on("error", () => {})
    .once("end", leave)
    .once("finish", leave);
  socket.once("close", () => visit.life.abort(OVER));
  if (!socket.readable) return leave();
  const answer = await proxy.answer(visit);
  socket.write(rawHead(answer.status, answer.headers));
  if ("page" in answer) return void socket.end(answer.page);
  if ("body" in answer) return relay(answer.body, socket, visit.life);
  const { tunnel } = answer;
  tunnel.write(head);
  socket
    .off("end", leave)
    .pipe(tunnel)
    .once("finish", () => socket.end());
  visit.life.signal.addEventListener("abort", leave);
  relay(tunnel, socket, visit.life);
}

/** Reads a piece only when the client is ready for it. */
function webBody(body: Readable, life: AbortController): ReadableStream<Uint8Array> {
  const pieces = body[Symbol.asyncIterator]();
  const end = (): void => void setImmediate(() => life.abort(OVER));
  const stop = (): void => void (body.readableEnded || body.destroy(life.signal.reason));
  if (life.signal.aborted) stop();
  life.signal.addEventListener("abort", stop);
  body.once("close", end);
  return new ReadableStream(
    {
      async pull(controller) {
        const { done, value } = await pieces.next();
        if (done) return controller.close();
        collectAfterPassing(value);
        controller.enqueue(value);
      },
      cancel: () => life.abort(OVER),
    },
    { highWaterMark: 0 },
  );
}

export async function fetchPreview(proxy: PreviewProxy, request: Request): Promise<Response> {
  const { method, signal } = request;
  const { pathname, search } = new URL(request.url);
  const life = new AbortController();
  const leave = (): void => life.abort(OVER);
  if (signal.aborted) leave();
  signal.addEventListener("abort", leave);
  // A Request's signal stops following the client once the Request itself has been collected.
  life.signal.addEventListener("abort", () => request.signal.removeEventListener("abort", leave));
  const body = request.body ? Readable.fromWeb(request.body).on("error", leave) : undefined;
  const answer = await proxy.answer({
    ...{ method, body, life, path: pathname + search, host: hostOf(request), upgrades: false },
    headers: [...request.headers].filter(([name]) => body || name !== "content-length"),
    isSecure: isSecure(request),
  });
  const isEmpty = method === "HEAD" || WITHOUT_BODY.includes(answer.status);
  const init = { status: answer.status, headers: answer.headers };
  if ("body" in answer && !isEmpty) return new Response(webBody(answer.body, life), init);
  if ("body" in answer) answer.body.resume();
  setImmediate(leave);
  return new Response("page" in answer && !isEmpty ? answer.page : null, init);
}
