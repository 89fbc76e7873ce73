import type { IncomingMessage } from "node:http";
import { buffer } from "node:stream/consumers";
import { ProxyError } from "../dialer.js";
import { endToEnd } from "../proxy-http.js";
import { encodingsFor } from "./masked-answer.js";
import type { SecretHeaders } from "./rule-headers.js";

/** Makes a program's request into the one that the server is sent. */

/** A body up to this size is held, so that it can be sent again with a fresh token. A larger one is streamed. */
const MAX_HELD_BODY_BYTES = 256 * 1024;

const REWRITTEN = /^(content-length|transfer-encoding|accept-encoding)$/;

/** By ranges an echo could be fetched in pieces. The others have some servers serve another path or site. */
const NOT_WITH_SECRETS =
  /^((request[-_]|if[-_])?range|forwarded|x[-_](original[-_](url|uri|host)|rewrite[-_]url|host|forwarded[-_].*))$/;

export function hasBody({ headers }: IncomingMessage): boolean {
  return headers["transfer-encoding"] !== undefined || Number(headers["content-length"] ?? 0) > 0;
}

/** Undefined for a body that has to be streamed. */
export async function holdBody(request: IncomingMessage): Promise<Buffer | undefined> {
  const { "transfer-encoding": framing, "content-length": length } = request.headers;
  if (framing !== undefined && !/^chunked$/i.test(framing))
    throw new ProxyError(400, "turnhold's proxy takes no Transfer-Encoding but chunked for this host.");
  if (!hasBody(request)) return Buffer.alloc(0);
  return framing === undefined && Number(length) <= MAX_HELD_BODY_BYTES ? buffer(request) : undefined;
}

function framingOf({ method, headers }: IncomingMessage, body: Buffer | undefined): string[] {
  if (body?.length === 0 && (method === "GET" || method === "HEAD")) return [];
  const length = body?.length ?? headers["content-length"];
  return length === undefined ? ["Transfer-Encoding", "chunked"] : ["Content-Length", String(length)];
}

/** Names and values in turn. The program's own headers stay, but for those that `added` has too. */
export function outgoingHeaders(
  request: IncomingMessage,
  body: Buffer | undefined,
  added: SecretHeaders | undefined,
): string[] {
  const isDropped = (name: string): boolean =>
    REWRITTEN.test(name) || (added !== undefined && (added.values.has(name) || NOT_WITH_SECRETS.test(name)));
  return [
    ...endToEnd(request, isDropped),
    ...["Accept-Encoding", encodingsFor(request).join(", ") || "identity"],
    ...framingOf(request, body),
    ...[...(added?.values ?? [])].flat(),
  ];
}
