import { isUtf8 } from "node:buffer";
import { pipeline, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { crc32, createGunzip } from "node:zlib";
import type { Limits } from "../../checkpoint/format/object.js";
import { fromLatin1, toLatin1, type UnpackEntry } from "../../guest/protocol/entries.js";
import type { UploadReader } from "../../queue/uploads.js";
import { sourceUnavailable, tooLarge } from "./entries.js";

const FILE_TYPE = 0o170000;
const LINK = 0o120000;
const MAX_TARGET_BYTES = 4096;

const streamOf = (bytes: AsyncIterable<Buffer>): Readable => Readable.from(bytes, { objectMode: false });

const BLOCK_BYTES = 512;
/** A tar's headers and padding, for an entry with the longest path. */
const ENTRY_BYTES = 8192;

export interface Extraction {
  /** The folder below which the entries are to lie. */
  into: string;
  stripComponents: number;
  limits: Limits;
  signal: AbortSignal;
}

/** Bounds what never becomes an entry too, such as terabytes of padding. */
async function* tarBytes(
  upload: UploadReader,
  gzipped: boolean,
  { limits, signal }: Extraction,
): AsyncGenerator<Buffer> {
  const source = streamOf(upload.read());
  let left = limits.maxBytes + limits.maxEntries * ENTRY_BYTES + 2 ** 20;
  let tail = Buffer.alloc(0);
  for await (const piece of gzipped ? pipeline(source, createGunzip({ chunkSize: 2 ** 16 }), () => {}) : source) {
    signal.throwIfAborted();
    left -= piece.length;
    if (left < 0) throw tooLarge("The unpacked archive", `maxBytes is ${limits.maxBytes}`);
    tail = Buffer.concat([tail, piece.subarray(-BLOCK_BYTES)]).subarray(-BLOCK_BYTES);
    yield piece;
  }
  // One that was cut between two files would otherwise pass for whole.
  if (!tail.equals(Buffer.alloc(BLOCK_BYTES))) throw new Error("it does not end as a tar does");
}

async function* tarEntries(bytes: AsyncIterable<Buffer>): AsyncGenerator<UnpackEntry> {
  // Its types lack the option.
  const extract = (await import("tar-stream")).extract({ filenameEncoding: "latin1" } as object);
  // A failure of the bytes destroys `extract`, whose reader throws it.
  pipeline(streamOf(bytes), extract, () => {});
  for await (const content of extract) {
    const { name, type, size = 0, mode = 0o644, mtime, linkname } = content.header;
    const pax = (content.header as { pax?: Record<string, string> | null }).pax ?? {};
    // The extended headers alone are read as UTF-8.
    const [path, target] = [pax.path ? toLatin1(name) : name, pax.linkpath ? toLatin1(pax.linkpath) : (linkname ?? "")];
    if (!type || Object.keys(pax).some((key) => key.startsWith("GNU.sparse."))) {
      const named = JSON.stringify(pax["GNU.sparse.name"] ?? fromLatin1(path));
      throw sourceUnavailable(
        "The archive",
        `${named} is a sparse or special entry`,
        "Make it again, without --sparse or the like.",
      );
    }
    if (type === "file" || type === "contiguous-file") {
      yield {
        type: "file",
        path,
        size,
        mode,
        mtimeMs: mtime?.getTime() || undefined,
        content: content as AsyncIterable<Buffer>,
      };
    } else if (type === "directory") yield { type: "folder", path, mode };
    else if (type === "symlink" || type === "link") yield { type: type === "link" ? "hardLink" : "link", path, target };
    content.resume();
  }
}

/** The library checks only the size. */
async function* checked(open: () => Promise<Readable>, expected: number, path: string): AsyncGenerator<Buffer> {
  let sum = 0;
  for await (const piece of await open()) {
    sum = crc32(piece, sum);
    yield piece;
  }
  if (sum !== expected) throw new Error(`${JSON.stringify(fromLatin1(path))} is damaged`);
}

async function* zipEntries(upload: UploadReader): AsyncGenerator<UnpackEntry> {
  const { default: yauzl } = await import("yauzl");
  const reader = new (class extends yauzl.RandomAccessReader {
    override _readStreamForRange(start: number, end: number): Readable {
      return streamOf(upload.read(start, end));
    }
  })();
  const options = { autoClose: false, decodeStrings: false };
  const zip = await yauzl.fromRandomAccessReaderPromise(reader, upload.sizeBytes, options);
  for await (const entry of zip.eachEntry()) {
    const path = toLatin1(zipName(yauzl, entry));
    const mode = entry.externalFileAttributes >>> 16;
    const size = entry.uncompressedSize;
    if (path.startsWith("__MACOSX/")) continue;
    if (entry.isEncrypted()) throw sourceUnavailable("The archive", "it is encrypted", "Send it without a password.");
    const content = checked(() => zip.openReadStreamPromise(entry), entry.crc32, path);
    if (path.endsWith("/")) yield { type: "folder", path };
    else if ((mode & FILE_TYPE) === LINK && size <= MAX_TARGET_BYTES) {
      yield { type: "link", path, target: (await buffer(content)).toString("latin1") };
    } else {
      const mtimeMs = entry.getLastModDate().getTime();
      yield { type: "file", path, size, mode: mode & 0o777 || undefined, mtimeMs, content };
    }
  }
}

/** macOS and most Linux tools write UTF-8 without setting the flag that says so. */
function zipName(yauzl: typeof import("yauzl"), entry: import("yauzl").Entry): string {
  const UTF8_FLAG = 0x800;
  const flags = entry.generalPurposeBitFlag | (isUtf8(entry.fileNameRaw) ? UTF8_FLAG : 0);
  return yauzl.getFileNameLowLevel(flags, entry.fileNameRaw, entry.extraFields, false);
}

/** Undefined for what the stripping leaves nothing of. */
function placed(path: string, into: string, strip: number): string | undefined {
  const names = path.split("/").filter((name) => name !== "" && name !== ".");
  if (names.includes("..") || path.includes("\0"))
    throw new Error(`the path ${JSON.stringify(fromLatin1(path))} leads out of it`);
  return names.length > strip ? [into, ...names.slice(strip)].filter(Boolean).join("/") : undefined;
}

const unreadable = (error: unknown): Error =>
  sourceUnavailable("The archive", error, "Send a whole tar, tar.gz or zip file.");

async function* guarded(content: NonNullable<UnpackEntry["content"]>): AsyncGenerator<Uint8Array> {
  try {
    yield* content;
  } catch (error) {
    throw unreadable(error);
  }
}

/** The entries of a tar, tar.gz or zip file, told apart by their bytes. */
export async function* archiveEntries(upload: UploadReader, how: Extraction): AsyncGenerator<UnpackEntry> {
  const { into, stripComponents } = how;
  let [dropped, kept] = [false, false];
  try {
    const magic = (await buffer(upload.read(0, 4))).toString("hex");
    if (magic === "") throw new Error("it is empty");
    const isZip = magic === "504b0304" || magic === "504b0506";
    for await (const entry of isZip
      ? zipEntries(upload)
      : tarEntries(tarBytes(upload, magic.startsWith("1f8b"), how))) {
      how.signal.throwIfAborted();
      const path = placed(entry.path, into, stripComponents);
      if (entry.type !== "folder" && !placed(entry.path, "", 0)) throw new Error("a file in it has no name");
      dropped ||= path === undefined && entry.type !== "folder";
      if (path === undefined) continue;
      kept = true;
      if (entry.type === "hardLink") entry.target = placed(entry.target, into, stripComponents) ?? "";
      // GNU tar writes a file that it is given twice as a link to itself.
      if (entry.type === "hardLink" && entry.target === path) continue;
      yield { ...entry, path, content: entry.content && guarded(entry.content) };
    }
  } catch (error) {
    how.signal.throwIfAborted();
    throw unreadable(error);
  }
  if (dropped && !kept)
    throw sourceUnavailable("The archive", `no file lies ${stripComponents} folders deep`, "Lower stripComponents.");
}
