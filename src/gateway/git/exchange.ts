import type { IncomingMessage, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import { systemCodeOf } from "../../core/errors.js";
import { ProxyError } from "../dialer.js";
import type { LfsOffers } from "./lfs-offers.js";
import { GitProtocolError } from "./pkt-line.js";
import type { PushGuard } from "./push-guard.js";
import type { GitRemote } from "./remote.js";

/** A request from the computer, for one repository. */
export interface GitExchange {
  request: IncomingMessage;
  reply: ServerResponse;
  /** The repository's own URL. */
  url: string;
  /** The URL by which the client reached it, and what followed that. */
  base: string;
  path: string;
  remote: GitRemote;
  token(): Promise<string | undefined>;
  guard: PushGuard;
  lfsOffers: LfsOffers;
  /** Aborts when the exchange is over, whichever way. */
  signal: AbortSignal;
}

export function passOn(reply: ServerResponse, type: string, body: AsyncIterable<Uint8Array>): Promise<void> {
  reply.writeHead(200, { "content-type": type, "cache-control": "no-cache" }).flushHeaders();
  return pipeline(body, reply);
}

/** Only the code of a system error: its message would tell the guest about the host's network. */
export function explain(error: unknown, url: string): ProxyError {
  if (error instanceof ProxyError) return error;
  if (error instanceof GitProtocolError) return new ProxyError(502, `${url} did not answer as a git server does.`);
  return new ProxyError(502, `turnhold got no answer from ${url} (${systemCodeOf(error) ?? "the connection ended"}).`);
}
