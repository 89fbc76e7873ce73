import { chmodSync, closeSync, constants, fstatSync, lstatSync, openSync, readlinkSync, type Stats } from "node:fs";
import { ObjectGraph } from "../../protocol/checkpoint/graph.js";
import { checkTotals, idOf, type Limits, type ObjectId, WORKSPACE_AREA } from "../../protocol/checkpoint/object.js";
import { MAX_SKIPPED_PATH_BYTES, MAX_SKIPPED_PATHS, type Skipped } from "../../protocol/checkpoint/stream.js";
import { type Entry, encodeTree, type Tree } from "../../protocol/checkpoint/tree.js";
import { systemCodeOf } from "../../protocol/errors.js";
import { type Area, inArea, withAccess } from "./areas.js";
import { Chunker } from "./chunker.js";
import type { Outbox } from "./outbox.js";
import { isAscii, listNames, native, Paths } from "./paths.js";
import { relist } from "./relist.js";
import { SecondScan } from "./second-scan.js";
import {
  type AreaCache,
  type Base,
  copyStamp,
  isArmed,
  type Listing,
  matchesStamp,
  newStamps,
  setStamp,
} from "./stat-cache.js";

export interface ScanOptions {
  base: Base | undefined;
  limits: Limits;
  outbox: Outbox;
  send: "chunks" | "trees" | "both";
  /** Inodes that are mapped shared. Given only if the result will be the next base. */
  mapped?: Set<number>;
}

export interface ScanResult extends Omit<Base, "clock"> {
  root: ObjectId;
  skipped: Skipped;
}

/** The area being scanned. */
interface Place {
  /** The host looks for the transcript in the trees that it is sent, so a conversation's are sent every time. */
  resend: boolean;
  inodeNumber(stats: Stats): number;
}

interface Folder {
  path: string;
  shownAs: string;
  stats: Stats;
  before: Listing | undefined;
  sameNames: boolean;
}

/** `source` is a path, or a descriptor, which saves looking the path up again. */
function common(name: string, source: string | number, { mode }: Stats): Pick<Entry, "name" | "mode" | "mtime"> {
  const exact = { bigint: true } as const;
  const { mtimeNs } = typeof source === "number" ? fstatSync(source, exact) : lstatSync(native(source), exact);
  const nanoseconds = ((mtimeNs % 1_000_000_000n) + 1_000_000_000n) % 1_000_000_000n;
  const mtime = { seconds: (mtimeNs - nanoseconds) / 1_000_000_000n, nanoseconds: Number(nanoseconds) };
  return { name, mode: mode & 0o7777, mtime };
}

function openUnnoticed(path: string): number {
  const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  try {
    return openSync(native(path), flags | constants.O_NOATIME);
  } catch (error) {
    // Only a file's owner may ask for that.
    if (systemCodeOf(error) !== "EPERM") throw error;
    return openSync(native(path), flags);
  }
}

/** One walk over the areas, which reads only the files whose stamps have changed. It never alters its base. */
export class Scan {
  readonly #options: ScanOptions;
  readonly #graph: ObjectGraph;
  readonly #chunker: Chunker;
  readonly #paths = new Paths();
  readonly #skipped: Skipped = { count: 0, paths: [] };
  #second: SecondScan | undefined;
  #bytesRead = 0;
  #entries = 0;

  constructor(options: ScanOptions) {
    const { base, outbox } = options;
    this.#options = options;
    this.#graph = base?.graph.copy() ?? new ObjectGraph();
    this.#chunker = new Chunker({
      take: (object) => this.#takeChunk(object),
      isDue: (steps) => outbox.isDue(steps),
      pause: () => outbox.pause(),
    });
  }

  async run(areas: Area[]): Promise<ScanResult> {
    const graph = this.#graph;
    const caches = new Map<string, AreaCache>();
    const entries: Entry[] = [];
    const { base, mapped } = this.#options;
    const workspace = areas.find(({ name }) => name === WORKSPACE_AREA);
    this.#second = base && workspace && new SecondScan(base, workspace, mapped);
    try {
      for (const area of areas.toSorted((a, b) => (a.name < b.name ? -1 : 1))) {
        await inArea(area, async (stats) => {
          const cache = await this.#area(area, stats);
          caches.set(area.name, cache);
          entries.push({ type: "folder", ...common(area.name, area.path, stats), trees: cache.listing.ids });
        });
      }
    } finally {
      this.#second?.stop();
      this.#paths.close();
    }
    const root = this.#takeTree({ partial: false, entries }, true).id;
    graph.prune(graph.table.find(root), graph.table.count);
    return { root, graph, areas: caches, skipped: this.#skipped };
  }

  async #area({ name, path, shownAs }: Area, stats: Stats): Promise<AreaCache> {
    const before = this.#options.base?.areas.get(name);
    const inodes = new Map<number, number>();
    let last = 0;
    for (const number of before?.inodes.values() ?? []) last = Math.max(last, number);
    const inodeNumber = ({ ino, nlink }: Stats): number => {
      if (nlink < 2) return 0;
      const number = inodes.get(ino) ?? before?.inodes.get(ino) ?? ++last;
      inodes.set(ino, number);
      return number;
    };
    const folder = { path, shownAs, stats, before: before?.listing, sameNames: false };
    return { listing: await this.#folder(folder, { resend: name !== WORKSPACE_AREA, inodeNumber }), inodes };
  }

  async #folder(folder: Folder, place: Place): Promise<Listing> {
    // Starts afresh on the call stack, which could not hold the deepest trees.
    await undefined;
    return withAccess(folder.path, folder.stats, 0o500, () => this.#list(folder, place));
  }

  /** Returns the very listing that it was given if nothing at or below the folder has changed. */
  async #list({ path: folder, shownAs, before, sameNames }: Folder, place: Place): Promise<Listing> {
    const { base, outbox, mapped, limits } = this.#options;
    const oldNames = before?.names ? before.names.split("/") : [];
    const names = sameNames ? oldNames : listNames(folder);
    const stamps = newStamps(names.length);
    const changed = new Map<string, Entry | undefined>();
    let folders: Map<string, Listing> | undefined;
    const unchanged = before && this.#second?.marksOf(before);
    const ascii = sameNames && isAscii(folder) && isAscii(before?.names ?? "");

    for (let at = 0, oldAt = 0; at < names.length; at++) {
      if (outbox.isDue(1)) await outbox.pause();
      const name = names[at] as string;
      while (!sameNames && oldAt < oldNames.length && (oldNames[oldAt] as string) < name) oldAt++;
      if (sameNames) oldAt = at;
      if (before && unchanged?.[oldAt] && oldNames[oldAt] === name) {
        checkTotals(0, ++this.#entries, limits);
        copyStamp(before.stamps, oldAt, stamps, at);
        continue;
      }
      const path = this.#paths.join(folder, name);
      let stats = lstatSync(ascii ? path : native(path));
      const trusted = !mapped?.has(stats.ino);
      const known = base && before && trusted && oldNames[oldAt] === name;
      const same = known ? matchesStamp(before.stamps, oldAt, stats, base.clock) : false;

      if (stats.isFile()) {
        const inode = place.inodeNumber(stats);
        if (!same) {
          const asItIs = (stats.mode & 0o400) !== 0 && isArmed(stats);
          const fd = asItIs ? openUnnoticed(path) : await this.#open(path, stats);
          try {
            const { mode, mtime } = common(name, fd, stats);
            if (!asItIs) stats = fstatSync(fd);
            const extents = await this.#chunker.extentsOf(fd, stats);
            changed.set(name, { type: "file", name, mode, mtime, inode, extents });
          } finally {
            closeSync(fd);
          }
        }
      } else if (stats.isDirectory()) {
        const old = before?.folders?.get(name);
        const child = { path, shownAs: `${shownAs}/${name}`, stats, before: old, sameNames: same };
        const listing = await this.#folder(child, place);
        folders ??= new Map();
        folders.set(name, listing);
        if (!same || listing !== old) {
          changed.set(name, { type: "folder", ...common(name, path, stats), trees: listing.ids });
        }
      } else if (stats.isSymbolicLink()) {
        const inode = place.inodeNumber(stats);
        if (!same) {
          const target = readlinkSync(native(path), "latin1");
          changed.set(name, { type: "symlink", ...common(name, path, stats), inode, target });
        }
      } else {
        this.#skip(`${shownAs}/${name}`);
        if (!same) changed.set(name, undefined);
        this.#entries--;
      }
      checkTotals(0, ++this.#entries, limits);
      setStamp(stamps, at, stats, trusted);
    }
    if (before && changed.size === 0 && names.length === oldNames.length && !place.resend) return before;

    if (!sameNames && oldNames.length > 0) {
      const present = new Set(names);
      for (const name of oldNames) if (!present.has(name)) changed.set(name, undefined);
    }
    const listing: Listing = {
      names: sameNames ? (before?.names ?? "") : names.join("/"),
      stamps,
      trees: [],
      ids: [],
      folders,
    };
    for (const tree of relist(before?.trees ?? [], { names, changed })) {
      if (typeof tree !== "number" && outbox.isDue(tree.entries.length)) await outbox.pause();
      const { id, object } =
        typeof tree === "number"
          ? this.#keepTree(before as Listing, tree, place.resend)
          : this.#takeTree(tree, place.resend);
      listing.ids.push(id);
      listing.trees.push(object);
    }
    return listing;
  }

  #open(path: string, stats: Stats): Promise<number> {
    // Moves ctime past atime, so that the next mapping of this file shows.
    if (this.#options.mapped && !isArmed(stats) && stats.uid === process.getuid?.()) {
      chmodSync(native(path), stats.mode & 0o7777);
    }
    return withAccess(path, stats, 0o400, async () => openUnnoticed(path));
  }

  #takeChunk(object: Buffer): ObjectId {
    const { limits, outbox, send } = this.#options;
    this.#bytesRead += object.length - 1;
    checkTotals(this.#bytesRead, 0, limits);
    const id = idOf(object);
    const firstNew = this.#graph.table.count;
    if (this.#graph.addChunk(id, object.length - 1) >= firstNew && send !== "trees") outbox.chunks.add(object);
    return id;
  }

  #takeTree(tree: Tree, resend: boolean): { id: ObjectId; object: Buffer } {
    const { limits, outbox, send } = this.#options;
    const object = encodeTree(tree);
    const id = idOf(object);
    const firstNew = this.#graph.table.count;
    const isNew = this.#graph.addTree(id, object.length, tree, limits) >= firstNew;
    if ((isNew || resend) && send !== "chunks") outbox.trees.add(object);
    return { id, object };
  }

  #keepTree({ ids, trees }: Listing, at: number, resend: boolean): { id: ObjectId; object: Buffer } {
    const object = trees[at] as Buffer;
    if (resend) this.#options.outbox.trees.add(object);
    return { id: ids[at] as ObjectId, object };
  }

  #skip(path: string): void {
    if (++this.#skipped.count <= MAX_SKIPPED_PATHS) this.#skipped.paths.push(path.slice(0, MAX_SKIPPED_PATH_BYTES));
  }
}
