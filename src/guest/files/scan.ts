import {
  chmodSync,
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  openSync,
  readFileSync,
  readlinkSync,
  type Stats,
} from "node:fs";
import {
  areaOf,
  areasOf,
  type CaptureLimits,
  checkAreas,
  FILE_AREAS,
  filesOf,
  HOME_AREA,
  type QuotaCount,
  talliesOf,
} from "../../checkpoint/format/areas.js";
import { ObjectGraph } from "../../checkpoint/format/graph.js";
import { idOf, type ObjectId, WORKSPACE_AREA } from "../../checkpoint/format/object.js";
import { MAX_SKIPPED_PATH_BYTES, MAX_SKIPPED_PATHS, type Skipped } from "../../checkpoint/format/stream.js";
import { encodeTree, type Tree, type TreeEntry } from "../../checkpoint/format/tree.js";
import { systemCodeOf } from "../../core/errors.js";
import { CONVERSATION_PATHS } from "../../harness/definitions.js";
import { type Area, inArea, withAccess } from "./areas.js";
import { Chunker } from "./chunker.js";
import { findLogins, type Logins, withoutLogin } from "./logins.js";
import type { Outbox } from "./outbox.js";
import { isAscii, leadsToAny, listNames, native, Paths } from "./paths.js";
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
import type { TrackedNames } from "./tracked.js";

export interface ScanOptions {
  base: Base | undefined;
  limits: CaptureLimits;
  outbox: Outbox;
  send: "chunks" | "trees" | "both";
  /** Inodes that are mapped shared. Given only if the result will be the next base. */
  mapped?: Set<number>;
  /** Inodes of files and folders that a service watches. It would take a file that is armed for one that has changed. */
  watched?: Set<number> | undefined;
  /** Takes the workspace and HOME from the base. */
  keepsFiles?: boolean | undefined;
  /** Takes only these of the workspace, and no other area. The result cannot be the next base. */
  tracked?: TrackedNames | undefined;
}

export interface ScanResult extends Omit<Base, "clock"> {
  root: ObjectId;
  skipped: Skipped;
}

/** What checkpoints leave out of an area. */
export interface Omissions {
  fixed: Area["fixed"];
  logins: Logins | undefined;
}

/** The area being scanned. */
interface Place extends Omissions {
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
  /** The only names to take. */
  tracked: TrackedNames | undefined;
}

/** `source` is a path, or a descriptor, which saves looking the path up again. */
function common(name: string, source: string | number, { mode }: Stats): Pick<TreeEntry, "name" | "mode" | "mtime"> {
  const exact = { bigint: true } as const;
  const { mtimeNs } = typeof source === "number" ? fstatSync(source, exact) : lstatSync(native(source), exact);
  const nanoseconds = ((mtimeNs % 1_000_000_000n) + 1_000_000_000n) % 1_000_000_000n;
  const mtime = { seconds: (mtimeNs - nanoseconds) / 1_000_000_000n, nanoseconds: Number(nanoseconds) };
  return { name, mode: mode & 0o7777, mtime };
}

export function openUnnoticed(path: string): number {
  const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  try {
    return openSync(native(path), flags | constants.O_NOATIME);
  } catch (error) {
    // Only a file's owner may ask for that.
    if (systemCodeOf(error) !== "EPERM") throw error;
    return openSync(native(path), flags);
  }
}

/** Undefined for nearly every folder: it has nothing to leave out. */
export function omissionsIn(folder: string, { fixed, logins }: Omissions): ((name: string) => boolean) | undefined {
  const secret = logins?.omitted.get(folder);
  if (!secret && !leadsToAny(folder, fixed)) return undefined;
  return (name) => fixed.includes(`${folder}/${name}`) || Boolean(secret?.some((names) => names.test(name)));
}

/** One walk over the areas, which reads only the files whose stamps have changed. It never alters its base. */
export class Scan {
  readonly #options: ScanOptions;
  readonly #graph: ObjectGraph;
  readonly #chunker: Chunker;
  readonly #paths = new Paths();
  readonly #skipped: Skipped = { count: 0, paths: [] };
  #second: SecondScan | undefined;
  /** Counts what is read of the present area, so that a scan stops early. The totals are checked at its end. */
  #tally: QuotaCount | undefined;

  constructor(options: ScanOptions) {
    const { base, outbox } = options;
    this.#options = options;
    this.#graph = base?.graph.copy() ?? new ObjectGraph();
    this.#chunker = new Chunker(outbox, (object) => this.#takeChunk(object));
  }

  async run(areas: Area[]): Promise<ScanResult> {
    const graph = this.#graph;
    const { base, mapped, limits, keepsFiles, tracked } = this.#options;
    const isKept = (name: string): boolean => Boolean(keepsFiles) && FILE_AREAS.includes(name);
    const caches = new Map([...(base?.areas ?? [])].filter(([name]) => isKept(name)));
    const entries = keepsFiles ? filesOf(base?.rootFolders) : [];
    const tallyOf = talliesOf(limits);
    const scanned = areas.filter(({ name }) => (tracked ? name === WORKSPACE_AREA : tallyOf(name) && !isKept(name)));
    // The second scan would go through all that is not tracked too.
    this.#second = base && !tracked ? new SecondScan(base, scanned, mapped) : undefined;
    try {
      for (const area of scanned) {
        await inArea(area, async (stats) => {
          this.#tally = tallyOf(area.name);
          const cache = await this.#area(area, stats);
          caches.set(area.name, cache);
          entries.push({ type: "folder", ...common(area.name, area.path, stats), trees: cache.listing.ids });
        });
      }
    } finally {
      this.#second?.stop();
      this.#paths.close();
    }
    const rootTree = { partial: false, entries: entries.sort((a, b) => (a.name < b.name ? -1 : 1)) };
    const rootFolders = areasOf(rootTree);
    checkAreas(rootFolders.values(), graph, limits);
    const root = this.#takeTree(rootTree, true).id;
    graph.prune(graph.table.find(root), graph.table.count);
    return { root, graph, rootFolders, areas: caches, skipped: this.#skipped };
  }

  async #area({ name, path, shownAs, fixed }: Area, stats: Stats): Promise<AreaCache> {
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
    const folder = { path, shownAs, stats, before: before?.listing, sameNames: false, tracked: this.#options.tracked };
    const resend = CONVERSATION_PATHS.some((conversation) => areaOf(conversation) === name);
    const logins = name === HOME_AREA ? findLogins(path) : undefined;
    return { listing: await this.#folder(folder, { resend, fixed, logins, inodeNumber }), inodes };
  }

  async #folder(folder: Folder, place: Place): Promise<Listing> {
    // Starts afresh on the call stack, which could not hold the deepest trees.
    await undefined;
    return withAccess(folder.path, folder.stats, 0o500, () => this.#list(folder, place));
  }

  /** Returns the very listing that it was given if nothing at or below the folder has changed. */
  async #list(listed: Folder, place: Place): Promise<Listing> {
    const { path: folder, shownAs, before, sameNames, tracked } = listed;
    const { base, outbox, mapped } = this.#options;
    const oldNames = before?.names ? before.names.split("/") : [];
    const names = sameNames ? oldNames : listNames(folder);
    const stamps = newStamps(names.length);
    const changed = new Map<string, TreeEntry | undefined>();
    let folders: Map<string, Listing> | undefined;
    const unchanged = before && this.#second?.marksOf(before);
    const ascii = sameNames && isAscii(folder) && isAscii(before?.names ?? "");
    const omits = omissionsIn(folder, place);

    for (let at = 0, oldAt = 0; at < names.length; at++) {
      if (outbox.isDue(1)) await outbox.pause();
      const name = names[at] as string;
      while (!sameNames && oldAt < oldNames.length && (oldNames[oldAt] as string) < name) oldAt++;
      if (sameNames) oldAt = at;
      if (omits?.(name) || tracked?.has(name) === false) {
        // Its stamp stays blank, and matches nothing if it is ever captured after all.
        changed.set(name, undefined);
        continue;
      }
      if (before && unchanged?.[oldAt] && oldNames[oldAt] === name) {
        this.#tally?.add(0, 1);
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
          const fd = asItIs ? openUnnoticed(path) : await this.#open(path, stats, listed.stats);
          try {
            const { mode, mtime } = common(name, fd, stats);
            if (!asItIs) stats = fstatSync(fd);
            const redacted = place.logins?.mixed.has(path) ? withoutLogin(readFileSync(fd)) : undefined;
            const extents = redacted
              ? this.#chunker.extentsOfBytes(redacted)
              : await this.#chunker.extentsOf(fd, stats);
            changed.set(name, { type: "file", name, mode, mtime, inode: redacted ? 0 : inode, extents });
          } finally {
            closeSync(fd);
          }
        }
      } else if (stats.isDirectory()) {
        const old = before?.folders?.get(name);
        const child = { path, shownAs: `${shownAs}/${name}`, stats, before: old, sameNames: same };
        const listing = await this.#folder({ ...child, tracked: tracked?.get(name) }, place);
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
        this.#tally?.add(0, -1);
      }
      this.#tally?.add(0, 1);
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

  #open(path: string, stats: Stats, folder: Stats): Promise<number> {
    const { mapped, watched } = this.#options;
    const isWatched = watched?.has(stats.ino) || watched?.has(folder.ino);
    // Moves ctime past atime, so that the next mapping of this file shows.
    if (mapped && !isWatched && !isArmed(stats) && stats.uid === process.getuid?.()) {
      chmodSync(native(path), stats.mode & 0o7777);
    }
    return withAccess(path, stats, 0o400, async () => openUnnoticed(path));
  }

  #takeChunk(object: Buffer): ObjectId {
    const { outbox, send } = this.#options;
    this.#tally?.add(object.length - 1, 0);
    const id = idOf(object);
    const firstNew = this.#graph.table.count;
    if (this.#graph.addChunk(id, object.length - 1) >= firstNew && send !== "trees") outbox.chunks.add(object);
    return id;
  }

  #takeTree(tree: Tree, resend: boolean): { id: ObjectId; object: Buffer } {
    const { outbox, send } = this.#options;
    const object = encodeTree(tree);
    const id = idOf(object);
    const firstNew = this.#graph.table.count;
    const isNew = this.#graph.addTree(id, object.length, tree) >= firstNew;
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
