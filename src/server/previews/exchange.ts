import { type IncomingMessage, request } from "node:http";
import type { Duplex, Readable } from "node:stream";
import { systemCodeOf, TurnholdError } from "../../core/errors.js";
import { collectAfterPassing } from "../../core/garbage.js";
import type { ServiceConnection } from "./connections.js";
import type { HeaderList } from "./headers.js";

const MAX_HEADER_BYTES = 64 * 1024;

export interface ProxiedCall {
  method: string;
  path: string;
  headers: HeaderList;
  body: Readable | undefined;
  upgrades: boolean;
}

export interface ProxiedReply {
  message: IncomingMessage;
  /** After a 101, the connection itself. */
  tunnel?: Duplex;
}

/** The connection ended with no answer. */
export class Unanswered extends TurnholdError {
  constructor(cause?: unknown) {
    super("service_unavailable", "The service closed the connection without an answer. See its log.", { cause });
  }
}

const malformed = (): TurnholdError =>
  new TurnholdError("service_unavailable", "The service's answer is not HTTP/1.1, or has over 64 KiB of headers.");

function isPassable({ statusCode = 0, headers }: IncomingMessage): boolean {
  // Any other coding would reach the client undeclared, since this header is ours to set.
  return statusCode >= 200 && statusCode <= 599 && /^chunked$/i.test(headers["transfer-encoding"] ?? "chunked");
}

/**
 * One request on a connection. It resolves with the head of the answer. The connection goes to `keep` if both sides
 * have said all and it can be used again, and is otherwise destroyed when the signal aborts, as it must in the end.
 */
export function exchange(
  { stream }: ServiceConnection,
  { method, path, headers, body, upgrades }: ProxiedCall,
  signal: AbortSignal,
  keep: () => void,
): Promise<ProxiedReply> {
  return new Promise((resolve, reject) => {
    const end = (): void => {
      reject(signal.reason);
      stream.destroy();
    };
    if (signal.aborted) return end();
    signal.addEventListener("abort", end);
    stream.once("free", () => {
      signal.removeEventListener("abort", end);
      keep();
    });
    const limits = { maxHeaderSize: MAX_HEADER_BYTES, insecureHTTPParser: false };
    const outgoing = request({ method, path, headers: headers.flat(), createConnection: () => stream, ...limits });
    // With no agent, Node would end the connection after this answer.
    outgoing.shouldKeepAlive = true;
    outgoing.on("error", (error) =>
      reject(systemCodeOf(error)?.startsWith("HPE_") ? malformed() : new Unanswered(error)),
    );
    // With no error, this is how Node reports a 101 that nobody asked for.
    outgoing.on("close", () => reject(malformed()));
    outgoing.on("response", (message) => {
      message.on("error", () => {});
      if (isPassable(message)) resolve({ message });
      else reject(malformed());
    });
    if (upgrades)
      outgoing.on("upgrade", (message, tunnel, head) => {
        if (head.length > 0) tunnel.unshift(head);
        resolve({ message, tunnel });
      });
    // Not `pipeline`: a service may answer before it has read all, and the client has to get that answer.
    if (body) body.on("data", collectAfterPassing).pipe(outgoing);
    else outgoing.end();
  });
}
