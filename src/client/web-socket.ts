import type { IncomingMessage } from "node:http";
import type { TurnholdError } from "../core/errors.js";
import { refusal, unreachable } from "./failures.js";

/** What the browser's class and the `ws` package have in common, and the two methods that only `ws` has. */
interface AnyWebSocket {
  binaryType: string;
  readyState: number;
  onmessage: ((event: { data: string | ArrayBuffer }) => void) | null;
  onerror: ((event: { message?: string }) => void) | null;
  onclose: ((event: { reason: string }) => void) | null;
  send(data: string | Uint8Array): void;
  close(): void;
  terminate?(): void;
  on?(event: "unexpected-response", listener: (request: unknown, response: IncomingMessage) => void): void;
}

type WebSocketClass = new (url: string, options?: object) => AnyWebSocket;

export interface SocketListener {
  message(data: string | ArrayBuffer): void;
  /** Is not called after {@link ClientSocket.close}. */
  failed(error: TurnholdError): void;
}

export interface ClientSocket {
  send(data: string | Uint8Array): void;
  /** `abruptly` does not wait for a server that has fallen silent. */
  close(abruptly?: boolean): void;
}

const OPEN = 1;
const MAX_REFUSAL_CHARS = 16_384;

/** Node 20 has no WebSocket, and that of later versions does not tell why a handshake was refused. */
async function nodeClass(): Promise<WebSocketClass | undefined> {
  if (!globalThis.process?.versions?.node) return undefined;
  // In a variable, so that a browser's bundle leaves the package out.
  const name = "ws";
  return import(/* @vite-ignore */ /* webpackIgnore: true */ name).then(
    ({ WebSocket }) => WebSocket,
    () => undefined,
  );
}

async function responseOf(incoming: IncomingMessage): Promise<Response> {
  let text = "";
  for await (const piece of incoming.setEncoding("utf8")) {
    text += piece;
    if (text.length > MAX_REFUSAL_CHARS) break;
  }
  const headers = { "content-type": incoming.headers["content-type"] ?? "no content" };
  return new Response(text || null, { status: incoming.statusCode, headers });
}

/** A socket to `path` of the server at `base`. A browser sends its cookies, and cannot send `headers`. */
export async function openSocket(
  { base, path, headers }: { base: string; path: string; headers: Record<string, string> | undefined },
  listener: SocketListener,
): Promise<ClientSocket> {
  const url = base.replace(/^http/, "ws") + path;
  const OfNode = await nodeClass();
  const { WebSocket: OfBrowser } = globalThis as unknown as { WebSocket: WebSocketClass };
  const socket = OfNode ? new OfNode(url, { headers }) : new OfBrowser(url);
  let isOver = false;
  const close = (abruptly = false): void => {
    isOver = true;
    if (abruptly && socket.terminate) socket.terminate();
    else socket.close();
  };
  const fail = (error: TurnholdError): void => {
    if (isOver) return;
    close(true);
    listener.failed(error);
  };
  socket.binaryType = "arraybuffer";
  socket.onmessage = ({ data }) => isOver || listener.message(data);
  socket.onerror = ({ message }) => fail(unreachable(base, message || "the WebSocket failed"));
  socket.onclose = ({ reason }) => fail(unreachable(base, reason || "the WebSocket closed"));
  socket.on?.("unexpected-response", (_request, incoming) =>
    responseOf(incoming)
      .then((response) => refusal(base, response))
      .then(fail, (cause: unknown) => fail(unreachable(base, cause))),
  );
  return { send: (data) => socket.readyState === OPEN && socket.send(data), close };
}
