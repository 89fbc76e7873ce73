import type { IncomingMessage, ServerResponse } from "node:http";
import { finished } from "node:stream/promises";
import { FLUSH, onBand, packet } from "./pkt-line.js";
import { type ParsedPush, readPush } from "./push-request.js";

const PUSH_RESULT = { "content-type": "application/x-git-receive-pack-result", "cache-control": "no-cache" };

/** Git reads no answer before it has sent its whole pack. */
export async function drain(request: IncomingMessage): Promise<void> {
  await finished(request.unpipe().resume()).catch(() => {});
}

/** Git shows the text as `remote:` lines if it answers the first request of a command. Never rejects. */
export async function refuseRequest(
  request: IncomingMessage,
  reply: ServerResponse,
  status: number,
  message: string,
): Promise<void> {
  await drain(request);
  reply.writeHead(status, { "content-type": "text/plain; charset=utf-8" }).end(`${message}\n`);
}

/** Git shows each reason as `! [remote rejected] … (reason)`. It would show nothing of an HTTP error's text. */
export async function refuseUpdates(
  request: IncomingMessage,
  reply: ServerResponse,
  { updates, capabilities }: ParsedPush,
  reasonFor: (ref: string) => string,
): Promise<void> {
  await drain(request);
  if (updates.length === 0) return void reply.writeHead(200, PUSH_RESULT).end();
  const refusals = updates.map(({ ref }) =>
    packet(`ng ${ref} ${reasonFor(ref).replace(/\s+/g, " ").slice(0, 1000)}\n`),
  );
  const report = Buffer.concat([packet("unpack ok\n"), ...refusals, FLUSH]);
  const isMultiplexed = capabilities.includes("side-band-64k");
  reply.writeHead(200, PUSH_RESULT).end(isMultiplexed ? Buffer.concat([onBand(1, report), FLUSH]) : report);
}

/**
 * Answers any request of a push, none of whose body has been read, so that git prints `message` and fails. Never
 * rejects.
 */
export async function refusePush(request: IncomingMessage, reply: ServerResponse, message: string): Promise<void> {
  const push = request.method === "POST" ? await readPush(request).catch(() => undefined) : undefined;
  return push ? refuseUpdates(request, reply, push, () => message) : refuseRequest(request, reply, 403, message);
}
