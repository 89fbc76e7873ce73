import type { FileEntry } from "../../checkpoint/format/tree.js";
import type { Snapshot } from "./snapshot.js";

/** A slice is searched in one go, in at most its length times the query's. */
const SLICE_BYTES = 32 << 10;
const SNIPPET_MARGIN = 100;

export interface SearchMatch {
  /** Of the first match, from 1. */
  line: number;
  snippet: string;
  matchCount: number;
}

/** Literal text in any case. A caller's own expression could take for ever. */
export const patternFor = (query: string): RegExp => new RegExp(query.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "giu");

export function countNewlines(text: string, end = text.length): number {
  let count = 0;
  for (let at = text.indexOf("\n"); at !== -1 && at < end; at = text.indexOf("\n", at + 1)) count++;
  return count;
}

function snippetAt(text: string, start: number, end: number): string {
  const before = text.slice(Math.max(0, start - SNIPPET_MARGIN), start).replace(/^.*\n/s, "");
  const after = text.slice(end, end + SNIPPET_MARGIN).replace(/\n.*/s, "");
  return (before + text.slice(start, end) + after).trim().toWellFormed();
}

/** Searches a text file as UTF-8, a slice at a time, until the deadline. A binary file matches nothing. */
export async function searchFile(
  snapshot: Snapshot,
  file: FileEntry,
  pattern: RegExp,
  deadline: number,
): Promise<SearchMatch | undefined> {
  if (file.extents.some(({ id }) => !id) || (await snapshot.isBinary(file))) return undefined;
  const decoder = new TextDecoder();
  let found: SearchMatch | undefined;
  /** What is in hand, where in it the search goes on, and the number of its first line. */
  let [text, from, line] = ["", 0, 1];
  const searchUpTo = (end: number): void => {
    pattern.lastIndex = from;
    for (let match = pattern.exec(text); match && match.index < end; match = pattern.exec(text)) {
      from = pattern.lastIndex;
      found ??= {
        line: line + countNewlines(text, match.index),
        snippet: snippetAt(text, match.index, from),
        matchCount: 0,
      };
      found.matchCount++;
    }
    const done = Math.max(0, end - SNIPPET_MARGIN);
    line += found ? 0 : countNewlines(text, done);
    [text, from] = [text.slice(done), Math.max(from, end) - done];
  };
  for await (const piece of snapshot.content(file)) {
    for (let at = 0; at < piece.length; at += SLICE_BYTES) {
      await snapshot.pace.breathe();
      if (performance.now() > deadline) return found;
      // A match that begins near the end waits for what follows it.
      if (text.length > SLICE_BYTES / 4) searchUpTo(text.length - pattern.source.length - SNIPPET_MARGIN);
      text += decoder.decode(piece.subarray(at, at + SLICE_BYTES), { stream: true });
    }
  }
  searchUpTo(text.length);
  return found;
}
