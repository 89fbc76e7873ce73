import { once } from "node:events";
import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { pathToFileURL } from "node:url";
import { createGzip } from "node:zlib";
import type { Pack } from "tar-stream";
import type { Limits } from "../../protocol/checkpoint/object.js";
import { type Entry, fromLatin1, toLatin1 } from "../../protocol/entries.js";
import { sourceUnavailable, tooLarge } from "./entries.js";
import { gitIn, inScratchFolder } from "./git.js";
import { fetchHead } from "./repository.js";
import { walk } from "./walk.js";

/** Of a work tree: what git does not ignore, and its history. Not its config or hooks, where tokens are often kept. */
async function* workTreeEntries(root: string, signal: AbortSignal | undefined): AsyncGenerator<Entry> {
  const trusted = { "safe.directory": "*" };
  const git = gitIn(root, signal, trusted);
  const listed = (await git("ls-files", "-z", "--cached", "--others", "--exclude-standard")).toString("latin1");
  for (const path of new Set(listed.split("\0").filter(Boolean))) yield* walk(root, path.replace(/\/$/, ""), [".git"]);
  const hasCommit = await git("rev-parse", "--verify", "HEAD").catch(() => undefined);
  yield* inScratchFolder(async function* (dir) {
    const copy = gitIn(dir, signal, trusted);
    if (hasCommit) await fetchHead(copy, dir, { url: pathToFileURL(root).href }).then(() => copy("read-tree", "HEAD"));
    else await copy("init", "--quiet", "--template=");
    yield* walk(dir, ".git");
  });
}

function text(latin1: string): string {
  const decoded = fromLatin1(latin1);
  if (toLatin1(decoded) !== latin1) throw new Error(`the name ${JSON.stringify(decoded)} is not UTF-8`);
  return decoded;
}

async function fill(
  pack: Pack,
  entries: AsyncIterable<Entry>,
  { maxBytes }: Limits,
  closed: AbortSignal,
): Promise<void> {
  let bytes = 0;
  for await (const entry of entries) {
    const name = text(entry.path);
    closed.throwIfAborted();
    if (entry.type === "folder") pack.entry({ name, type: "directory", mode: (entry.mode ?? 0o755) & 0o777 });
    else if (entry.type === "link") pack.entry({ name, type: "symlink", linkname: text(entry.target) });
    else if (entry.type === "file") {
      bytes += entry.size;
      if (bytes > maxBytes) throw tooLarge("The folder", `maxBytes is ${maxBytes}`);
      const file = pack.entry({
        name,
        size: entry.size,
        mode: entry.mode & 0o777,
        mtime: new Date(entry.mtimeMs ?? 0),
      });
      const finished = once(file, "finish", { signal: closed });
      finished.catch(() => {});
      for await (const chunk of entry.content ?? [])
        if (!file.write(chunk)) await once(file, "drain", { signal: closed });
      file.end(null);
      await finished;
    }
  }
  pack.finalize();
}

/** A folder of this host as a tar.gz. */
export async function* packFolder(
  root: string,
  limits: Limits,
  signal: AbortSignal | undefined,
): AsyncGenerator<Buffer> {
  const closed = new AbortController();
  let filling: Promise<void> | undefined;
  try {
    if (!(await stat(root)).isDirectory()) throw new Error("it is not a folder");
    const pack = (await import("tar-stream")).pack();
    const gzip = pipeline(pack, createGzip({ level: 1 }), () => {});
    const entries = existsSync(join(root, ".git")) ? workTreeEntries(root, signal) : walk(root);
    filling = fill(pack, entries, limits, closed.signal).catch((error: Error) => void gzip.destroy(error));
    yield* gzip;
  } catch (error) {
    signal?.throwIfAborted();
    throw sourceUnavailable(`The folder ${root}`, error, "Check the path, and that nothing is writing to it.");
  } finally {
    closed.abort();
    await filling;
  }
}
