import type { ManifestEntry, uploadsQuerySchema } from "../wire/uploads.js";
import { multipart } from "./multipart.js";
import type { Fields } from "./types.js";

/**
 * @example
 * const file: UploadFile = { path: "data.csv", content: "a,b", if_version: "absent" };
 */
export interface UploadFile extends ManifestEntry {
  content: Blob | Uint8Array | string;
}

/**
 * Files that arrive together, in one run, or not at all.
 *
 * @example
 * await client.agent("coder").upload({ session_id: "s1", files: [{ path: "data.csv", content: "a,b" }] });
 */
export interface UploadFilesRequest
  extends Omit<Fields<typeof uploadsQuerySchema>, "background" | keyof ManifestEntry> {
  session_id: string;
  files: UploadFile[];
}

const blobOf = (content: UploadFile["content"]): Blob => new Blob([content as Blob]);

/** The query and the body that send one file, or many. */
export function uploadOf(request: Pick<UploadFile, "content"> | UploadFilesRequest): { query: object; body: Blob } {
  if ("content" in request) {
    const { content, ...query } = request;
    return { query: { ...query, background: true }, body: blobOf(content) };
  }
  const { files, ...query } = request;
  const manifest = files.map(({ content: _content, ...entry }) => entry);
  const parts = files.map(({ content }): [string, Blob] => ["files", blobOf(content)]);
  return { query: { ...query, background: true }, body: multipart({ manifest }, parts) };
}
