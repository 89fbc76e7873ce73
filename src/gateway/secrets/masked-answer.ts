import type { IncomingMessage, ServerResponse } from "node:http";
import type { Transform } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import { ProxyError } from "../dialer.js";
import { endToEnd } from "../proxy-http.js";
import { EchoMask } from "./echoes.js";

/** Passes a server's answer on to the computer, without the secrets in it. */

const DECODERS = new Map<string, () => Transform>([
  ["gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);

/** Of an encoded body that gives no output, and so cannot be told to be clean. */
const MAX_HELD_BYTES = 2 ** 20;

/** An answer that could not be made safe. The message says what the server did. */
export class UnsafeAnswer extends ProxyError {
  constructor(what: string) {
    super(502, `turnhold withheld an answer from a host that gets a secret: ${what}.`);
  }
}

/** The encodings that the client takes and that can be searched. Servers disagree on what deflate is, so it is left out. */
export function encodingsFor({ headers }: IncomingMessage): string[] {
  const offers = String(headers["accept-encoding"] ?? "").split(",");
  return offers.flatMap((offer) => /^\s*(gzip|br)\s*(?:;\s*q=(?!0\.?0*\s*$).*)?$/.exec(offer.toLowerCase())?.[1] ?? []);
}

async function* masked(body: AsyncIterable<Buffer>, secrets: Buffer[]): AsyncGenerator<Buffer> {
  const mask = new EchoMask(secrets);
  for await (const chunk of body) yield mask.push(chunk);
  yield mask.end();
}

/** Passes encoded bytes on as they are, each once all that it decodes to is known to hold no secret. */
async function* screened(body: AsyncIterable<Buffer>, decoder: Transform, secrets: Buffer[]): AsyncGenerator<Buffer> {
  const mask = new EchoMask(secrets);
  const held: { chunk: Buffer; decodedUpTo: number }[] = [];
  let [decoded, cleared] = [0, 0];
  const done = finished(decoder);
  done.catch(() => {});
  decoder.on("data", (bytes: Buffer) => {
    decoded += bytes.length;
    cleared += mask.push(bytes).length;
  });
  const checkClean = (): void => {
    if (decoder.errored) throw decoder.errored;
    if (mask.hasMasked) throw new UnsafeAnswer("it held the secret, in an encoding that the program had not asked for");
  };
  try {
    for await (const chunk of body) {
      // A decoder that fails closes, and never calls back.
      await new Promise<void>((resolve) => {
        decoder.once("close", resolve).write(chunk, () => resolve(void decoder.off("close", resolve)));
      });
      checkClean();
      held.push({ chunk, decodedUpTo: decoded });
      for (; held[0] && held[0].decodedUpTo <= cleared; held.shift()) yield held[0].chunk;
      if (held.reduce((sum, { chunk }) => sum + chunk.length, 0) > MAX_HELD_BYTES)
        throw new UnsafeAnswer("its encoded bytes stood for nothing");
    }
    decoder.end();
    await done;
    mask.end();
    checkClean();
    for (const { chunk } of held) yield chunk;
  } finally {
    decoder.destroy();
  }
}

function encodingOf(request: IncomingMessage, { statusCode, headers }: IncomingMessage): string | undefined {
  if (request.method === "HEAD" || statusCode === 204 || statusCode === 304 || headers["content-length"] === "0")
    return;
  const encoding = (headers["content-encoding"] || "identity").toLowerCase().replace(/^x-gzip$/, "gzip");
  const isFramedPlainly = /^chunked$/i.test(headers["transfer-encoding"] ?? "chunked");
  if (!isFramedPlainly || !(encoding === "identity" || DECODERS.has(encoding)))
    throw new UnsafeAnswer("its encoding is not gzip, deflate or br, so it could not be searched for the secret");
  return encoding;
}

/**
 * A client that asked for the encoding would decode the body, so it is given the decoded one. One that did not may keep
 * the bytes as they are, as with a `.tar.gz` that is served as gzip, and then its checksum has to hold.
 */
export async function passAnswer(
  request: IncomingMessage,
  response: IncomingMessage,
  reply: ServerResponse,
  secrets: Buffer[],
): Promise<void> {
  const encoding = secrets.length > 0 ? encodingOf(request, response) : undefined;
  const decoder = DECODERS.get(encoding ?? "")?.();
  const decodes = decoder && encodingsFor(request).includes(encoding ?? "");
  const dropped = ["transfer-encoding", "accept-ranges", "alt-svc"];
  if (decodes) dropped.push("content-encoding", "content-length");
  const mask = new EchoMask(secrets);
  const headers = endToEnd(response, (name) => dropped.includes(name)).map((text) =>
    mask.end(Buffer.from(text, "latin1")).toString("latin1"),
  );
  // With Node's own reason phrase, and no trailers: the server's could hold anything.
  reply.writeHead(response.statusCode ?? 502, headers);
  // A stream's first event may be a long way off.
  if (!response.complete && response.readableLength === 0) reply.flushHeaders();
  const clean = (body: AsyncIterable<Buffer>): AsyncIterable<Buffer> =>
    masked(decoder && !decodes ? screened(body, decoder, secrets) : body, secrets);
  await (decodes ? pipeline(response, decoder, clean, reply) : pipeline(response, clean, reply));
}
