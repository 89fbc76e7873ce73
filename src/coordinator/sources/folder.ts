import { once } from "node:events";
import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { join, posix } from "node:path";
import { addAbortSignal, pipeline } from "node:stream";
import { pathToFileURL } from "node:url";
import { createGzip } from "node:zlib";
import type { Pack } from "tar-stream";
import type { Limits } from "../../protocol/checkpoint/object.js";
import { type Entry, fromLatin1, toLatin1 } from "../../protocol/entries.js";
import { sourceUnavailable, tooLarge } from "./entries.js";
import { gitIn, globalIgnores } from "./git.js";
import { fetchHead } from "./repository.js";
import { inScratchFolder } from "./scratch.js";
import { walk } from "./walk.js";

const TRUSTED = { "safe.directory": "*" };

const isWorkTree = (dir: string): boolean => existsSync(join(dir, ".git"));

/** What git does not ignore in a folder of a work tree. Submodules and nested repositories go by their own rules. */
async function* unignored(root: string, folder: string, signal: AbortSignal | undefined): AsyncGenerator<Entry> {
  const dir = join(root, fromLatin1(folder));
  const git = gitIn(dir, signal, { ...TRUSTED, ...(await globalIgnores(gitIn(dir, signal, TRUSTED))) });
  const listed = (await git("ls-files", "-z", "--cached", "--others", "--exclude-standard")).toString("latin1");
  for (const name of new Set(listed.split("\0").filter(Boolean))) {
    const path = posix.join(folder, name.replace(/\/$/, ""));
    if (path === (folder || ".")) continue;
    for await (const entry of walk(root, path, [".git"])) {
      yield entry;
      if (entry.type !== "folder" || entry.path !== path || !isWorkTree(join(root, fromLatin1(path)))) continue;
      yield* unignored(root, path, signal);
      break;
    }
  }
}

/** A folder that its repository ignores, such as a build's output, is wanted whole. */
async function isPartOfWorkTree(root: string, signal: AbortSignal | undefined): Promise<boolean> {
  const git = gitIn(root, signal, TRUSTED);
  const inside = await git("rev-parse", "--is-inside-work-tree").catch(() => undefined);
  return String(inside).trim() === "true" && !(await git("check-ignore", ".").catch(() => undefined));
}

async function* folderEntries(root: string, limits: Limits, signal: AbortSignal | undefined): AsyncGenerator<Entry> {
  if (isWorkTree(root)) yield* workTreeEntries(root, limits, signal);
  else if (await isPartOfWorkTree(root, signal)) yield* unignored(root, "", signal);
  // The config of a repository somewhere below may hold a token.
  else for await (const entry of walk(root)) if (!/\/\.git\/(modules\/.+\/)?config$/.test(entry.path)) yield entry;
}

/** Of a work tree: what git does not ignore, and its history. Not its config or hooks, where tokens are often kept. */
async function* workTreeEntries(root: string, limits: Limits, signal: AbortSignal | undefined): AsyncGenerator<Entry> {
  yield* unignored(root, "", signal);
  const hasCommit = await gitIn(root, signal, TRUSTED)("rev-parse", "--verify", "HEAD").catch(() => undefined);
  yield* inScratchFolder(async function* (dir) {
    const copy = gitIn(dir, signal, TRUSTED);
    if (hasCommit)
      await fetchHead(copy, dir, { url: pathToFileURL(root).href }, limits).then(() => copy("read-tree", "HEAD"));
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
        mode: (entry.mode ?? 0o644) & 0o777,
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
    filling = fill(pack, folderEntries(root, limits, signal), limits, closed.signal).catch(
      (error: Error) => void gzip.destroy(error),
    );
    yield* signal ? addAbortSignal(signal, gzip) : gzip;
  } catch (error) {
    signal?.throwIfAborted();
    throw sourceUnavailable(`The folder ${root}`, error, "Check the path, and that nothing is writing to it.");
  } finally {
    closed.abort();
    await filling;
  }
}
