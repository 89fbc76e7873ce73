import { randomUUID } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { abortable } from "../../core/abort.js";
import { collectBeforeCopying, scratchBuffer } from "../../core/garbage.js";
import type { Allowance } from "./allowance.js";
import { HttpError } from "./responses.js";

/** A body of up to this size waits for its end in memory, and a larger one on disk. */
const IN_MEMORY_BYTES = 64 << 10;
/** A smaller one is parsed without asking for room. */
const FREE_BYTES = 8 << 10;

/** What reading a body needs of its request. */
export interface Receiving {
  request: Request;
  memory: Allowance;
}

const tooLarge = (maxBytes: number): HttpError =>
  new HttpError(413, `The body is larger than ${maxBytes} bytes. Send less, or raise maxBodyBytes.`);

export function refuseDeclaredExcess(request: Request, maxBytes: number): void {
  if (Number(request.headers.get("content-length")) > maxBytes) throw tooLarge(maxBytes);
}

/** What parsing so many bytes may take: a few copies of a long text, or many times the size of short JSON values. */
export const parsingCost = (bytes: number): number => Math.min(30 * bytes, 6 * bytes + (24 << 20));

/** A request's body as it arrives. A client that stops sending may be given up on, to make room for others. */
export async function* bodyOf({ request, memory }: Receiving): AsyncGenerator<Uint8Array> {
  // Left open on a refusal: cancelling it would close the socket before the answer is sent.
  const reader = request.body?.getReader();
  const givenUp = new AbortController();
  try {
    while (reader) {
      memory.awaitClient(() => givenUp.abort());
      const { done, value } = await abortable(reader.read(), givenUp.signal);
      memory.clientMoved();
      if (done) return;
      yield value;
    }
  } catch {
    throw givenUp.signal.aborted
      ? new HttpError(408, "The body stopped arriving, so nothing was done. Send the request again.")
      : new HttpError(400, "The body ended early, so nothing was done. Send the request again.");
  }
}

/** It has no name, so it is gone once it is closed or the process ends. */
async function scratchFile(): Promise<FileHandle> {
  const path = join(tmpdir(), `turnhold-body-${randomUUID()}`);
  const file = await open(path, "wx+", 0o600);
  await unlink(path);
  return file;
}

/** The whole body, once it has arrived and there is room to parse it. That room stays held. */
export async function receiveBody(receiving: Receiving, maxBytes: number): Promise<Buffer> {
  const { request, memory } = receiving;
  const chunks: Uint8Array[] = [];
  let size = 0;
  let spool: { file: FileHandle; release(): void } | undefined;
  try {
    for await (const chunk of bodyOf(receiving)) {
      size += chunk.length;
      if (size > maxBytes) throw tooLarge(maxBytes);
      chunks.push(chunk);
      if (size <= IN_MEMORY_BYTES) continue;
      // With an encoding, a host that decodes the body may have left the length of what was sent.
      const declared = request.headers.has("content-encoding") ? null : request.headers.get("content-length");
      spool ??= { release: await memory.holdDisk(Number(declared) || maxBytes), file: await scratchFile() };
      await spool.file.appendFile(Buffer.concat(chunks.splice(0)));
    }
    if (size > FREE_BYTES) await memory.hold(parsingCost(size));
    await collectBeforeCopying(size);
    return spool ? (await spool.file.read(scratchBuffer(size), 0, size, 0)).buffer : Buffer.concat(chunks);
  } finally {
    await spool?.file.close();
    spool?.release();
  }
}
