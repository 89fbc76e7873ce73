import { OUTPUTS_PATH } from "../../core/layout.js";
import { gather, type Snapshot, sizeOf } from "../browse/snapshot.js";
import type { BaseOpener } from "./bases.js";
import { asIgnoreFile, type IgnoreRules, MAX_RULE_BYTES, rulesOfLine } from "./ignore-rules.js";

const PATTERN = `/${OUTPUTS_PATH}/`;
const RULES = rulesOfLine(PATTERN);

const MAX_INDEX_BYTES = 16 << 20;
/** Version 4 shortens each path by what it shares with the one before. */
const WHOLE_PATHS = ["DIRC\0\0\0\x02", "DIRC\0\0\0\x03"];
/** Begins the extension by which a split index names the file that has most of its entries. */
const SPLIT = "\0link\0";
const INDEXED_PATH = new RegExp(`${OUTPUTS_PATH}/[^\0]*`, "g");

/** True also for an index that is not read here: a patch had better hold an output than lack an edit. */
async function mayTrackOutputs(snapshot: Snapshot): Promise<boolean> {
  const file = asIgnoreFile(await snapshot.find([".git", "index"]));
  if (!file) return false;
  if (sizeOf(file) > MAX_INDEX_BYTES) return true;
  const bytes = await gather(snapshot.content(file));
  const text = bytes.toString("latin1");
  if (!WHOLE_PATHS.includes(text.slice(0, 8)) || text.includes(SPLIT)) return true;
  for (const { 0: path, index } of text.matchAll(INDEXED_PATH)) {
    // An entry's path comes after its length, or two bytes later. The end of a longer path does not.
    if ([2, 4].some((back) => (bytes.readUInt16BE(index - back) & 0xfff) === path.length)) return true;
  }
  return false;
}

async function hidesOutputs(snapshot: Snapshot, base: BaseOpener): Promise<boolean> {
  if ((await snapshot.find([".git"]))?.type !== "folder") return false;
  const exclude = asIgnoreFile(await snapshot.find([".git", "info", "exclude"]));
  if (exclude && sizeOf(exclude) <= MAX_RULE_BYTES && (await snapshot.recall(exclude)).includes(`\n${PATTERN}\n`))
    return true;
  const began = await base(snapshot);
  if (await began.find([OUTPUTS_PATH])) return false;
  // Only its index says whether a repository that came later, as by `git clone`, brought such a folder.
  return (await began.find([".git"])) !== undefined || !(await mayTrackOutputs(snapshot));
}

/**
 * For each side, the rule that keeps a run's outputs out of a repository's patch, unless that folder is the
 * repository's own. `.git/info/exclude` says so only if the repository was there when the session was set up.
 */
export async function outputsRules(sides: Snapshot[], base: BaseOpener): Promise<(IgnoreRules | undefined)[]> {
  const folders = await Promise.all(sides.map((side) => side.find([OUTPUTS_PATH])));
  if (!folders.some(Boolean)) return [];
  return Promise.all(sides.map(async (side) => ((await hidesOutputs(side, base)) ? RULES : undefined)));
}
