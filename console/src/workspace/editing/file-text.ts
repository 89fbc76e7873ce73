import { applyPatch, diffArrays, type StructuredPatch, structuredPatch } from "diff";

/** Between a file's characters and what a text field can hold, which has no byte order mark and only "\n". */

const BOM = "\uFEFF";
const ENDING = /\r\n|\r|\n/g;
/** Two very different texts take quadratic time to compare. */
const DIFF_OPTIONS = { timeout: 1000 };

/** Undefined unless the same bytes can be written back. */
export function decode(bytes: ArrayBuffer): string | undefined {
  try {
    const raw = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
    return raw.includes("\0") ? undefined : raw;
  } catch {
    return undefined;
  }
}

export const toField = (raw: string): string => raw.replace(/^\uFEFF/, "").replace(ENDING, "\n");

/** A line that `original` has keeps its ending, and any other gets the one that most have. */
export function fromField(text: string, original: string): string {
  const endings: string[] = original.match(ENDING) ?? [];
  const countOf = (kind: string): number => endings.filter((ending) => ending === kind).length;
  const kinds = [...new Set(endings)].sort((one, other) => countOf(other) - countOf(one));
  const usual = kinds[0] ?? "\n";
  const lines = text.split("\n");
  const changes = kinds.length > 1 ? diffArrays(toField(original).split("\n"), lines, DIFF_OPTIONS) : undefined;
  const kept: (string | undefined)[] = [];
  let from = 0;
  for (const { added, removed, count } of changes ?? []) {
    for (let at = 0; !removed && at < count; at++) kept.push(added ? undefined : endings[from + at]);
    if (!added) from += count;
  }
  const ended = lines.map((line, at) => (at === lines.length - 1 ? line : line + (kept[at] ?? usual)));
  return (original.startsWith(BOM) ? BOM : "") + ended.join("");
}

const patchOf = (from: string, to: string): StructuredPatch | undefined =>
  structuredPatch("", "", from, to, "", "", { ...DIFF_OPTIONS, context: 2 });

/** `theirs` with the changes that lead from `base` to `mine`. Undefined if both changed the same place. */
export function merge(base: string, mine: string, theirs: string): string | undefined {
  const patch = patchOf(base, mine);
  const merged = patch ? applyPatch(theirs, patch) : false;
  // A hunk whose own place has changed may fit a like place elsewhere. The other way round then gives another text.
  const theirPatch = patchOf(base, theirs);
  return merged !== false && theirPatch && applyPatch(mine, theirPatch) === merged ? merged : undefined;
}

/** As a unified diff's hunks. Undefined if that takes too long. */
export const differences = (from: string, to: string): string | undefined =>
  patchOf(from, to)
    ?.hunks.flatMap(({ newStart, lines }) => [`@@ line ${newStart}`, ...lines])
    .join("\n");
