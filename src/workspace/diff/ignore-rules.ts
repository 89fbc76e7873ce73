import type { FileEntry, TreeEntry } from "../../checkpoint/format/tree.js";
import { TurnholdError } from "../../core/errors.js";
import { type Snapshot, sizeOf } from "../browse/snapshot.js";
import { type GlobSegment, matchGlob, parseGlob, type Spend } from "./glob.js";

interface Rule {
  segments: GlobSegment[];
  negated: boolean;
  foldersOnly: boolean;
  /** It describes the path from its file's folder, and not just the last name. */
  anchored: boolean;
}

/** One ignore file, over those that it takes precedence of. */
export interface IgnoreRules {
  /** The last line first. */
  rules: Rule[];
  /** How many names its folder's path has. */
  depth: number;
  outer: IgnoreRules | undefined;
  /** With the outer ones. */
  bytes: number;
}

/** For all the files that bear on one path. */
export const MAX_RULE_BYTES = 512 << 10;
/** A thousand ordinary rules take about 3,000 steps a path. */
const STEPS_PER_PATH = 100_000;
const MOST_STEPS_SAVED = 2_000_000;

function tooCostly(): TurnholdError {
  return new TurnholdError(
    "invalid_request",
    "The workspace's .gitignore rules are too many or too slow to apply. Include ignored files, or simplify them.",
  );
}

function withoutTrailingSpaces(line: string): string {
  let end = 0;
  for (let at = 0; at < line.length; at++) {
    if (line[at] === " ") continue;
    if (line[at] === "\\") at++;
    end = at + 1;
  }
  return line.slice(0, end);
}

function parseRule(line: string): Rule | undefined {
  if (line === "" || line.startsWith("#")) return undefined;
  const [negated, foldersOnly] = [line.startsWith("!"), line.endsWith("/")];
  const pattern = line.slice(Number(negated), foldersOnly ? -1 : undefined);
  const segments = parseGlob(pattern.replace(/^\//, ""));
  return segments && { segments, negated, foldersOnly, anchored: pattern.includes("/") };
}

/** One line for the top folder, which every ignore file overrides. */
export function rulesOfLine(line: string): IgnoreRules {
  return { rules: [parseRule(line) ?? []].flat(), depth: 0, outer: undefined, bytes: 0 };
}

/** Git follows no link to an ignore file. */
export const asIgnoreFile = (entry: TreeEntry | undefined): FileEntry | undefined =>
  entry?.type === "file" ? entry : undefined;

export async function addRules(
  outer: IgnoreRules | undefined,
  snapshot: Snapshot,
  file: FileEntry,
  depth: number,
  asPattern = (line: string): string => line,
): Promise<IgnoreRules> {
  const bytes = (outer?.bytes ?? 0) + sizeOf(file);
  if (bytes > MAX_RULE_BYTES) throw tooCostly();
  const lines = (await snapshot.recall(file)).replace(/^\xef\xbb\xbf/, "").split("\n");
  const rules: Rule[] = [];
  for (const [at, line] of lines.entries()) {
    if (at % 1024 === 1023) await snapshot.pace.breathe();
    const rule = parseRule(withoutTrailingSpaces(asPattern(line.replace(/\r$/, ""))));
    if (rule) rules.push(rule);
  }
  return { rules: rules.reverse(), depth, outer, bytes };
}

/** Gives the function that says whether rules ignore a path. It throws if they take far more work than honest ones. */
export function ignoreTest(): (rules: IgnoreRules | undefined, names: readonly string[], isFolder: boolean) => boolean {
  let credit = MOST_STEPS_SAVED;
  const spend: Spend = () => {
    if (--credit < 0) throw tooCostly();
  };
  return (innermost, names, isFolder) => {
    credit = Math.min(credit + STEPS_PER_PATH, MOST_STEPS_SAVED);
    for (let file = innermost; file; file = file.outer) {
      spend();
      for (const { segments, negated, foldersOnly, anchored } of file.rules) {
        spend();
        if (foldersOnly && !isFolder) continue;
        if (matchGlob(segments, names, anchored ? file.depth : names.length - 1, spend)) return !negated;
      }
    }
    return false;
  };
}
