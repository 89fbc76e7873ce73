import type { FileEntry, FolderEntry, TreeEntry } from "../../checkpoint/format/tree.js";
import { TurnholdError } from "../../core/errors.js";
import { UPLOADS_PATH } from "../../core/layout.js";
import { joinPath, shown } from "../browse/names.js";
import { type Snapshot, sameContent, sameTime, sizeOf } from "../browse/snapshot.js";
import type { BaseOpener } from "./bases.js";
import { addRules, asIgnoreFile, type IgnoreRules, ignoreTest } from "./ignore-rules.js";
import { outputsRules } from "./outputs-rule.js";

/** What a walk leaves out. By default, nothing. */
export interface Filter {
  /** All but this file or folder. */
  only?: readonly string[];
  /** Paths of more names than this. */
  maxDepth?: number | undefined;
  /** Names that git refuses, `.git` among them. */
  git?: boolean;
  uploads?: boolean;
  /**
   * What each side's own rules ignore and its linked work trees, and with `git` the outputs in a repository, unless
   * that side's base has it. It is called only if need be.
   */
  ignored?: BaseOpener | undefined;
  /** Hears of each linked work tree that `ignored` leaves out of the second snapshot, if it has changed. */
  onWorkTree?(path: string): void;
  /** Hears whenever `ignored` leaves out a file or a folder. */
  onIgnored?(): void;
}

/** One path, as each side has it. A side that leaves it out has no entry. */
export interface Pair {
  path: string;
  before: TreeEntry | undefined;
  after: TreeEntry | undefined;
}

interface Side {
  snapshot: Snapshot;
  folder: FolderEntry | undefined;
  rules: IgnoreRules | undefined;
  /** The folder is ignored, and is entered only for its tracked files. */
  ignored: boolean;
  /** The same folder in this side's base, once it has been looked up. */
  tracked?: { entry: TreeEntry | undefined };
}

interface Level {
  path: string;
  depth: number;
  sides: [Side, Side];
  /** Both sides leave out the same here, so what is identical in them need not be looked at. */
  alike: boolean;
  listing: AsyncGenerator<[TreeEntry | undefined, TreeEntry | undefined]>;
}

// With the spellings that mean the same on other file systems. One such path makes `git apply` refuse a whole patch.
const GIT_FOLDER = /(^|\\)(\.git|git~1)[. ]*($|[\\:])/i;
const GIT_MODULES = /(^|\\)(\.gitmodules|gitmod~[1-4]|gi7eba~[1-9])[. ]*($|:)/i;
export const gitRefuses = ({ name, type }: TreeEntry): boolean =>
  GIT_FOLDER.test(name) || (type === "symlink" && GIT_MODULES.test(name));

const folderOf = (entry: TreeEntry | undefined): FolderEntry | undefined =>
  entry?.type === "folder" ? entry : undefined;

/** A second checkout of a repository, made by `git worktree add`. A submodule's `.git` file points elsewhere. */
async function isLinkedWorkTree(snapshot: Snapshot, folder: TreeEntry | undefined): Promise<boolean> {
  const link = await snapshot.child(folder, ".git");
  if (link?.type !== "file" || sizeOf(link) > MAX_PATH_BYTES) return false;
  return /^gitdir: .*\/worktrees\/[^/]+$/.test(await snapshot.recall(link));
}

function identical(a: TreeEntry | undefined, b: TreeEntry | undefined): boolean {
  if (a?.type === "folder" && b?.type === "folder") return a.trees.join("") === b.trees.join("");
  return sameTime(a, b) && a?.mode === b?.mode && sameContent(a, b);
}

/** Twice what Linux, and so git or tar, takes. Every reader holds paths, which could otherwise be megabytes each. */
const MAX_PATH_BYTES = 8192;
/** For the listings of all the folders that a walk is inside. */
export const MAX_HELD_BYTES = 128 << 20;

/** Roughly the memory that an entry takes. */
export function weightOf(entry: TreeEntry): number {
  if (entry.type === "symlink") return 400 + entry.target.length;
  return 400 + 100 * (entry.type === "file" ? entry.extents : entry.trees).length;
}

/** `hold` is told how much more, or less, memory it holds. */
async function* merge(
  [a, b]: [Side, Side],
  alike: boolean,
  only: string | undefined,
  hold: (bytes: number) => void,
): Level["listing"] {
  if (only !== undefined) {
    const [before, after] = [await a.snapshot.child(a.folder, only), await b.snapshot.child(b.folder, only)];
    if (!alike || !identical(before, after)) yield [before, after];
    return;
  }
  // Both lists are last first, so that the next one is popped.
  const unread = ({ snapshot, folder }: Side, other: Side) => {
    const shared = new Set(alike ? other.folder?.trees : []);
    return {
      snapshot,
      trees: folder?.trees.filter((id) => !shared.has(id)).reverse() ?? [],
      entries: [] as TreeEntry[],
    };
  };
  const sides = [unread(a, b), unread(b, a)];
  for (;;) {
    for (const side of sides) {
      const id = side.entries.length === 0 && side.trees.pop();
      if (!id) continue;
      side.entries = (await side.snapshot.listing(id)).toReversed();
      hold(side.entries.reduce((sum, entry) => sum + weightOf(entry), 0));
    }
    const [x, y] = sides.map(({ entries }) => entries.at(-1)?.name);
    const name = x !== undefined && (y === undefined || x < y) ? x : y;
    if (name === undefined) return;
    const [before, after] = sides.map(({ entries }) => (entries.at(-1)?.name === name ? entries.pop() : undefined));
    if (!alike || !identical(before, after)) yield [before, after];
    for (const entry of [before, after]) if (entry) hold(-weightOf(entry));
  }
}

/** Goes through two snapshots together. It keeps its own stack, since folders may be nested 10,000 deep. */
class Walk {
  readonly #filter: Filter;
  readonly #levels: Level[] = [];
  /** The path of the entry in hand. */
  readonly #names: string[] = [];
  readonly #isIgnored = ignoreTest();
  readonly #bases: [Snapshot?, Snapshot?] = [];
  #heldBytes = 0;

  constructor(filter: Filter) {
    this.#filter = filter;
  }

  async *pairs(before: Snapshot, after: Snapshot): AsyncGenerator<Pair> {
    const { only = [], maxDepth, uploads, git, ignored } = this.#filter;
    const [first, second] = git && ignored ? await outputsRules([before, after], ignored) : [];
    const top = (snapshot: Snapshot, rules?: IgnoreRules): Side => ({
      snapshot,
      folder: snapshot.root,
      rules,
      ignored: false,
    });
    const sides: [Side, Side] = [top(before, first), top(after, second)];
    const alike = await this.#addRules(sides, 0, ({ snapshot }) => snapshot.find([".git", "info", "exclude"]));
    await this.#enter("", sides, alike && first === second && !ignored?.differs);
    for (let level = this.#levels.at(-1); level; level = this.#levels.at(-1)) {
      await after.pace.breathe();
      const next = await level.listing.next();
      if (next.done) this.#levels.pop();
      if (next.done) continue;
      const name = (next.value[0] ?? next.value[1])?.name;
      if (name === undefined) continue;
      const path = joinPath(level.path, name);
      if (uploads && path === UPLOADS_PATH) continue;
      this.#names.length = level.depth;
      this.#names.push(name);
      const [a, b] = [await this.#view(level, 0, next.value[0]), await this.#view(level, 1, next.value[1])];
      if (b.isWorkTree && !identical(...next.value)) this.#filter.onWorkTree?.(path);
      if ((a.entry || b.entry) && path.length > MAX_PATH_BYTES)
        throw this.#tooDeep(`a path of over ${MAX_PATH_BYTES} bytes`);
      if ((a.entry || b.entry) && this.#names.length >= only.length) yield { path, before: a.entry, after: b.entry };
      if (this.#names.length === maxDepth) continue;
      if (a.folder || b.folder) await this.#enter(path, [a, b], level.alike && a.ignored === b.ignored);
    }
  }

  async #enter(path: string, sides: [Side, Side], alikeAbove: boolean): Promise<void> {
    const depth = this.#levels.length;
    const sameRules = await this.#addRules(sides, depth, (side) => side.snapshot.child(side.folder, ".gitignore"));
    const alike = alikeAbove && sameRules;
    this.#levels.push({
      path,
      depth,
      sides,
      alike,
      listing: merge(sides, alike, this.#filter.only?.[depth], this.#hold),
    });
  }

  readonly #hold = (bytes: number): void => {
    this.#heldBytes += bytes;
    if (this.#heldBytes > MAX_HELD_BYTES) throw this.#tooDeep("too many large folders within one another");
  };

  #tooDeep(what: string): TurnholdError {
    const remedy = "Name another folder, or have the agent remove this one.";
    return new TurnholdError("invalid_request", `${shown(this.#names.slice(0, 3))} holds ${what}. ${remedy}`);
  }

  /** Says whether the two sides' files are the same. */
  async #addRules(
    sides: Side[],
    depth: number,
    find: (side: Side) => Promise<TreeEntry | undefined>,
  ): Promise<boolean> {
    const files: (FileEntry | undefined)[] = [];
    for (const side of this.#filter.ignored ? sides : []) {
      const file = side.ignored ? undefined : asIgnoreFile(await find(side));
      if (file) side.rules = await addRules(side.rules, side.snapshot, file, depth);
      files.push(file);
    }
    return sameContent(files[0], files[1]);
  }

  /** The entry in hand as one side shows it, and that side within it. */
  async #view(
    { sides }: Level,
    side: 0 | 1,
    given: TreeEntry | undefined,
  ): Promise<Side & { entry?: TreeEntry; isWorkTree: boolean }> {
    const { snapshot, rules, ignored: within } = sides[side];
    let entry = given && this.#filter.git && gitRefuses(given) ? undefined : given;
    const isFolder = entry?.type === "folder";
    const ruledOut = entry !== undefined && (within || this.#isIgnored(rules, this.#names, isFolder));
    const isWorkTree = isFolder && !ruledOut && this.#filter.ignored && (await isLinkedWorkTree(snapshot, entry));
    const ignored = ruledOut || isWorkTree === true;
    if (ignored) {
      const tracked = await this.#tracked(side, snapshot);
      if (!tracked || (tracked.type === "folder") !== isFolder) entry = undefined;
      if (!entry) this.#filter.onIgnored?.();
    }
    return { snapshot, rules, ignored, isWorkTree: isWorkTree === true, entry, folder: folderOf(entry) };
  }

  /** What one side's base has at the path in hand. */
  async #tracked(side: 0 | 1, snapshot: Snapshot): Promise<TreeEntry | undefined> {
    const { ignored } = this.#filter;
    const which = ignored?.differs ? side : 0;
    this.#bases[which] ??= await ignored?.(snapshot);
    const base = this.#bases[which];
    const known = this.#levels.findLast(({ sides }) => sides[which].tracked);
    let entry = known ? known.sides[which].tracked?.entry : base?.root;
    for (const level of this.#levels.slice(known?.depth ?? 0)) {
      level.sides[which].tracked = { entry };
      entry = await base?.child(entry, this.#names[level.depth] as string);
    }
    return entry;
  }
}

/**
 * Yields every path at which two snapshots may differ, in byte order and each folder before its entries. Its cost
 * follows the difference. Against an empty snapshot, it lists.
 */
export function walk(before: Snapshot, after: Snapshot, filter: Filter): AsyncGenerator<Pair> {
  return new Walk(filter).pairs(before, after);
}
