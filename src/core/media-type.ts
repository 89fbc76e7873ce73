/** How many of a file's first bytes {@link sniffMediaType} looks at. */
export const SNIFF_BYTES = 16;

/** Each pattern reads bytes as Latin-1, and takes enough of them that ordinary text does not match. */
const SIGNATURES: readonly [mediaType: string, matches: (head: string) => boolean][] = [
  ["image/png", (head) => head.startsWith("\x89PNG\r\n\x1a\n")],
  ["image/jpeg", (head) => head.startsWith("\xff\xd8\xff")],
  ["image/gif", (head) => /^GIF8[79]a/.test(head)],
  ["image/webp", (head) => /^RIFF.{4}WEBPVP8[ LX]/s.test(head)],
  ["application/pdf", (head) => /^%PDF-\d\.\d/.test(head)],
];

/** The type of a PNG, JPEG, GIF, WEBP or PDF, from its first bytes. Undefined for any other file, SVG included. */
export function sniffMediaType(head: Uint8Array): string | undefined {
  const text = String.fromCharCode(...head.subarray(0, SNIFF_BYTES));
  return SIGNATURES.find(([, matches]) => matches(text))?.[0];
}

/** How many of a file's first bytes {@link isAudioOrVideo} looks at. */
export const PROBE_BYTES = 4096;

/** The declared type is not enough: browsers call a TypeScript file video/mp2t. */
export function isAudioOrVideo(head: Uint8Array, declaredType: string): boolean {
  return /^(audio|video)\//.test(declaredType) && !sniffMediaType(head) && head.subarray(0, PROBE_BYTES).includes(0);
}
