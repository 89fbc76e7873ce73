import { hash } from "node:crypto";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";

const HEADER_BYTES = 12;
/** Within an entry. */
const [MTIME_AT, SIZE_AT, ID_AT] = [8, 36, 40];

/**
 * Tells the index that these files, by Latin-1 path, are unchanged at this size and time. Git takes a file of another
 * size for modified, and has no command that records one without running the file's filter.
 */
export async function recordStats(
  dir: string,
  objectFormat: string,
  sizes: Map<string, number>,
  mtimeSeconds: number,
): Promise<void> {
  const path = join(dir, ".git", "index");
  const index = await readFile(path);
  // A checkout makes no other, with no configuration that asks for one.
  if (index.readUInt32BE(4) !== 2) throw new Error("git wrote an index of another version than 2");
  const idBytes = objectFormat === "sha256" ? 32 : 20;
  for (let [left, at] = [index.readUInt32BE(8), HEADER_BYTES]; left > 0; left--) {
    const nameAt = at + ID_AT + idBytes + 2;
    const end = index.indexOf(0, nameAt);
    const size = sizes.get(index.toString("latin1", nameAt, end));
    if (size !== undefined) {
      index.writeBigUInt64BE(BigInt(mtimeSeconds) << 32n, at + MTIME_AT);
      index.writeUInt32BE(size % 2 ** 32, at + SIZE_AT);
    }
    // One to eight NULs end the name, and bring the entry to a multiple of eight bytes.
    at += (end - at + 8) & ~7;
  }
  hash(objectFormat, index.subarray(0, -idBytes), "buffer").copy(index, index.length - idBytes);
  await writeFile(path, index);
}
