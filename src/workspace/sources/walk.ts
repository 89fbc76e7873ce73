import { createReadStream } from "node:fs";
import { lstat, readdir, readFile, readlink } from "node:fs/promises";
import { systemCodeOf } from "../../core/errors.js";
import type { UnpackEntry } from "../../guest/protocol/entries.js";

const SMALL_FILE_BYTES = 2 ** 20;

/**
 * The entry at `path` (Latin-1) below `root`, and all below that but the names in `skip`. Links are not followed, and
 * sockets, FIFOs and devices are left out.
 */
export async function* walk(root: string, path = "", skip: string[] = []): AsyncGenerator<UnpackEntry> {
  const place = Buffer.concat([Buffer.from(`${root}/`), Buffer.from(path, "latin1")]);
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
