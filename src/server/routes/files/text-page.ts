import { countNewlines } from "../../../checkpoint/files/search.js";
import { BINARY_PROBE_BYTES, gather } from "../../../checkpoint/files/snapshot.js";
import type { OpenFile } from "../../../components/files/file-view.js";
import type { WireFileContent } from "../../../protocol/wire/files.js";

const MAX_COUNTED_BYTES = 8 << 20;

async function countLines(file: OpenFile): Promise<number> {
  let [count, last] = [0, 10];
  for await (const piece of file.read()) {
    count += countNewlines(piece.toString("latin1"));
    last = piece.at(-1) as number;
  }
  return count + Number(last !== 10);
}

const continuesCharacter = (byte = 0): boolean => byte >> 6 === 0b10;

/** Up to `limit` bytes of a file as text, ending between two characters. */
export async function textPage(
  file: OpenFile,
  offset: number,
  limit: number,
): Promise<Pick<WireFileContent, "content" | "binary" | "line_count" | "truncated" | "next_offset">> {
  const head = await gather(file.read({ length: BINARY_PROBE_BYTES }));
  if (head.includes(0)) return { content: "", binary: true, truncated: false };
  const bytes = await gather(file.read({ offset, length: limit + 1 }));
  const truncated = bytes.length > limit;
  let end = Math.min(bytes.length, limit);
  while (end > limit - 3 && continuesCharacter(bytes[end])) end--;
  return {
    content: bytes.toString("utf8", 0, end),
    binary: false,
    line_count: file.info.sizeBytes <= MAX_COUNTED_BYTES ? await countLines(file) : undefined,
    truncated,
    next_offset: truncated ? offset + end : undefined,
  };
}
