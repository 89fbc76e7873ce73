import type { ChangedFile } from "../../core/history.js";
import type { Session } from "../../core/session.js";
import { sizeOf } from "../../workspace/browse/snapshot.js";
import { type Comparison, changesBetween, describeChange } from "../../workspace/diff/changes.js";
import { lineCounter, patch } from "../../workspace/diff/patch.js";
import { patchTarget } from "../../workspace/diff/patch-target.js";
import type { Filter } from "../../workspace/diff/walk.js";

/** @internal */
export interface CountableChange {
  file: ChangedFile;
  sizeBytes: number;
  /** Undefined for a file that a patch has as binary. */
  countLines(): Promise<{ added: number; deleted: number } | undefined>;
}

/** @internal What differs between two checkpoints' workspaces. */
export class DiffView {
  /** Each is undefined for a session that had no files yet. */
  readonly checkpointIds: { from: string | undefined; to: string | undefined };
  readonly #sides: Comparison;
  readonly #filter: Filter;
  readonly #workspace: Session["workspace"];

  constructor(sides: Comparison, filter: Filter, workspace: Session["workspace"]) {
    this.checkpointIds = { from: sides[0].checkpointId, to: sides[1].checkpointId };
    this.#sides = sides;
    this.#filter = filter;
    this.#workspace = workspace;
  }

  async patch(): Promise<AsyncIterable<Uint8Array>> {
    const [from, to, base] = this.#sides;
    return patch(from, to, this.#filter, await patchTarget({ base: await base(), from }, this.#workspace?.patchPrefix));
  }

  /** The patch's files. Counting one's lines reads it, so that is left to whoever wants the count. */
  async *changes(): AsyncGenerator<CountableChange> {
    const [from, to] = this.#sides;
    const count = lineCounter(from, to);
    for await (const change of changesBetween(from, to, this.#filter)) {
      const leaf = change.after ?? change.before;
      yield { file: describeChange(change), sizeBytes: leaf ? sizeOf(leaf) : 0, countLines: () => count(change) };
    }
  }
}
