import { chmod, constants, copyFile, lstat, mkdir, rename, rm, utimes } from "node:fs/promises";
import { dirname, join, posix } from "node:path";
import { messageOf } from "../../core/errors.js";
import type { LfsObject } from "../../gateway/git/lfs-client.js";
import { fromLatin1 } from "../../guest/protocol/entries.js";
import { committedConfig } from "./committed-config.js";
import { type CheckoutRoom, type Clone, type FetchJob, quotedName } from "./fetch-job.js";
import { namesLfs, standInForLfs } from "./filters.js";
import { gitIn, textOf } from "./git.js";
import type { Config } from "./git-config.js";
import { spareBytes } from "./history.js";
import { recordStats } from "./index-stats.js";
import { downloadLfsObjects } from "./lfs-download.js";
import { listLfsFiles } from "./lfs-pointers.js";
import { lfsObjectPath, openLfsSource } from "./lfs-source.js";
import { placeIn } from "./new-repository.js";
import { folderTest, treeSize } from "./walk.js";

/** An object, and the files of one repository that are to hold it, by Latin-1 path. */
interface Wanted extends LfsObject {
  clone: Clone;
  paths: string[];
}

interface Downloaded {
  /** By oid, for each object that did not arrive. */
  causes: Map<string, string>;
  isOwnServer: boolean;
}

/** What a file takes at the least, on the file systems of computers. */
const BLOCK_BYTES = 4096;
const INCOMING = ".git/lfs-incoming";
/** With the three folders above it. */
const ENTRIES_OF_A_COPY = 5;

const inMib = (bytes: number): string => (bytes / 2 ** 20).toFixed(1);
const bytesOf = ({ size, paths }: Wanted): number => size * paths.length;

class LfsFill {
  readonly #job: FetchJob;
  readonly #configs = new Map<Clone, Config>();
  /** The files that stay pointers, by cause. */
  readonly #left = new Map<string, { first: string; count: number }>();
  /** Before the index was written: git reads a file again that is as new as its index. */
  readonly #mtimeSeconds = Math.floor(Date.now() / 1000) - 2;
  #bytes = { done: 0, total: 0 };
  /** The room for second copies. */
  #spare = { bytes: 0, entries: 0 };

  constructor(job: FetchJob) {
    this.#job = job;
  }

  async list(clone: Clone): Promise<Wanted[]> {
    const git = gitIn(clone.dir, this.#job.signal);
    const wanted = new Map<string, Wanted>();
    try {
      const config = await committedConfig(git, ".lfsconfig");
      this.#configs.set(clone, config);
      for (const { path, object } of await listLfsFiles(git, config)) {
        const known = object && wanted.get(object.oid);
        if (!object || (known && known.size !== object.size))
          this.#leave(clone, [path], "the pointer is not a plain one");
        else if (known) known.paths.push(path);
        else wanted.set(object.oid, { ...object, clone, paths: [path] });
      }
      return [...wanted.values()];
    } catch (error) {
      this.#job.signal?.throwIfAborted();
      const name = quotedName(join(clone.path, ".lfsconfig"));
      this.#job.onWarning(`LFS files are left as pointers: ${name} cannot be used (${messageOf(error)}).`);
      return [];
    }
  }

  /** The smallest first, in half of the room that is left. The set-up command and the agent need the rest. */
  async choose(wanted: Wanted[], top: Clone, given: CheckoutRoom | undefined): Promise<Wanted[]> {
    const { limits } = this.#job;
    const { bytes, entries } = await treeSize(top.dir);
    const byLimit = { bytes: limits.maxBytes - bytes, remedy: "Raise checkpoints.maxBytes" };
    const byPlace = given && { ...given, bytes: given.bytes - bytes - entries * BLOCK_BYTES };
    const free = byPlace && byPlace.bytes < byLimit.bytes ? byPlace : byLimit;
    const room = Math.max(0, free.bytes / 2);
    const cause = `LFS files may take ${inMib(room)} MiB here, which is half of the free room. ${free.remedy}`;
    const chosen: Wanted[] = [];
    for (const object of wanted.toSorted((a, b) => bytesOf(a) - bytesOf(b))) {
      if (this.#bytes.total + bytesOf(object) > room) this.#leave(object.clone, object.paths, cause);
      else {
        this.#bytes.total += bytesOf(object);
        chosen.push(object);
      }
    }
    const spare = Math.min(room - this.#bytes.total, spareBytes(limits));
    this.#spare = { bytes: spare, entries: (limits.maxEntries - entries) / 2 };
    this.#bytes.total = chosen.reduce((sum, { size }) => sum + size, 0);
    return chosen;
  }

  async fill(clone: Clone, wanted: Wanted[]): Promise<void> {
    const into = join(clone.dir, INCOMING);
    await mkdir(into);
    const { causes, isOwnServer } = await this.#download(clone, wanted, into);
    const isFolder = folderTest(clone.dir);
    const sizes = new Map<string, number>();
    for (const { oid, size, paths } of wanted) {
      const cause = causes.get(oid);
      if (cause !== undefined) {
        this.#leave(clone, paths, cause);
        continue;
      }
      for (const path of paths) {
        const place = placeIn(clone.dir, path);
        // Where this host does not tell two names apart, a link may have taken the file's place or a folder's.
        const stats = (await isFolder(posix.dirname(path))) ? await lstat(place) : undefined;
        if (!stats?.isFile()) continue;
        await copyFile(join(into, oid), place, constants.COPYFILE_FICLONE);
        await chmod(place, stats.mode);
        await utimes(place, this.#mtimeSeconds, this.#mtimeSeconds);
        sizes.set(path, size);
      }
      if (!isOwnServer) await this.#keepCopy(clone, { oid, size }, join(into, oid));
      await rm(join(into, oid), { force: true });
    }
    await rm(into, { recursive: true });
    const format = textOf(await gitIn(clone.dir, this.#job.signal)("rev-parse", "--show-object-format"));
    await recordStats(clone.dir, format, sizes, this.#mtimeSeconds);
  }

  warn(): void {
    for (const [cause, { first, count }] of this.#left) {
      const subject = count === 1 ? "is left as its LFS pointer" : `and ${count - 1} more are left as LFS pointers`;
      this.#job.onWarning(`${quotedName(first)} ${subject}: ${cause.replace(/\.$/, "")}.`);
    }
  }

  async #download(clone: Clone, wanted: Wanted[], into: string): Promise<Downloaded> {
    const { signal, onProgress } = this.#job;
    const onBytes = (bytes: number): void => {
      this.#bytes.done += bytes;
      const { done, total } = this.#bytes;
      const message = `Downloading LFS objects: ${Math.floor((100 * done) / total)}% (${inMib(done)}/${inMib(total)} MiB)`;
      onProgress({ stage: "fetch", message, fraction: done / total });
    };
    try {
      const source = await openLfsSource(clone, this.#configs.get(clone) ?? [], this.#job);
      const causes = await downloadLfsObjects(wanted, { source, into, signal, onBytes }).finally(() => source.close());
      return { causes, isOwnServer: source.isOwnServer };
    } catch (error) {
      signal?.throwIfAborted();
      return { causes: new Map(wanted.map(({ oid }) => [oid, messageOf(error)])), isOwnServer: false };
    }
  }

  /** Without a server to ask, `git checkout` needs a copy to bring a changed file back. */
  async #keepCopy({ dir }: Clone, { oid, size }: LfsObject, path: string): Promise<void> {
    const rest = { bytes: this.#spare.bytes - size - BLOCK_BYTES, entries: this.#spare.entries - ENTRIES_OF_A_COPY };
    if (rest.bytes < 0 || rest.entries < 0) return;
    this.#spare = rest;
    const place = join(dir, ".git/lfs", lfsObjectPath(oid));
    await mkdir(dirname(place), { recursive: true });
    await rename(path, place);
  }

  #leave(clone: Clone, paths: string[], cause: string): void {
    const { first = join(clone.path, fromLatin1(paths[0] ?? "")), count = 0 } = this.#left.get(cause) ?? {};
    this.#left.set(cause, { first, count: count + paths.length });
  }
}

/**
 * Puts their content in place of the LFS pointers in a repository and its submodules. What cannot be had stays a
 * pointer, with a warning.
 */
export async function fillLfsFiles(
  top: Clone,
  submodules: Clone[],
  job: FetchJob,
  room: () => Promise<CheckoutRoom | undefined>,
): Promise<void> {
  const users: Clone[] = [];
  for (const clone of [top, ...submodules]) if (await namesLfs(gitIn(clone.dir, job.signal))) users.push(clone);
  if (users.length === 0) return;
  const fill = new LfsFill(job);
  let wanted: Wanted[] = [];
  for (const clone of users) wanted = wanted.concat(await fill.list(clone));
  if (wanted.length > 0) wanted = await fill.choose(wanted, top, await room());
  for (const clone of users) {
    const own = wanted.filter((object) => object.clone === clone);
    if (own.length > 0) await fill.fill(clone, own);
  }
  fill.warn();
  // Last, so that the host's git never runs it. The top has it too: a patch of a submodule's file is applied from there.
  for (const { dir } of new Set([top, ...users])) await standInForLfs(dir);
}
