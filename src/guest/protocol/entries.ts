/**
 * The body of the guest's `unpack` route: for each entry a line of JSON and then, for a file, its bytes. Paths are
 * relative to the workspace. Paths and targets are Latin-1, a character for each byte, since names need not be UTF-8.
 */
export type EntryHeader = { path: string } & (
  | { type: "folder"; mode?: number }
  /** Without a mode, it has that of the file which it replaces. */
  | { type: "file"; size: number; mode?: number | undefined; mtimeMs?: number }
  | { type: "link" | "hardLink"; target: string }
);

export type UnpackEntry = EntryHeader & { content?: Iterable<Uint8Array> | AsyncIterable<Uint8Array> };

export const toLatin1 = (text: string): string => Buffer.from(text).toString("latin1");
export const fromLatin1 = (bytes: string): string => Buffer.from(bytes, "latin1").toString();
