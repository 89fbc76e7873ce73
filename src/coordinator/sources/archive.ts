import { pipeline, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { createGunzip } from "node:zlib";
import { type Entry, fromLatin1, toLatin1 } from "../../protocol/entries.js";
import type { UploadReader } from "../../runs/uploads.js";
import { sourceUnavailable } from "./entries.js";

const FILE_TYPE = 0o170000;
const LINK = 0o120000;
const MAX_TARGET_BYTES = 4096;

const streamOf = (bytes: AsyncIterable<Buffer>): Readable => Readable.from(bytes, { objectMode: false });

async function* tarEntries(upload: UploadReader, gzipped: boolean): AsyncGenerator<Entry> {
  const extract = (await import("tar-stream")).extract();
  const source = streamOf(upload.read());
  // A failure in any of them destroys `extract`, whose reader throws it.
  if (gzipped) pipeline(source, createGunzip(), extract, () => {});
  else pipeline(source, extract, () => {});
  for await (const content of extract) {
    const { name, type, size = 0, mode = 0o644, mtime, linkname } = content.header;
    const [path, target] = [toLatin1(name), toLatin1(linkname ?? "")];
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

async function* zipEntries(upload: UploadReader): AsyncGenerator<Entry> {
  const { default: yauzl } = await import("yauzl");
  const reader = new (class extends yauzl.RandomAccessReader {
    override _readStreamForRange(start: number, end: number): Readable {
      return streamOf(upload.read(start, end));
    }
  })();
  const zip = await new Promise<import("yauzl").ZipFile>((resolve, reject) => {
    const options = { lazyEntries: true, autoClose: false, decodeStrings: false };
    yauzl.fromRandomAccessReader(reader, upload.sizeBytes, options, (error, opened) =>
      error ? reject(error) : resolve(opened),
    );
  });
  const open = promisify<import("yauzl").Entry, Readable>(zip.openReadStream.bind(zip));
  for await (const entry of zip.eachEntry()) {
    const path = toLatin1(zipName(yauzl, entry));
    const mode = entry.externalFileAttributes >>> 16;
    const size = entry.uncompressedSize;
    if (path.startsWith("__MACOSX/")) continue;
    if (path.endsWith("/")) yield { type: "folder", path };
    else if ((mode & FILE_TYPE) === LINK && size <= MAX_TARGET_BYTES) {
      yield { type: "link", path, target: (await buffer(await open(entry))).toString("latin1") };
    } else {
      const mtimeMs = entry.getLastModDate().getTime();
      yield { type: "file", path, size, mode: mode & 0o777 || 0o644, mtimeMs, content: await open(entry) };
    }
  }
}

/** macOS and most Linux tools write UTF-8 without setting the flag that says so. */
function zipName(yauzl: typeof import("yauzl"), entry: import("yauzl").Entry): string {
  const UTF8_FLAG = 0x800;
  const isUtf8 = Buffer.from(entry.fileNameRaw.toString()).equals(entry.fileNameRaw);
  const flags = entry.generalPurposeBitFlag | (isUtf8 ? UTF8_FLAG : 0);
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

async function* guarded(content: NonNullable<Entry["content"]>): AsyncGenerator<Uint8Array> {
  try {
    yield* content;
  } catch (error) {
    throw unreadable(error);
  }
}

/** The entries of a tar, tar.gz or zip file, told apart by their bytes, as they are to lie below the folder `into`. */
export async function* archiveEntries(
  upload: UploadReader,
  into: string,
  stripComponents: number,
): AsyncGenerator<Entry> {
  try {
    const magic = (await buffer(upload.read(0, 4))).toString("hex");
    if (magic === "") throw new Error("it is empty");
    const isZip = magic === "504b0304" || magic === "504b0506";
    for await (const entry of isZip ? zipEntries(upload) : tarEntries(upload, magic.startsWith("1f8b"))) {
      const path = placed(entry.path, into, stripComponents);
      if (path === undefined) continue;
      if (entry.type === "hardLink") entry.target = placed(entry.target, into, stripComponents) ?? "";
      yield { ...entry, path, content: entry.content && guarded(entry.content) };
    }
  } catch (error) {
    throw unreadable(error);
  }
}
