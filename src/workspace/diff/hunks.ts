import { type ChangeObject, diffArrays } from "diff";
import type { TimeSlicer } from "../browse/pace.js";
import { countNewlines } from "../browse/search.js";

// Text is bytes here, one character each, so that any encoding and any line ending passes through unchanged.

const CONTEXT_LINES = 3;
/** Beyond these, what lies between the first and the last difference is replaced whole: longer, and just as right. */
const MAX_COMPARED_LINES = 200_000;
const MAX_FILE_MS = 1000;
const MAX_PATCH_MS = 10_000;
const MIN_FILE_MS = 10;
const PIECE_LENGTH = 64 << 10;

/** Whole lines that are kept, removed or added. */
interface Stretch {
  sign: " " | "-" | "+";
  text: string;
}

/** Where the line ends that has the character `at`. */
const lineEnd = (text: string, at: number): number => text.indexOf("\n", at) + 1 || text.length;

/** Where the line begins that has the character before `at`. */
const lineStart = (text: string, at: number): number => (at < 2 ? 0 : text.lastIndexOf("\n", at - 2) + 1);

const countLines = (text: string): number => countNewlines(text) + Number(text !== "" && !text.endsWith("\n"));
const splitLines = (text: string): string[] => text.match(/[^\n]+\n?|\n/g) ?? [];

/** The lengths of the whole lines that both begin with, and that both end with after those. */
function commonEnds(a: string, b: string): [head: number, tail: number] {
  const shorter = Math.min(a.length, b.length);
  let head = 0;
  for (let at = 0; at < shorter && a.charCodeAt(at) === b.charCodeAt(at); at++) if (a[at] === "\n") head = at + 1;
  let tail = 0;
  for (
    let back = 1;
    back <= shorter - head && a.charCodeAt(a.length - back) === b.charCodeAt(b.length - back);
    back++
  ) {
    if (a[a.length - back] === "\n") tail = back - 1;
  }
  return [head, tail];
}

/** Cuts kept lines into the context of the change before them, the rest, and the context of the change after. */
function aroundContext(text: string, isFirst: boolean, isLast: boolean): [string, string, string] {
  let [start, end] = [0, text.length];
  for (let line = 0; line < CONTEXT_LINES && !isFirst; line++) start = lineEnd(text, start);
  for (let line = 0; line < CONTEXT_LINES && !isLast; line++) end = Math.max(start, lineStart(text, end));
  return [text.slice(0, start), text.slice(start, end), text.slice(end)];
}

/** Writes the hunks of one patch's text files, within one allowance of time. */
export class HunkWriter {
  readonly #pace: TimeSlicer;
  #msLeft = MAX_PATCH_MS;

  constructor(pace: TimeSlicer) {
    this.#pace = pace;
  }

  async *hunks(before: string, after: string): AsyncGenerator<string> {
    const stretches = await this.#compare(before, after);
    const passed = { "-": 0, "+": 0 };
    let hunk: Stretch[] = [];
    for (const [at, { sign, text }] of stretches.entries()) {
      const [closing, skipped, opening] =
        sign === " " ? aroundContext(text, at === 0, at === stretches.length - 1) : [text, "", ""];
      hunk.push({ sign, text: closing });
      if (skipped) {
        yield* this.#write(hunk, passed);
        const count = countLines(skipped);
        passed["-"] += count;
        passed["+"] += count;
        hunk = [];
      }
      hunk.push({ sign, text: opening });
    }
    yield* this.#write(hunk, passed);
  }

  /** How many lines those hunks would add and delete. */
  async count(before: string, after: string): Promise<{ added: number; deleted: number }> {
    const lines = { "+": 0, "-": 0 };
    for (const { sign, text } of await this.#compare(before, after)) if (sign !== " ") lines[sign] += countLines(text);
    return { added: lines["+"], deleted: lines["-"] };
  }

  /** No stretch is empty, and none follows its like. */
  async #compare(before: string, after: string): Promise<Stretch[]> {
    const [head, tail] = commonEnds(before, after);
    const [removed, added] = [before.slice(head, before.length - tail), after.slice(head, after.length - tail)];
    await this.#pace.breathe();
    const middle: Stretch[] = (await this.#align(removed, added)) ?? [
      { sign: "-", text: removed },
      { sign: "+", text: added },
    ];
    const stretches: Stretch[] = [];
    const kept = (text: string): Stretch => ({ sign: " ", text });
    for (const stretch of [kept(before.slice(0, head)), ...middle, kept(before.slice(before.length - tail))]) {
      const last = stretches.at(-1);
      if (last?.sign === stretch.sign) last.text += stretch.text;
      else if (stretch.text) stretches.push(stretch);
    }
    return stretches;
  }

  async #align(removed: string, added: string): Promise<Stretch[] | undefined> {
    if (!removed || !added || countLines(removed) + countLines(added) > MAX_COMPARED_LINES) return undefined;
    const started = performance.now();
    const timeout = Math.max(MIN_FILE_MS, Math.min(MAX_FILE_MS, this.#msLeft));
    const [a, b] = [splitLines(removed), splitLines(added)];
    // With a callback it leaves the event loop after every edit, which is slow for the common small change.
    const parts =
      diffArrays(a, b, { maxEditLength: 200, timeout: MIN_FILE_MS }) ??
      (await new Promise<ChangeObject<string[]>[] | undefined>((callback) => diffArrays(a, b, { timeout, callback })));
    this.#msLeft -= performance.now() - started;
    return parts?.map((part) => ({ sign: part.added ? "+" : part.removed ? "-" : " ", text: part.value.join("") }));
  }

  /** Also moves `passed`, the lines of each side before the hunk, to its end. */
  async *#write(hunk: Stretch[], passed: Record<"-" | "+", number>): AsyncGenerator<string> {
    const ranges = (["-", "+"] as const).map((side) => {
      const count = hunk.reduce(
        (sum, { sign, text }) => sum + (sign === side || sign === " " ? countLines(text) : 0),
        0,
      );
      const first = passed[side] + Number(count > 0);
      passed[side] += count;
      return `${side}${first}${count === 1 ? "" : `,${count}`}`;
    });
    if (hunk.every(({ sign }) => sign === " ")) return;
    let piece = `@@ ${ranges.join(" ")} @@\n`;
    for (const { sign, text } of hunk) {
      for (let at = 0; at < text.length; at = lineEnd(text, at)) {
        piece += sign + text.slice(at, lineEnd(text, at));
        if (piece.length < PIECE_LENGTH) continue;
        yield piece;
        piece = "";
        await this.#pace.breathe();
      }
      if (text && !text.endsWith("\n")) piece += "\n\\ No newline at end of file\n";
    }
    yield piece;
  }
}
