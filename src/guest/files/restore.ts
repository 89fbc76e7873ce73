import { chmodSync, linkSync, lstatSync, mkdirSync, type Stats, symlinkSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { areasOf, KNOWN_AREAS } from "../../checkpoint/format/areas.js";
import { ObjectGraph } from "../../checkpoint/format/graph.js";
import { idOf, must, type ObjectId, TREE } from "../../checkpoint/format/object.js";
import { readStream } from "../../checkpoint/format/stream.js";
import { decodeTree, type FolderEntry, type Timestamp, type TreeEntry } from "../../checkpoint/format/tree.js";
import { type Area, resetArea } from "./areas.js";
import { FileFiller } from "./file-filler.js";
import { leadsToAny, native, Paths } from "./paths.js";
import { MtimeSetter } from "./perl.js";
import { type AreaCache, type Base, type Listing, newStamps, setStamp } from "./stat-cache.js";

interface Folder {
  path: string;
  listing: Listing;
  area: PlacedArea;
  /** Each entry's mode and inode number, in turn. */
  details?: Uint32Array;
}

interface PlacedArea extends AreaCache {
  path: string;
  fixed: Area["fixed"];
  entry: FolderEntry;
  /** The first name of each inode that has several. */
  firstNames: Map<number, string>;
}

/** One restore. Trees come first, so each chunk can go straight to every file that has it, in whatever order. */
export class Restore {
  readonly #graph = new ObjectGraph();
  readonly #trees = new Map<ObjectId, Buffer>();
  readonly #paths = new Paths();
  readonly #mtimes = new MtimeSetter();
  readonly #filler = new FileFiller(this.#graph.table, this.#mtimes);
  readonly #areas = new Map<string, PlacedArea>();
  /** Parents before their children. */
  readonly #folders: Folder[] = [];
  readonly #hardLinks: [existing: string, path: string][] = [];
  /** What gets its mtime only once all is written. */
  readonly #late: [path: string, mtime: Timestamp][] = [];

  async run(stream: AsyncIterable<Uint8Array>, areas: Area[]): Promise<Omit<Base, "clock">> {
    try {
      let root: ObjectId | undefined;
      for await (const record of readStream(stream)) {
        if (record.type === "root") {
          root = record.id;
          await this.#layOut(root, areas);
        } else if (record.type === "block" && record.kind === TREE) {
          for (const object of record.objects) this.#addTree(object);
        } else if (record.type === "block") {
          must(root, "it is an incremental capture, not a full one");
          this.#filler.fill(record.objects);
        }
      }
      must(root && this.#filler.isComplete, "some file data is missing");
      await this.#filler.drain();
      for (const [existing, path] of this.#hardLinks) linkSync(native(existing), native(path));
      for (const [path, mtime] of this.#late) this.#mtimes.set(path, mtime);
      await this.#mtimes.end();
      await this.#seal();
      this.#graph.prune(this.#graph.table.find(root), 0);
      const caches = [...this.#areas].map(([name, { listing, inodes }]) => [name, { listing, inodes }] as const);
      const rootFolders = new Map([...this.#areas].map(([name, { entry }]) => [name, entry]));
      return { graph: this.#graph, rootFolders, areas: new Map(caches) };
    } finally {
      await this.#filler.close();
      // Perl must be gone before the paths end. Its own failure would hide the one that ended the restore.
      await this.#mtimes.end().catch(() => {});
      this.#paths.close();
    }
  }

  #addTree(object: Buffer): void {
    const id = idOf(object);
    this.#graph.addTree(id, object.length, decodeTree(object));
    this.#trees.set(id, object);
  }

  #listingOf({ trees: ids }: FolderEntry): Listing {
    const trees = ids.map((id) => this.#trees.get(id) as Buffer);
    return { names: "", stamps: newStamps(0), trees, ids, folders: undefined };
  }

  /** Decoded a tree at a time and not kept, since decoded entries are ten times the size. */
  *#entriesOf({ path, listing }: Folder): Generator<[path: string, entry: TreeEntry]> {
    for (const tree of listing.trees) {
      for (const entry of decodeTree(tree).entries) yield [this.#paths.join(path, entry.name), entry];
    }
  }

  /** Makes the folders and links, and tells the filler where each chunk belongs. Until here nothing is touched. */
  async #layOut(root: ObjectId, areas: Area[]): Promise<void> {
    const rootTree = this.#trees.get(root);
    must(rootTree, "the root tree is missing");
    const entries = areasOf(decodeTree(rootTree));
    for (const name of entries.keys()) must(KNOWN_AREAS.includes(name), `only a later turnhold knows its "${name}"`);
    for (const area of areas) {
      const entry = entries.get(area.name);
      resetArea(area, entry !== undefined, this.#paths);
      if (!entry) continue;
      const { path, fixed } = area;
      const listing = this.#listingOf(entry);
      const placed = { path, fixed, entry, listing, inodes: new Map(), firstNames: new Map() };
      this.#areas.set(area.name, placed);
      this.#late.push([path, entry.mtime]);
      this.#folders.push({ path, listing, area: placed });
    }
    let count = 0;
    for (const folder of this.#folders) {
      const names: string[] = [];
      const details: number[] = [];
      for (const [path, entry] of this.#entriesOf(folder)) {
        if (++count % 4096 === 0) await setImmediate();
        if (!this.#place(path, entry, folder)) this.#late.push([path, entry.mtime]);
        names.push(entry.name);
        details.push(entry.mode, entry.type === "folder" ? 0 : entry.inode);
      }
      folder.listing.names = names.join("/");
      folder.details = Uint32Array.from(details);
    }
  }

  /** Returns true if the entry's mtime is seen to. */
  #place(path: string, entry: TreeEntry, { listing: parent, area }: Folder): boolean {
    if (entry.type === "folder") {
      if (!leadsToAny(path, area.fixed)) mkdirSync(native(path), (entry.mode & 0o777) | 0o700);
      const listing = this.#listingOf(entry);
      parent.folders ??= new Map();
      parent.folders.set(entry.name, listing);
      this.#folders.push({ path, listing, area });
      return false;
    }
    const existing = area.firstNames.get(entry.inode);
    if (existing) {
      this.#hardLinks.push([existing, path]);
      return true;
    }
    if (entry.inode) area.firstNames.set(entry.inode, path);
    if (entry.type === "file") return this.#filler.expect(path, entry);
    symlinkSync(native(entry.target), native(path));
    return false;
  }

  /** Sets the final modes, children first since a mode can shut its owner out, and stamps everything. */
  async #seal(): Promise<void> {
    let count = 0;
    for (const { path, listing, area, details } of this.#folders.toReversed()) {
      if (!details?.length) continue;
      listing.stamps = newStamps(details.length / 2);
      for (const [at, name] of listing.names.split("/").entries()) {
        if (++count % 4096 === 0) await setImmediate();
        const stats = withMode(this.#paths.join(path, name), details[at * 2] as number);
        const inode = details[at * 2 + 1] as number;
        if (inode && stats.nlink > 1) area.inodes.set(stats.ino, inode);
        // If its other names were outside the area, it is read again: its number could be given to another inode.
        setStamp(listing.stamps, at, stats, !inode || stats.nlink > 1);
      }
    }
    for (const { path, entry } of this.#areas.values()) withMode(path, entry.mode);
  }
}

function withMode(path: string, mode: number): Stats {
  const stats = lstatSync(native(path));
  if (stats.isSymbolicLink() || (stats.mode & 0o7777) === mode) return stats;
  chmodSync(native(path), mode);
  return lstatSync(native(path));
}
