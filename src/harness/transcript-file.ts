import { constants, openSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { systemCodeOf } from "../core/errors.js";
import { isTranscriptOf } from "../core/layout.js";

function find(dir: string, depth: number, nativeId: string): string | undefined {
  const entries = unlessAbsent(() => readdirSync(dir, { withFileTypes: true })) ?? [];
  for (const entry of entries) {
    const path = join(dir, entry.name);
    if (depth === 0 && entry.isFile() && isTranscriptOf(entry.name, nativeId)) return path;
    const found = depth > 0 && entry.isDirectory() && find(path, depth - 1, nativeId);
    if (found) return found;
  }
  return undefined;
}

function unlessAbsent<T>(open: () => T): T | undefined {
  try {
    return open();
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "EACCES", "ELOOP"].includes(systemCodeOf(error) ?? "")) return undefined;
    throw error;
  }
}

/** Opens a conversation's transcript, which lies `depth` folders below `dir`, and follows no link. */
export function openTranscriptIn(
  dir: string,
  depth: number,
  nativeId: string,
  access: number,
): { path: string; file: number } | undefined {
  const path = find(dir, depth, nativeId);
  // Non-blocking, in case it has just been swapped for a FIFO.
  const flags = access | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  return path === undefined ? undefined : unlessAbsent(() => ({ path, file: openSync(path, flags) }));
}
