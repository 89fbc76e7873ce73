import { type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { systemCodeOf } from "../core/errors.js";
import { HOP_BY_HOP } from "../core/hop-by-hop.js";
import { authorityOf, type Destination } from "./allow-list.js";
import { ProxyError } from "./dialer.js";

/** The HTTP that the proxy speaks, whether or not it adds secrets. */

export const TUNNEL_OPEN = "HTTP/1.1 200 Connection Established\r\n\r\n";

/** Names and values in turn, less those whose name in lower case `isDropped` holds for. */
export function endToEnd({ rawHeaders }: IncomingMessage, isDropped?: (name: string) => boolean): string[] {
  return rawHeaders.filter((_, index) => {
    const name = rawHeaders[index - (index % 2)] ?? "";
    return !HOP_BY_HOP.test(name) && !isDropped?.(name.toLowerCase());
  });
}

/** Only the code of a system error: its message would tell the guest about the host's network. */
export function answerFor(error: unknown, to: Destination): ProxyError {
  if (error instanceof ProxyError) return error;
  return new ProxyError(502, `turnhold could not reach ${authorityOf(to)} (${systemCodeOf(error) ?? "no answer"}).`);
}

/** Answers on a connection that has nothing else under way, and closes it. */
export function turnAway(client: Duplex, { status, message }: ProxyError): void {
  const body = `${message}\n`;
  const headers = `content-type: text/plain\r\ncontent-length: ${Buffer.byteLength(body)}\r\nconnection: close`;
  client.resume().end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${body}`);
}

/** Answers a request that has failed, or breaks off the answer that has begun. */
export function failRequest(request: IncomingMessage, reply: ServerResponse, { status, message }: ProxyError): void {
  if (reply.headersSent) return void reply.destroy();
  request.resume();
  reply.writeHead(status, { "content-type": "text/plain" }).end(`${message}\n`);
}
