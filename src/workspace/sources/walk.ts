import { createReadStream } from "node:fs";
import { lstat, readdir, readFile, readlink } from "node:fs/promises";
import { posix } from "node:path";
import { systemCodeOf } from "../../core/errors.js";
import type { UnpackEntry } from "../../guest/protocol/entries.js";
import { placeIn } from "./new-repository.js";

const SMALL_FILE_BYTES = 2 ** 20;

/**
 * The entry at `path` (Latin-1) below `root`, and all below that but the names in `skip`. Links are not followed, and
 * sockets, FIFOs and devices are left out.
 */
export async function* walk(root: string, path = "", skip: string[] = []): AsyncGenerator<UnpackEntry> {
  const place = placeIn(root, path);
  const stats = await lstat(place).catch((error: unknown) => {
    if (path === "" || !["ENOENT", "ENOTDIR"].includes(systemCodeOf(error) ?? "")) throw error;
  });
  if (stats?.isSymbolicLink()) yield { type: "link", path, target: await readlink(place, "latin1") };
  else if (stats?.isFile()) {
    const { size, mode, mtimeMs } = stats;
    const content = size <= SMALL_FILE_BYTES ? [await readFile(place)] : createReadStream(place);
    try {
      yield { type: "file", path, size, mode, mtimeMs, content };
    } finally {
      if ("destroy" in content) content.destroy();
    }
  } else if (stats?.isDirectory()) {
    if (path) yield { type: "folder", path, mode: stats.mode };
    for (const name of (await readdir(place, "latin1")).sort()) {
      if (!skip.includes(name)) yield* walk(root, path ? `${path}/${name}` : name, skip);
    }
  }
}

/** Tells whether a Latin-1 path is a folder, with no link on the way to it. */
export function folderTest(root: string): (path: string) => Promise<boolean> {
  const known = new Map([[".", true]]);
  return async function isFolder(path) {
    if (!known.has(path)) {
      const stats = (await isFolder(posix.dirname(path))) && (await lstat(placeIn(root, path)).catch(() => undefined));
      known.set(path, stats !== false && stats?.isDirectory() === true);
    }
    return known.get(path) === true;
  };
}

export interface TreeSize {
  bytes: number;
  entries: number;
}

/** What `walk` would yield below `path`, without reading it. */
export async function treeSize(root: string, path = ""): Promise<TreeSize> {
  const names = await readdir(placeIn(root, path), "latin1");
  const size = { bytes: 0, entries: names.length };
  for (const name of names) {
    const stats = await lstat(placeIn(root, `${path}/${name}`));
    const below = stats.isDirectory() ? await treeSize(root, `${path}/${name}`) : { bytes: stats.size, entries: 0 };
    size.bytes += below.bytes;
    size.entries += below.entries;
  }
  return size;
}
