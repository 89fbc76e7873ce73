import { createHash } from "node:crypto";
import { closeSync, constants, fstatSync } from "node:fs";
import { join } from "node:path";
import { TurnholdError } from "../core/errors.js";
import { HARNESSES, type HarnessKind } from "./definitions.js";
import { linesOf, NEWLINE, parseLine, readRange } from "./file-lines.js";
import { conversationMissing } from "./live-harness.js";
import { openTranscriptIn } from "./transcript-file.js";

/** Both harnesses resume a damaged transcript without a word, and the agent can write to its own. */

const WINDOW_BYTES = 16 * 1024;

/** A transcript at one moment, in a size that does not grow with it. */
export interface TranscriptMark {
  path: string;
  size: number;
  /** Of the first and the last bytes before `size`. */
  hash: string;
}

async function hashUpTo(file: number, size: number): Promise<string> {
  const window = Math.min(size, WINDOW_BYTES);
  const [head, tail] = await Promise.all([readRange(file, 0, window), readRange(file, size - window, size)]);
  return createHash("sha256").update(head).update(tail).digest("hex");
}

export function openTranscript(
  kind: HarnessKind,
  stateDir: string,
  nativeId: string,
  access: number,
): { path: string; file: number } | undefined {
  const { folder, depth } = HARNESSES[kind].transcripts;
  return openTranscriptIn(join(stateDir, folder), depth, nativeId, access);
}

/** Throws `native_state_missing` if the transcript is missing, empty or cut in a line, or `inspect` names a fault. */
export async function readTranscriptMark(
  kind: HarnessKind,
  stateDir: string,
  nativeId: string,
  inspect?: (file: number, now: TranscriptMark) => Promise<string | undefined>,
): Promise<TranscriptMark> {
  const { path, file } = openTranscript(kind, stateDir, nativeId, constants.O_RDONLY) ?? {};
  if (!path || file === undefined) throw conversationMissing(nativeId, "its transcript is missing");
  try {
    const { size } = fstatSync(file);
    if (size === 0) throw conversationMissing(nativeId, "its transcript is empty");
    const [last] = await readRange(file, size - 1, size);
    if (last !== NEWLINE) throw conversationMissing(nativeId, "its transcript ends in the middle of a line");
    const now = { path, size, hash: await hashUpTo(file, size) };
    const fault = await inspect?.(file, now);
    if (!fault) return now;
    throw new TurnholdError(
      "native_state_missing",
      `The transcript of conversation ${nativeId} ${fault} during the turn. The agent must leave ${stateDir} alone.`,
    );
  } finally {
    closeSync(file);
  }
}

/**
 * Throws `native_state_missing` unless the transcript is what it was `before`, and whole lines more, to a size `beyond`.
 * It reads only those lines and two small windows, so an edit of the same length between the windows goes unseen.
 */
export function checkTranscriptGrew(
  before: TranscriptMark | undefined,
  kind: HarnessKind,
  stateDir: string,
  nativeId: string,
  { beyond = before?.size ?? 0, withPrompt = false, onLine = (_line: Buffer): void => {} } = {},
): Promise<TranscriptMark> {
  const { start, prompt } = HARNESSES[kind].transcripts;
  return readTranscriptMark(kind, stateDir, nativeId, async (file, now) => {
    if (before) {
      if (now.size < before.size) return "was cut short";
      if (now.size <= beyond) return "did not grow";
      if ((await hashUpTo(file, before.size)) !== before.hash) return "was replaced";
    }
    // A first turn has no mark to compare with, but a transcript that lost its start shows it.
    let hasStart = before !== undefined;
    let hasPrompt = !withPrompt;
    for await (const line of linesOf(file, before?.size ?? 0, now.size)) {
      if (!parseLine(line)) return "gained a line that is not JSON";
      onLine(line);
      hasStart ||= line.includes(start);
      hasPrompt ||= prompt.test(line.toString("latin1"));
    }
    if (!hasStart) return "lost its beginning";
    return hasPrompt ? undefined : "did not get the prompt";
  });
}
