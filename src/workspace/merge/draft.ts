import { isDeepStrictEqual } from "node:util";
import type { Checkpoint, StagedCheckpoint, WritingAttempt } from "../../checkpoint/checkpoint.js";
import type { Checkpoints } from "../../checkpoint/checkpoints.js";
import { FILE_AREAS, filesOf } from "../../checkpoint/format/areas.js";
import { NO_LIMITS, WORKSPACE_AREA } from "../../checkpoint/format/object.js";
import type { TreeEntry } from "../../checkpoint/format/tree.js";
import type { DeclaredServices } from "../../core/service.js";
import { textOf } from "../browse/names.js";
import { type ObjectHolder, ObjectReader } from "../browse/object-reader.js";
import type { TimeSlicer } from "../browse/pace.js";
import { FolderMerge, type Versions } from "./folders.js";
import { withDistinctInodes } from "./hard-links.js";
import { MergedCapture } from "./stream.js";
import { type MergeSide, TreeSet } from "./tree-set.js";

const MAX_CONFLICTS = 5;
const MAX_PATH_BYTES = 300;

/** A draft, the recovery point that its run began from if there was one, and what edits have made of that since. */
export interface MergeSides<Draft extends ObjectHolder = ObjectHolder> {
  parent: ObjectHolder | undefined;
  draft: Draft;
  edited: ObjectHolder;
}

interface OpenSides {
  trees: TreeSet;
  edited: ObjectReader;
  area(name: string): Versions;
}

async function open({ reader }: Checkpoints, sides: MergeSides, pace: TimeSlicer): Promise<OpenSides> {
  const readerOf = (side: MergeSide): ObjectReader =>
    new ObjectReader(reader, sides[side] ?? { id: "", holds: [] }, pace);
  const readers = { parent: readerOf("parent"), draft: readerOf("draft"), edited: readerOf("edited") };
  const areasOf = async (side: MergeSide): Promise<Map<string, TreeEntry>> => {
    const root = sides[side]?.root;
    const areas = root ? (await readers[side].tree(root)).entries : filesOf(undefined);
    return new Map(areas.map((area) => [area.name, area]));
  };
  const [parent, draft, edited] = await Promise.all([areasOf("parent"), areasOf("draft"), areasOf("edited")]);
  return {
    trees: new TreeSet(readers),
    edited: readers.edited,
    area: (name) => ({ parent: parent.get(name), draft: draft.get(name), edited: edited.get(name) }),
  };
}

/** The first few paths of the workspace that both sides have changed, to different results. Times are no change. */
export async function findConflicts(checkpoints: Checkpoints, sides: MergeSides, pace: TimeSlicer): Promise<string[]> {
  const { trees, area } = await open(checkpoints, sides, pace);
  const paths = new Set<string>();
  const enough = new Error("No more conflicts are named.");
  const merge = new FolderMerge(trees, (path) => {
    if (paths.add(textOf(path.slice(0, MAX_PATH_BYTES))).size === MAX_CONFLICTS) throw enough;
  });
  await merge.entry(area(WORKSPACE_AREA)).catch((error: unknown) => {
    if (error !== enough) throw error;
  });
  return [...paths];
}

/** By name. What the edits have changed wins, since it came later. */
function mergeServices({ parent, draft, edited }: MergeSides): DeclaredServices | undefined {
  const merged = new Map(Object.entries(draft.services ?? {}));
  const [before, after] = [
    new Map(Object.entries(parent?.services ?? {})),
    new Map(Object.entries(edited.services ?? {})),
  ];
  for (const name of before.keys()) if (!after.has(name)) merged.delete(name);
  for (const [name, service] of after) if (!isDeepStrictEqual(before.get(name), service)) merged.set(name, service);
  return merged.size > 0 ? Object.fromEntries(merged) : undefined;
}

/**
 * The draft with the edits' changes to the workspace, HOME and the services. Where both changed a path the edit wins,
 * so ask {@link findConflicts} first. It writes trees, and no file data: the edited checkpoint must be kept until
 * this one is published.
 */
export async function mergeDraft(
  checkpoints: Checkpoints,
  sides: MergeSides<Checkpoint>,
  writer: WritingAttempt,
  pace: TimeSlicer,
): Promise<StagedCheckpoint> {
  const { draft } = sides;
  const { trees, edited, area } = await open(checkpoints, sides, pace);
  const areas = new Map<string, TreeEntry>(draft.areas);
  for (const name of FILE_AREAS) {
    const versions = await withDistinctInodes(trees, area(name), draft.graph.highestInode);
    const merged = await new FolderMerge(trees).entry(versions);
    if (merged) areas.set(name, merged);
  }
  const capture = new MergedCapture(trees, draft, edited);
  return checkpoints.receive({
    stream: capture.stream([...areas.values()].sort((a, b) => (a.name < b.name ? -1 : 1))),
    borrowed: capture.borrowed,
    base: draft,
    conversation: draft.conversation,
    services: mergeServices(sides),
    // Both sides were within the limits when they were stored, and neither is to be lost for their sum.
    limits: { workspace: NO_LIMITS, home: NO_LIMITS, tmp: NO_LIMITS },
    writer,
    signal: pace.signal,
  });
}
