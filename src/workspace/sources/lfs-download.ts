import { createWriteStream } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout } from "node:timers/promises";
import { messageOf } from "../../core/errors.js";
import { LFS_BATCH_SIZE, type LfsObject, LfsServerError } from "../../gateway/git/lfs-client.js";
import { LfsRefusal } from "../../gateway/git/lfs-connections.js";
import type { LfsSource } from "./lfs-source.js";

export interface LfsDownload {
  source: LfsSource;
  /** Each object that arrives whole is a file here, named by its oid. */
  into: string;
  signal: AbortSignal | undefined;
  /** Negative for what a failed try had brought. */
  onBytes(bytes: number): void;
}

const AT_ONCE = 8;
const RETRY_DELAYS_MS = [250, 1000];
/** After so many objects in a row have used up their tries, the server is taken to be down. */
const MAX_FAILURES_IN_A_ROW = AT_ONCE;

/** A link that has expired is answered with 401, 403 or 410, and the next try gets a new one. */
function mayPass(error: unknown, isLink: boolean): boolean {
  if (!(error instanceof LfsServerError)) return !(error instanceof LfsRefusal);
  return error.status >= 500 || [408, 429, ...(isLink ? [401, 403, 410] : [])].includes(error.status);
}

async function withRetries<Result>(
  work: () => Promise<Result>,
  isLink: boolean,
  signal: AbortSignal | undefined,
): Promise<Result> {
  for (const delay of RETRY_DELAYS_MS) {
    try {
      return await work();
    } catch (error) {
      if (!mayPass(error, isLink)) throw error;
      await setTimeout(delay, undefined, { signal });
    }
  }
  return work();
}

async function save(content: AsyncIterable<Uint8Array>, path: string, { signal, onBytes }: LfsDownload): Promise<void> {
  let bytes = 0;
  async function* counted(): AsyncGenerator<Uint8Array> {
    for await (const piece of content) {
      bytes += piece.length;
      onBytes(piece.length);
      yield piece;
    }
  }
  await pipeline(counted(), createWriteStream(path), { signal }).catch(async (error: unknown) => {
    onBytes(-bytes);
    await rm(path, { force: true });
    throw error;
  });
}

/** Resolves with the cause, by oid, for each object that did not arrive. */
export async function downloadLfsObjects(objects: LfsObject[], download: LfsDownload): Promise<Map<string, string>> {
  const { source, into, signal } = download;
  const causes = new Map(objects.map(({ oid }) => [oid, ""]));
  let failures: unknown[] = [];
  const isDown = (): boolean => failures.length >= MAX_FAILURES_IN_A_ROW;
  for (let at = 0; at < objects.length && !isDown(); at += LFS_BATCH_SIZE) {
    const waiting = objects.slice(at, at + LFS_BATCH_SIZE);
    const read = await withRetries(() => source.open(waiting), false, signal).catch((error: unknown) => {
      failures.push(error);
    });
    if (!read) break;
    const work = async (): Promise<void> => {
      while (!isDown() && !signal?.aborted) {
        const object = waiting.shift();
        if (!object) return;
        try {
          await withRetries(() => save(read(object), join(into, object.oid), download), true, signal);
          causes.delete(object.oid);
          failures = [];
        } catch (error) {
          causes.set(object.oid, messageOf(error));
          if (mayPass(error, false)) failures.push(error);
        }
      }
    };
    await Promise.all(Array.from({ length: AT_ONCE }, work));
  }
  signal?.throwIfAborted();
  return new Map([...causes].map(([oid, cause]) => [oid, cause || messageOf(failures.at(-1))]));
}
