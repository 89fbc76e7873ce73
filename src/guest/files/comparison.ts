import { closeSync, lstatSync, readFileSync, readlinkSync, type Stats } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { FILE_AREAS, HOME_AREA } from "../../checkpoint/format/areas.js";
import { idOf } from "../../checkpoint/format/object.js";
import { decodeTree, type Extent, type FileEntry, type TreeEntry } from "../../checkpoint/format/tree.js";
import { HOME_FOLDERS } from "../../core/layout.js";
import type { Area } from "./areas.js";
import { Chunker } from "./chunker.js";
import { findLogins, withoutLogin } from "./logins.js";
import { listNames, native, Paths } from "./paths.js";
import { type Omissions, omissionsIn, openUnnoticed } from "./scan.js";
import { type Base, type Listing, matchesStamp, sharedMappings } from "./stat-cache.js";

/** Requests to services share the event loop, and wait for at most this long. */
const SLICE_MS = 1;

const hasMode = (entry: TreeEntry | undefined, { mode }: Stats): boolean => entry?.mode === (mode & 0o7777);
const sameExtents = (a: Extent[], b: Extent[]): boolean =>
  a.length === b.length && a.every(({ id, length }, at) => id === b[at]?.id && length === b[at]?.length);

const isNewHome = (home: string, below = ""): boolean =>
  listNames(`${home}/${below}`).every(
    (name) => HOME_FOLDERS.includes(below + name) && isNewHome(home, `${below}${name}/`),
  );

/**
 * Looks for a difference, other than in times, between the base and the workspace or HOME. Processes run on
 * meanwhile, so unlike a scan it changes no mode and no time.
 */
export class BaseComparison {
  readonly base: Base;
  /**
   * By path, the inode and ctime with which a file was read and found the same. Without this, all that a service has merely read
   * would be hashed at each look. It misses a write through a mapping that was made and dropped between two looks.
   */
  readonly #foundSame = new Map<string, string>();
  #mapped: Set<number> | undefined;
  #clock = 0;
  readonly #paths = new Paths();
  readonly #chunker = new Chunker(this, idOf);
  #sliceEnd = 0;

  constructor(base: Base) {
    this.base = base;
  }

  /** What cannot be read, or vanishes meanwhile, counts as a difference. `clock` is the file system's time now. */
  async differs(areas: Area[], clock: number): Promise<boolean> {
    this.#clock = clock;
    this.#mapped = undefined;
    try {
      for (const area of areas) if (FILE_AREAS.includes(area.name) && !(await this.#sameArea(area))) return true;
      return false;
    } catch {
      return true;
    } finally {
      this.#paths.close();
    }
  }

  isDue(): boolean {
    return performance.now() > this.#sliceEnd;
  }

  async pause(): Promise<void> {
    await setImmediate();
    this.#sliceEnd = performance.now() + SLICE_MS;
  }

  async #sameArea({ name, path, fixed }: Area): Promise<boolean> {
    const listing = this.base.areas.get(name)?.listing;
    // A checkpoint of format 1, or of a first plan, has no HOME, and its computer is given a new one.
    if (name === HOME_AREA && !listing?.names) return isNewHome(path);
    if (!listing || !hasMode(this.base.rootFolders.get(name), lstatSync(native(path)))) return false;
    return this.#sameFolder(path, listing, false, { fixed, logins: name === HOME_AREA ? findLogins(path) : undefined });
  }

  async #sameFolder(folder: string, before: Listing, sameNames: boolean, place: Omissions): Promise<boolean> {
    // Starts afresh on the call stack, which could not hold the deepest trees.
    await undefined;
    const oldNames = before.names ? before.names.split("/") : [];
    const names = sameNames ? oldNames : listNames(folder);
    const omits = omissionsIn(folder, place);
    let entries: Map<string, TreeEntry> | undefined;
    const entryOf = (name: string): TreeEntry | undefined => {
      entries ??= new Map(before.trees.flatMap((tree) => decodeTree(tree).entries).map((entry) => [entry.name, entry]));
      return entries.get(name);
    };
    const present = sameNames ? undefined : new Set(names);
    if (present && oldNames.some((name) => !present.has(name) && entryOf(name))) return false;

    let oldAt = 0;
    for (const name of names) {
      if (this.isDue()) await this.pause();
      while (oldAt < oldNames.length && (oldNames[oldAt] as string) < name) oldAt++;
      if (omits?.(name)) continue;
      const path = this.#paths.join(folder, name);
      const stats = lstatSync(native(path));
      const untouched = oldNames[oldAt] === name && matchesStamp(before.stamps, oldAt, stats, this.base.clock);
      if (stats.isDirectory()) {
        const listing = before.folders?.get(name);
        if (!listing || !(untouched || hasMode(entryOf(name), stats))) return false;
        if (!(await this.#sameFolder(path, listing, untouched, place))) return false;
      } else if (!untouched && !(await this.#sameLeaf(path, stats, entryOf(name), place))) return false;
    }
    return true;
  }

  async #sameLeaf(path: string, stats: Stats, entry: TreeEntry | undefined, place: Omissions): Promise<boolean> {
    if (stats.isSymbolicLink())
      return entry?.type === "symlink" && entry.target === readlinkSync(native(path), "latin1");
    // No checkpoint holds a socket or a pipe.
    if (!stats.isFile()) return entry === undefined;
    if (entry?.type !== "file" || !hasMode(entry, stats)) return false;
    this.#mapped ??= sharedMappings();
    const stamp = stats.ctimeMs < this.#clock && !this.#mapped.has(stats.ino) ? `${stats.ino} ${stats.ctimeMs}` : "";
    if (stamp && this.#foundSame.get(path) === stamp) return true;
    this.#foundSame.delete(path);
    const same = await this.#sameContent(path, stats, entry, place);
    if (same) this.#foundSame.set(path, stamp);
    return same;
  }

  async #sameContent(path: string, stats: Stats, { extents }: FileEntry, { logins }: Omissions): Promise<boolean> {
    const fd = openUnnoticed(path);
    try {
      const redacted = logins?.mixed.has(path) ? withoutLogin(readFileSync(fd)) : undefined;
      if (redacted) return sameExtents(extents, this.#chunker.extentsOfBytes(redacted));
      if (stats.size !== extents.reduce((size, { length }) => size + length, 0)) return false;
      return sameExtents(extents, await this.#chunker.extentsOf(fd, stats));
    } finally {
      closeSync(fd);
    }
  }
}
