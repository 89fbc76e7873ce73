import { TurnholdError } from "../core/errors.js";
import { isTranscriptOf } from "../core/layout.js";
import { CONVERSATION_PATHS } from "../harness/definitions.js";
import type { Checkpoint, Conversation, SegmentHold } from "./checkpoint.js";
import { areaOf, areasOf, type CaptureLimits, checkAreas, sumOf } from "./format/areas.js";
import type { ObjectGraph } from "./format/graph.js";
import { type Limits, must, NO_LIMITS, type ObjectId } from "./format/object.js";
import { COLUMN, type ObjectTable } from "./format/object-table.js";
import { decodeTree, type Tree, type TreeEntry } from "./format/tree.js";
import { bitsOf } from "./pack.js";
import { RecentObjects } from "./recent-objects.js";

/** Where an object is stored: the position of its segment, from 1, and its ordinal there. */
export interface Placement {
  position: number;
  ordinal: number;
}

/** Proves that objects, from a guest or from a store, make a whole checkpoint. Throws FormatError if they do not. */
export class Verifier {
  readonly #graph: ObjectGraph;
  readonly #conversation: Conversation | undefined;
  readonly #limits: CaptureLimits | undefined;
  readonly #total: Limits;
  readonly #recent: RecentObjects;
  readonly #firstNew: number;
  readonly #baseWeight: number;
  /** The rows of trees with the transcript at or below them. */
  readonly #transcripts = new Set<number>();
  #last: { id: ObjectId; row: number; tree: Tree } | undefined;

  /** Takes over `graph`, which holds what may be referred to without being given. What is stored has no `limits`. */
  constructor(
    graph: ObjectGraph,
    conversation: Conversation | undefined,
    limits?: CaptureLimits,
    recent = new RecentObjects(),
  ) {
    this.#recent = recent;
    this.#graph = graph;
    this.#conversation = conversation;
    this.#limits = limits;
    this.#total = limits ? sumOf(limits) : NO_LIMITS;
    this.#firstNew = graph.table.count;
    this.#baseWeight = graph.weight;
  }

  /** Returns false if the object already has a place, which it then keeps. */
  addChunk(id: ObjectId, size: number, placement: Placement): boolean {
    return this.#place(this.#graph.addChunk(id, size - 1), placement);
  }

  addTree(id: ObjectId, object: Buffer, placement: Placement): boolean {
    const tree = decodeTree(object);
    const row = this.#graph.addTree(id, object.length, tree);
    if (tree.entries.some((entry) => this.#leadsToTranscript(entry))) this.#transcripts.add(row);
    this.#last = { id, row, tree };
    this.#recent.add(id, object);
    return this.#place(row, placement);
  }

  /** `segments` gives the segment at each position. */
  finish(root: ObjectId, segments: Map<number, string>): Omit<Checkpoint, "id" | "family"> {
    const graph = this.#graph;
    const conversation = this.#conversation;
    must(this.#last?.id === root, "the last tree is not the root");
    const areas = areasOf(this.#last.tree);
    if (this.#limits) checkAreas(areas.values(), graph, this.#limits);
    const hasTranscript = CONVERSATION_PATHS.some((path) => {
      const area = areas.get(areaOf(path));
      return area && path.startsWith(`${conversation?.harness}/`) && this.#leadsToTranscript(area);
    });
    graph.prune(this.#last.row, this.#firstNew);
    graph.checkSize(this.#total, 0);
    const holds = holdsOf(graph.table, Array(graph.table.count).keys(), segments);
    if (conversation && !hasTranscript) {
      throw new TurnholdError(
        "native_state_missing",
        `The files hold no transcript of ${conversation.harness} conversation ${conversation.nativeId}, so it could ` +
          "not be resumed. The agent must leave /runtime alone. If this is a session's recovery point, start a new one.",
      );
    }
    const [bytes, entries] = graph.totalsOf(root);
    return { conversation, areas, root, graph, holds, bytes, entries, recent: this.#recent };
  }

  #place(row: number, { position, ordinal }: Placement): boolean {
    const { table } = this.#graph;
    this.#graph.checkSize(this.#total, this.#baseWeight);
    if (table.get(row, COLUMN.segment) !== 0) return false;
    table.set(row, COLUMN.segment, position);
    table.set(row, COLUMN.ordinal, ordinal);
    return true;
  }

  #leadsToTranscript(entry: TreeEntry): boolean {
    if (!this.#conversation) return false;
    if (entry.type === "folder") return entry.trees.some((id) => this.#transcripts.has(this.#graph.table.find(id)));
    if (entry.type !== "file" || !isTranscriptOf(entry.name, this.#conversation.nativeId)) return false;
    return entry.extents.some(({ id }) => id);
  }
}

/** The holds on these rows' objects. `segments` gives the segment at each position. */
export function holdsOf(table: ObjectTable, rows: Iterable<number>, segments: Map<number, string>): SegmentHold[] {
  const uses = new Map<number, { ordinals: number[]; usedBytes: number }>();
  for (const row of rows) {
    const position = table.get(row, COLUMN.segment);
    let use = uses.get(position);
    if (!use) {
      use = { ordinals: [], usedBytes: 0 };
      uses.set(position, use);
    }
    use.ordinals.push(table.get(row, COLUMN.ordinal));
    use.usedBytes += table.get(row, COLUMN.size);
  }
  const holds = Array.from(uses, ([position, { ordinals, usedBytes }]) => {
    const segmentId = segments.get(position);
    must(segmentId, "a file refers to a chunk that is not there");
    return { position, segmentId, used: bitsOf(ordinals), usedBytes };
  });
  return holds.sort((a, b) => a.position - b.position);
}
