import { extname } from "node:path/posix";
import type { FileEntry } from "../../checkpoint/format/tree.js";
import { sniffMediaType } from "../../core/media-type.js";
import { BINARY_PROBE_BYTES, gather, type Snapshot } from "./snapshot.js";

const TEXT_TYPES: Record<string, string> = {
  ".csv": "text/csv",
  ".html": "text/html",
  ".json": "application/json",
  ".md": "text/markdown",
  ".svg": "image/svg+xml",
  ".tsv": "text/tab-separated-values",
  ".xml": "application/xml",
};

const OFFICE = "application/vnd.openxmlformats-officedocument";
const ZIP_TYPES: Record<string, string> = {
  ".docx": `${OFFICE}.wordprocessingml.document`,
  ".pptx": `${OFFICE}.presentationml.presentation`,
  ".xlsx": `${OFFICE}.spreadsheetml.sheet`,
};

/** The bytes decide. The name only tells one kind of text, or of zip file, from another. */
export async function mediaTypeOf(snapshot: Snapshot, file: FileEntry): Promise<string> {
  const head = await gather(snapshot.content(file, 0, BINARY_PROBE_BYTES));
  const sniffed = sniffMediaType(head);
  if (sniffed) return sniffed;
  const extension = extname(file.name).toLowerCase();
  const magic = head.toString("latin1", 0, 4);
  if (magic === "PK\x03\x04") return ZIP_TYPES[extension] ?? "application/zip";
  if (magic.startsWith("\x1f\x8b")) return "application/gzip";
  return head.includes(0) ? "application/octet-stream" : (TEXT_TYPES[extension] ?? "text/plain");
}
