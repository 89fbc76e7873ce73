import type { Checkpoint } from "../../checkpoint/checkpoint.js";
import { CONVERSATION_AREAS } from "../../checkpoint/format/areas.js";
import { BlockBuilder } from "../../checkpoint/format/frame.js";
import { type ObjectId, TREE } from "../../checkpoint/format/object.js";
import { endFrame, rootFrame, streamHeader } from "../../checkpoint/format/stream.js";
import { encodeTree, type Tree, type TreeEntry } from "../../checkpoint/format/tree.js";
import type { StoredChunk } from "../../checkpoint/receive.js";
import type { ObjectReader } from "../browse/object-reader.js";
import { type TreeSet, treesOf } from "./tree-set.js";

/** Writes a merge as an incremental capture on top of the draft, so that it is verified and stored as any other is. */
export class MergedCapture {
  /** The edits' file data, which stays where it is. It is filled as the stream is read. */
  readonly borrowed = new Map<ObjectId, StoredChunk>();
  readonly #trees: TreeSet;
  readonly #draft: Checkpoint;
  readonly #edited: ObjectReader;
  readonly #sent = new Set<ObjectId>();

  constructor(trees: TreeSet, draft: Checkpoint, edited: ObjectReader) {
    this.#trees = trees;
    this.#draft = draft;
    this.#edited = edited;
  }

  async *stream(areas: TreeEntry[]): AsyncGenerator<Uint8Array> {
    const frames: Promise<Buffer>[] = [];
    const blocks = new BlockBuilder(TREE, (frame) => frames.push(frame));
    yield streamHeader();
    for (const area of areas) {
      for await (const tree of this.#treesBelow(area)) {
        blocks.add(encodeTree(tree));
        yield* frames.splice(0);
      }
    }
    const root: Tree = { partial: false, entries: areas };
    blocks.add(encodeTree(root));
    blocks.flush();
    yield* frames;
    yield rootFrame(this.#trees.add(root));
    yield endFrame();
  }

  /** Those that the draft lacks, each after the trees that it names. It keeps its own stack, for the deepest folders. */
  async *#treesBelow(area: TreeEntry): AsyncGenerator<Tree> {
    const isResent = CONVERSATION_AREAS.includes(area.name);
    const stack: { tree?: Tree; unsent: ObjectId[] }[] = [{ unsent: [...treesOf(area)] }];
    for (let top = stack.at(-1); top; top = stack.at(-1)) {
      const id = top.unsent.pop();
      if (id === undefined) {
        stack.pop();
        if (top.tree) yield top.tree;
      } else if (!this.#sent.has(id) && (isResent || !this.#draftHas(id))) {
        this.#sent.add(id);
        const tree = await this.#trees.read(isResent ? "draft" : "edited", id);
        await this.#borrowChunks(tree);
        stack.push({ tree, unsent: tree.entries.flatMap(treesOf) });
      }
    }
  }

  async #borrowChunks({ entries }: Tree): Promise<void> {
    for (const { id, length } of entries.flatMap((entry) => (entry.type === "file" ? entry.extents : []))) {
      if (!id || this.#draftHas(id) || this.borrowed.has(id)) continue;
      this.borrowed.set(id, { ...(await this.#edited.placeOf(id)), length });
    }
  }

  #draftHas(id: ObjectId): boolean {
    return this.#draft.graph.table.find(id) !== -1;
  }
}
