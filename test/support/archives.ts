import { buffer } from "node:stream/consumers";
import { crc32, deflateRawSync, gzipSync } from "node:zlib";
import { pack } from "tar-stream";

/** Each entry is a tar header, with `content` for a file. */
export async function tarOf(entries, { gzip = true } = {}) {
  const tar = pack();
  for (const { content = "", ...header } of entries) tar.entry(header, content);
  tar.finalize();
  const bytes = await buffer(tar);
  return gzip ? gzipSync(bytes) : bytes;
}

function fields(...values) {
  return Buffer.concat(values.map(([size, value]) => Buffer.from(new Uint32Array([value]).buffer, 0, size)));
}

/** As macOS writes one: UTF-8 names without the flag that says so, and Unix modes. */
export function zipOf(entries) {
  const [bodies, index] = [[], []];
  let offset = 0;
  for (const { name, content = "", mode = 0o100644 } of entries) {
    const [path, plain] = [Buffer.from(name), Buffer.from(content)];
    const packed = deflateRawSync(plain);
    const shared = fields(
      [2, 20],
      [2, 0],
      [2, 8],
      [2, 0],
      [2, 0x5821],
      [4, crc32(plain)],
      [4, packed.length],
      [4, plain.length],
      [2, path.length],
      [2, 0],
    );
    bodies.push(Buffer.concat([fields([4, 0x04034b50]), shared, path, packed]));
    index.push(
      fields([4, 0x02014b50], [2, 0x0314]),
      shared,
      fields([2, 0], [2, 0], [2, 0], [4, mode << 16], [4, offset]),
      path,
    );
    offset += bodies.at(-1).length;
  }
  const listing = Buffer.concat(index);
  const end = fields(
    [4, 0x06054b50],
    [4, 0],
    [2, entries.length],
    [2, entries.length],
    [4, listing.length],
    [4, offset],
    [2, 0],
  );
  return Buffer.concat([...bodies, listing, end]);
}
