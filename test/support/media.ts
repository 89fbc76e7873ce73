import { randomBytes } from "node:crypto";
import { crc32, deflateSync } from "node:zlib";

/** A valid PNG of noise, which no compression shrinks: about three bytes a pixel. */
export function png(side = 8) {
  const chunk = (type, data) => {
    const body = Buffer.concat([Buffer.from(type), data]);
    const framed = Buffer.concat([Buffer.alloc(4), body, Buffer.alloc(4)]);
    framed.writeUInt32BE(data.length);
    framed.writeUInt32BE(crc32(body), framed.length - 4);
    return framed;
  };
  const header = Buffer.from([0, 0, 0, 0, 0, 0, 0, 0, 8, 2, 0, 0, 0]);
  for (const at of [0, 4]) header.writeUInt32BE(side, at);
  const rows = randomBytes(side * (side * 3 + 1));
  for (let row = 0; row < side; row++) rows[row * (side * 3 + 1)] = 0;
  const chunks = [
    chunk("IHDR", header),
    chunk("IDAT", deflateSync(rows, { level: 0 })),
    chunk("IEND", Buffer.alloc(0)),
  ];
  return Buffer.concat([Buffer.from("\x89PNG\r\n\x1a\n", "latin1"), ...chunks]);
}

/** One pixel each. */
export const GIF = Buffer.from("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7", "base64");
export const WEBP = Buffer.from("UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA==", "base64");
const oneCode = `01${"00".repeat(16)}`;
export const JPEG = Buffer.from(
  `ffd8ffdb004300${"01".repeat(64)}ffc0000b080001000101011100ffc4001400${oneCode}ffc4001410${oneCode}ffda0008010100003f003fffd9`,
  "hex",
);

export const PDF = Buffer.from(
  "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n" +
    "3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n",
);

/** The images and documents in a request to the model, of either API, in order. */
export function mediaIn({ body }) {
  return (body.messages ?? body.input)
    .flatMap(({ content }) => (Array.isArray(content) ? content : []))
    .flatMap(({ source, image_url }) => {
      const [, type, data] = source ? [0, source.media_type, source.data] : (image_url?.split(/^data:|;base64,/) ?? []);
      return type ? [{ type, bytes: Buffer.from(data, "base64") }] : [];
    });
}

/** The paths that the latest prompt with attachments names. */
export function attachedPaths({ body }) {
  const texts = (body.messages ?? body.input).flatMap(({ content }) => (Array.isArray(content) ? content : []));
  const note = texts.findLast(({ text }) => text?.startsWith("<attached_files>"))?.text ?? "";
  return [...note.matchAll(/^- (".*") \(/gm)].map(([, path]) => JSON.parse(path));
}
