import type { TreeEntry } from "../../checkpoint/format/tree.js";
import { hasCode } from "../../core/errors.js";
import type { ChangedFile } from "../../core/history.js";
import { textOf } from "../browse/names.js";
import { type TimeSlicer, within } from "../browse/pace.js";
import { type Leaf, type Snapshot, sameContent } from "../browse/snapshot.js";
import type { BaseOpener } from "./bases.js";
import { type Filter, gitRefuses, walk } from "./walk.js";

/** A difference that git would see. At least one side has the path. */
export interface FileChange {
  path: string;
  before: Leaf | undefined;
  after: Leaf | undefined;
  /** The second side has the file, but ignores it. */
  isIgnored: boolean;
}

const leafOf = (entry: TreeEntry | undefined): Leaf | undefined => (entry?.type === "folder" ? undefined : entry);

export function gitMode({ type, mode }: Leaf): string {
  if (type === "symlink") return "120000";
  return mode & 0o100 ? "100755" : "100644";
}

/**
 * Each side is taken under its own ignore rules. So the changes from A to B and from B to C add up to those from A to
 * C, which a mirror that applies each turn's patch depends on.
 */
export async function* changesBetween(from: Snapshot, to: Snapshot, filter: Filter): AsyncGenerator<FileChange> {
  for await (const pair of walk(from, to, { ...filter, git: true })) {
    const [before, after] = [leafOf(pair.before), leafOf(pair.after)];
    const same = sameContent(before, after) && (before && gitMode(before)) === (after && gitMode(after));
    if (same) continue;
    // The walk does not enter an ignored folder, so it cannot tell.
    const other = !after && filter.ignored ? leafOf(await to.find(pair.path.split("/"))) : undefined;
    const isIgnored = other !== undefined && !gitRefuses(other);
    yield { path: pair.path, before, after, isIgnored };
  }
}

export function describeChange({ path, before, after, isIgnored }: FileChange): ChangedFile {
  if (after) return { path: textOf(path), change: before ? "modified" : "added" };
  return { path: textOf(path), change: isIgnored ? "ignored" : "deleted" };
}

/** Two snapshots of a session, and the way to their bases. */
export type Comparison = [from: Snapshot, to: Snapshot, base: BaseOpener];

export interface ChangeSummary {
  changedFiles: ChangedFile[];
  changedFileCount: number;
}

const MAX_LISTED = 1000;
const MAX_LISTED_BYTES = 128 << 10;
const MAX_SUMMARY_MS = 20_000;

/** What a run shows of its changes. Undefined if the agent's files make that too slow, which must not cost it the turn. */
export function summarizeChanges(
  signal: AbortSignal,
  open: (pace: TimeSlicer) => Promise<Comparison>,
  onWorkTree?: Filter["onWorkTree"],
): Promise<ChangeSummary | undefined> {
  const summarize = async (pace: TimeSlicer): Promise<ChangeSummary> => {
    const [from, to, base] = await open(pace);
    const summary: ChangeSummary = { changedFiles: [], changedFileCount: 0 };
    let bytes = 0;
    for await (const change of changesBetween(from, to, { uploads: true, ignored: base, onWorkTree })) {
      bytes += change.path.length;
      if (++summary.changedFileCount > MAX_LISTED || bytes > MAX_LISTED_BYTES) continue;
      summary.changedFiles.push(describeChange(change));
    }
    return summary;
  };
  return within(MAX_SUMMARY_MS, signal, summarize).catch((error: unknown) => {
    if (hasCode(error, "invalid_request")) return undefined;
    throw error;
  });
}
