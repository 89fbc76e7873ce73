const END = "PK\x05\x06";
const ENTRY = 0x02014b50;
/** The record that ends a zip, with the longest comment. */
const MAX_END_BYTES = 22 + 0xffff;
const MAX_INDEX_BYTES = 16 << 20;
/** The id of the extra field that gives an entry another name. */
const UNICODE_PATH = "up";

const asText = (bytes: ArrayBuffer): string => new TextDecoder("latin1").decode(bytes);

async function readIndex(file: Blob): Promise<string[] | undefined> {
  const tail = await file.slice(-MAX_END_BYTES).arrayBuffer();
  const end = new DataView(tail, asText(tail).lastIndexOf(END));
  const [count, size, start] = [end.getUint16(10, true), end.getUint32(12, true), end.getUint32(16, true)];
  if (count === 0xffff || size > MAX_INDEX_BYTES) return undefined;
  const index = await file.slice(start, start + size).arrayBuffer();
  const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
  const names: string[] = [];
  for (let at = 0; names.length < count; ) {
    const entry = new DataView(index, at);
    const extraAt = at + 46 + entry.getUint16(28, true);
    const commentAt = extraAt + entry.getUint16(30, true);
    const isRenamed = asText(index.slice(extraAt, commentAt)).includes(UNICODE_PATH);
    if (entry.getUint32(0, true) !== ENTRY || isRenamed) return undefined;
    names.push(utf8.decode(index.slice(at + 46, extraAt)).replaceAll("\\", "/"));
    at = commentAt + entry.getUint16(32, true);
  }
  return names;
}

/**
 * The paths of the files that the server would unpack from a zip, read from its index alone. Undefined for any other
 * archive, and for a zip whose names the server might read differently.
 */
export async function zipPaths(file: Blob): Promise<string[] | undefined> {
  // A tar can end with a zip that is one of its files.
  if ((await file.slice(0, 4).text()) !== "PK\x03\x04") return undefined;
  const names = await readIndex(file).catch(() => undefined);
  return names?.filter((name) => !name.endsWith("/") && !name.startsWith("__MACOSX/"));
}
