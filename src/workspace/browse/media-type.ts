import mime from "mime";
import type { FileEntry } from "../../checkpoint/format/tree.js";
import { sniffMediaType } from "../../core/media-type.js";
import { BINARY_PROBE_BYTES, gather, type Snapshot } from "./snapshot.js";

// No other name counts: `mime` would make video of a text file named .ts, and a script or a page of .js or .htm.
const TEXT_NAMES = /.\.(csv|html|json|md|svg|tsv|xml)$/is;
const ZIP_NAMES = /.\.(docx|pptx|xlsx)$/is;

/** The bytes decide. The name only tells one kind of text, or of zip file, from another. */
export async function mediaTypeOf(snapshot: Snapshot, file: FileEntry): Promise<string> {
  const head = await gather(snapshot.content(file, 0, BINARY_PROBE_BYTES));
  const sniffed = sniffMediaType(head);
  if (sniffed) return sniffed;
  const named = (names: RegExp): string | null => (names.test(file.name) ? mime.getType(file.name) : null);
  const magic = head.toString("latin1", 0, 4);
  if (magic === "PK\x03\x04") return named(ZIP_NAMES) ?? "application/zip";
  if (magic.startsWith("\x1f\x8b")) return "application/gzip";
  return head.includes(0) ? "application/octet-stream" : (named(TEXT_NAMES) ?? "text/plain");
}
