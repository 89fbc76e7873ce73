import { extname } from "node:path";

const MAX_NAME_BYTES = 200;

/** Keeps what a person would recognise, and nothing that a path, a terminal or a prompt would read as something else. */
export function safeName(given: string, fallback: string, taken: Set<string>): string {
  const last = given.split(/[/\\]/).findLast((part) => /[^.\s]/.test(part)) ?? "";
  const name =
    last
      .toWellFormed()
      .normalize("NFC")
      .replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, "_")
      .trim() || fallback;
  const extension = extname(name).length <= 16 ? extname(name) : "";
  const stem = [...name.slice(0, name.length - extension.length)].slice(0, MAX_NAME_BYTES);
  while (Buffer.byteLength(stem.join("") + extension) > MAX_NAME_BYTES) stem.pop();
  for (let copy = 1; ; copy++) {
    const unique = `${stem.join("")}${copy > 1 ? ` (${copy})` : ""}${extension}`;
    // Without regard to case, as on a Mac that the files may be exported to.
    if (taken.size < taken.add(unique.toLowerCase()).size) return unique;
  }
}
