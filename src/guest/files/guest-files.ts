import { setTimeout } from "node:timers/promises";
import type { ObjectId } from "../../checkpoint/format/object.js";
import { FormatError, tooLarge } from "../../checkpoint/format/object.js";
import { endFrame, rootFrame, streamHeader } from "../../checkpoint/format/stream.js";
import { messageOf, systemCodeOf, TurnholdError } from "../../core/errors.js";
import { toLatin1 } from "../protocol/entries.js";
import type { CaptureCall } from "../protocol/messages.js";
import { freeShareOf, sizeOptionOf } from "../resources.js";
import { type Area, type Folders, locateAreas } from "./areas.js";
import { changedMeanwhile } from "./chunker.js";
import { BaseComparison } from "./comparison.js";
import { Outbox } from "./outbox.js";
import { native } from "./paths.js";
import { Restore } from "./restore.js";
import { Scan, type ScanOptions, type ScanResult } from "./scan.js";
import { type Base, fileSystemClock, sharedMappings } from "./stat-cache.js";
import { trackedNames } from "./tracked.js";
import { inodesWatchedBy } from "./watches.js";

/** Reading this much again costs about as much as waiting for the clock's next tick. */
const WORTH_A_TICK = 2 << 20;

/** Captures and restores a computer's files. Nothing else may write to them during either call. */
export class GuestFiles {
  readonly #areas: Area[];
  readonly #folders: Folders;
  #base: Base | undefined;
  /** What the base was before the last capture, and the root that that gave. */
  #undo: { base: Base | undefined; root: ObjectId } | undefined;
  #comparison: BaseComparison | undefined;

  constructor(folders: Folders) {
    this.#folders = folders;
    this.#areas = locateAreas(folders);
  }

  /** A capture that fails or is abandoned leaves the base as it was. `watchers` are processes that will go on. */
  async *capture(call: CaptureCall, watchers: number[] = []): AsyncIterable<Uint8Array> {
    const { full, limits, baseRoot, keepsFiles, onlyTracked } = call;
    try {
      yield streamHeader();
      if (full) {
        // A restore needs the trees before the chunks, and the chunks cannot be held meanwhile: so two walks.
        const { root, skipped } = yield* this.#scan({ base: undefined, limits, send: "trees" });
        yield rootFrame(root);
        const again = yield* this.#scan({ base: undefined, limits, send: "chunks" });
        if (again.root !== root) throw changedMeanwhile();
        yield endFrame(skipped);
      } else if (onlyTracked) {
        const tracked = await trackedNames(this.#folders.workspaceDir);
        const { root, skipped } = yield* this.#scan({ base: this.#baseAt(baseRoot), limits, tracked, send: "both" });
        yield Buffer.concat([rootFrame(root), endFrame(skipped)]);
      } else {
        this.#base = this.#baseAt(baseRoot);
        this.#undo = undefined;
        this.#comparison = undefined;
        const base = this.#base;
        const [mapped, watched] = [sharedMappings(), inodesWatchedBy(watchers)];
        const options = { base, limits, keepsFiles, send: "both", mapped, watched } as const;
        const { root, skipped, ...scanned } = yield* this.#scan(options);
        this.#undo = { base, root };
        // Stamps that were taken over are only as good as they were. A clock of 0 trusts none.
        this.#base = { ...scanned, clock: keepsFiles ? (base?.clock ?? 0) : this.#clock() };
        yield Buffer.concat([rootFrame(root), endFrame(skipped)]);
      }
    } catch (error) {
      if (error instanceof TurnholdError) throw error;
      if (systemCodeOf(error) === "ENOENT") throw changedMeanwhile();
      if (systemCodeOf(error) === "EMFILE") throw tooLarge("too many folders have paths of over 4,000 bytes");
      const message = `The files could not be read (${messageOf(error)}). They must all belong to the sandbox's user.`;
      throw new TurnholdError("internal_error", message, { cause: error });
    }
  }

  /** Whether the workspace or HOME differs from what the host has in more than times. Processes may run meanwhile. */
  async differFrom(baseRoot: ObjectId, { afresh }: { afresh: boolean }): Promise<boolean> {
    const base = this.#baseAt(baseRoot);
    if (!base) return true;
    if (afresh || this.#comparison?.base !== base) this.#comparison = new BaseComparison(base);
    return this.#comparison.differs(this.#areas, this.#clock());
  }

  /** Replaces the files, and resolves with the areas that it was given. If it fails, they may be partly replaced. */
  async restore(stream: AsyncIterable<Uint8Array>): Promise<string[]> {
    this.#base = undefined;
    this.#undo = undefined;
    try {
      const restored = await new Restore().run(stream, this.#areas);
      const { table } = restored.graph;
      if (table.dataBytes(table.count - 1) > WORTH_A_TICK) {
        const tick = this.#clock();
        for (let waited = 0; waited < 20 && this.#clock() === tick; waited++) await setTimeout(1);
      }
      this.#base = { ...restored, clock: this.#clock() };
      return [...restored.areas.keys()];
    } catch (error) {
      if (error instanceof FormatError) {
        const message = `The checkpoint cannot be restored: ${error.message}. Use an intact copy of it.`;
        throw new TurnholdError("checkpoint_corrupt", message, { cause: error });
      }
      if (systemCodeOf(error) !== "ENOSPC" && systemCodeOf(error) !== "EDQUOT") throw error;
      const [fullest] = this.#areas
        .map(({ path, parents, shownAs }) => ({ free: freeShareOf(native(parents[0] ?? path)), shownAs }))
        .sort((a, b) => a.free - b.free);
      const option = sizeOptionOf(fullest?.shownAs ?? "");
      const message = `The checkpoint does not fit in this computer. Raise the sandbox's ${option}.`;
      throw new TurnholdError("workspace_full", message, { cause: error });
    }
  }

  /** The base, or the one before if the host did not keep the last capture. */
  #baseAt(hostRoot: CaptureCall["baseRoot"]): Base | undefined {
    return this.#undo && hostRoot !== undefined && hostRoot !== this.#undo.root ? this.#undo.base : this.#base;
  }

  #scan(options: Omit<ScanOptions, "outbox">): AsyncGenerator<Buffer, ScanResult> {
    const outbox = new Outbox();
    return outbox.drain(new Scan({ ...options, outbox }).run(this.#areas));
  }

  #clock(): number {
    // Not the workspace, where a service that watches it would see a change.
    return fileSystemClock(toLatin1(this.#folders.runtimeDir));
  }
}
