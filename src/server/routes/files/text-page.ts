import type { OpenFile } from "../../../agents/files/file-view.js";
import type { WireFileContent } from "../../../wire/files.js";
import { countNewlines } from "../../../workspace/browse/search.js";
import { BINARY_PROBE_BYTES, gather } from "../../../workspace/browse/snapshot.js";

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

/** Where the line begins, or the last one if the file has fewer. */
async function findLine(file: OpenFile, wanted: number): Promise<{ offset: number; line: number }> {
  const found = { offset: 0, line: 1 };
  for await (const { offset, bytes } of file.data()) {
    for (let at = bytes.indexOf(10); at !== -1; at = bytes.indexOf(10, at + 1)) {
      if (found.line === wanted || offset + at + 1 === file.info.sizeBytes) return found;
      found.offset = offset + at + 1;
      found.line++;
    }
  }
  return found;
}

/** The start of the part that has a line: the file's own if that is near, or else of a line up to half a part before. */
async function partAround(
  file: OpenFile,
  wanted: number,
  limit: number,
): Promise<{ offset: number; first_line: number }> {
  const { offset, line } = await findLine(file, wanted);
  if (offset <= limit * 0.75) return { offset: 0, first_line: 1 };
  const length = limit >> 1;
  const lead = (await gather(file.read({ offset: offset - length, length }))).toString("latin1");
  const wholeLines = lead.slice(lead.indexOf("\n") + 1);
  return { offset: offset - wholeLines.length, first_line: line - countNewlines(wholeLines) };
}

/** Up to `limit` bytes of a file as text, beginning and ending between two characters. */
export async function textPage(
  file: OpenFile,
  { limit, line, ...asked }: { offset: number; limit: number; line?: number | undefined },
): Promise<Omit<WireFileContent, "path" | "size_bytes" | "version" | "updated_at">> {
  const head = await gather(file.read({ length: BINARY_PROBE_BYTES }));
  if (head.includes(0)) return { content: "", binary: true, truncated: false };
  const place = line === undefined ? undefined : await partAround(file, line, limit);
  const { offset } = place ?? asked;
  const bytes = await gather(file.read({ offset, length: limit + 1 }));
  const truncated = bytes.length > limit;
  let [start, end] = [0, Math.min(bytes.length, limit)];
  while (offset > 0 && start < 3 && continuesCharacter(bytes[start])) start++;
  while (end > limit - 3 && continuesCharacter(bytes[end])) end--;
  return {
    content: bytes.toString("utf8", start, end),
    binary: false,
    ...place,
    line_count: file.info.sizeBytes <= MAX_COUNTED_BYTES ? await countLines(file) : undefined,
    truncated,
    next_offset: truncated ? offset + end : undefined,
  };
}
