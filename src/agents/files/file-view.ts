import { z } from "zod";
import type { FileEntry, TreeEntry } from "../../checkpoint/format/tree.js";
import { parsePath, textOf } from "../../workspace/browse/names.js";
import { patternFor, searchFile } from "../../workspace/browse/search.js";
import { type Snapshot, sizeOf } from "../../workspace/browse/snapshot.js";
import { versionOf } from "../../workspace/browse/version.js";
import { walk } from "../../workspace/diff/walk.js";
import { tarGz } from "../../workspace/export/tar.js";
import { type ByteRange, textArgument } from "./options.js";

/**
 * A file, a directory or a link in a session's workspace.
 *
 * @example
 * const { type, sizeBytes } = await coder.session("s1").stat("src/main.ts");
 */
export interface FileInfo {
  /** Relative to the workspace. */
  path: string;
  type: "file" | "directory" | "symlink";
  /** 0 for a directory. */
  sizeBytes: number;
  /** The permission bits. */
  mode: number;
  modifiedAt: Date;
  /** Changes with the content. An upload's `ifVersion` takes it. */
  version: string;
  /** Where a symlink points. It is never followed. */
  target?: string;
}

/**
 * @example
 * const { matches, truncated } = await coder.session("s1").search("parseDuration", { directory: "src" });
 */
export interface SearchResult {
  /** One for each file. The line and the snippet are those of its first match. */
  matches: { path: string; sizeBytes: number; line: number; snippet: string; matchCount: number }[];
  /** The search stopped early, at its limit or after ten seconds. */
  truncated: boolean;
  /** It was the time that ran out, so some files were not searched. */
  timedOut?: true;
  /** It passed over files that git ignores, which `includeIgnored` would search. */
  skippedIgnored?: true;
}

const SEARCH_MS = 10_000;
/** An agent may set any time, but ISO 8601 has only the years 0 to 9999. */
const [FIRST_MS, LAST_MS] = [-62_167_219_200_000, 253_402_300_799_000];

function infoOf(path: string, entry: TreeEntry): FileInfo {
  const ms = Number(entry.mtime.seconds) * 1000 + Math.floor(entry.mtime.nanoseconds / 1e6);
  return {
    path: textOf(path),
    type: entry.type === "folder" ? "directory" : entry.type,
    sizeBytes: sizeOf(entry),
    mode: entry.mode,
    modifiedAt: new Date(Math.min(Math.max(ms, FIRST_MS), LAST_MS)),
    version: versionOf(entry),
    ...(entry.type === "symlink" && { target: textOf(entry.target) }),
  };
}

/** @internal */
export const namesOf = (path: unknown): string[] => parsePath(textArgument("path", path));

/** @internal A file that has been found. */
export class OpenFile {
  readonly info: FileInfo;
  readonly #snapshot: Snapshot;
  readonly #entry: FileEntry;

  constructor(snapshot: Snapshot, names: string[], entry: FileEntry) {
    this.info = infoOf(names.join("/"), entry);
    this.#snapshot = snapshot;
    this.#entry = entry;
  }

  async *read({ offset = 0, length = Number.POSITIVE_INFINITY }: ByteRange = {}): AsyncGenerator<Buffer> {
    // A copy, since a file may have the same chunk twice and its reader may write on what it gets.
    for await (const piece of this.#snapshot.content(this.#entry, offset, offset + length)) yield Buffer.from(piece);
  }

  /** All but the holes. */
  async *data(): AsyncGenerator<{ offset: number; bytes: Buffer }> {
    let offset = 0;
    for (const extent of this.#entry.extents) {
      const stretch = { ...this.#entry, extents: [extent] };
      if (extent.id) for await (const bytes of this.#snapshot.content(stretch)) yield { offset, bytes };
      offset += extent.length;
    }
  }
}

/** @internal One checkpoint's workspace, in a caller's terms. */
export class FileView {
  /** Undefined for a session that has no files yet. */
  readonly checkpointId: string | undefined;
  readonly usage: { entryCount: number; sizeBytes: number; maxBytes: number };
  readonly #snapshot: Snapshot;
  readonly #empty: Snapshot;
  readonly #base: () => Promise<Snapshot>;

  constructor(snapshot: Snapshot, empty: Snapshot, base: () => Promise<Snapshot>, usage: FileView["usage"]) {
    this.checkpointId = snapshot.checkpointId;
    this.usage = usage;
    this.#snapshot = snapshot;
    this.#empty = empty;
    this.#base = base;
  }

  async stat(path: string): Promise<FileInfo> {
    const names = namesOf(path);
    return infoOf(names.join("/"), await this.#snapshot.require(names));
  }

  async open(path: string): Promise<OpenFile> {
    const names = namesOf(path);
    return new OpenFile(this.#snapshot, names, await this.#snapshot.require(names, "file"));
  }

  async *list(directory: string, how: { recursive: boolean; includeIgnored: boolean }): AsyncGenerator<FileInfo> {
    for await (const { path, entry } of await this.#below(directory, how)) yield infoOf(path, entry);
  }

  /** Its paths begin at the workspace, whichever directory it holds. */
  async archive(directory: string, includeIgnored: boolean): Promise<AsyncIterable<Buffer>> {
    return tarGz(this.#snapshot, await this.#below(directory, { recursive: true, includeIgnored }));
  }

  async search(
    query: string,
    how: { directory: string; includeIgnored: boolean; limit: number },
  ): Promise<SearchResult> {
    const pattern = patternFor(textArgument("query", query, z.string().min(1).max(256)));
    const deadline = performance.now() + SEARCH_MS;
    const result: SearchResult = { matches: [], truncated: false };
    const { matches } = result;
    const onIgnored = (): void => {
      result.skippedIgnored = true;
    };
    for await (const { path, entry } of await this.#below(how.directory, { ...how, recursive: true, onIgnored })) {
      const found = entry.type === "file" ? await searchFile(this.#snapshot, entry, pattern, deadline) : undefined;
      if (found && matches.length === how.limit) return { ...result, truncated: true };
      if (found) matches.push({ path: textOf(path), sizeBytes: sizeOf(entry), ...found });
      if (performance.now() > deadline) return { ...result, truncated: true, timedOut: true };
    }
    return result;
  }

  async #below(
    directory: string,
    { recursive, includeIgnored, onIgnored }: { recursive: boolean; includeIgnored: boolean; onIgnored?(): void },
  ): Promise<AsyncIterable<{ path: string; entry: TreeEntry }>> {
    const only = namesOf(directory);
    await this.#snapshot.require(only, "folder");
    const hidden = includeIgnored ? {} : { git: true, ignored: this.#base, onIgnored };
    const pairs = walk(this.#empty, this.#snapshot, {
      only,
      ...hidden,
      maxDepth: recursive ? undefined : only.length + 1,
    });
    const own = only.join("/");
    return (async function* () {
      for await (const { path, after } of pairs) if (after && path !== own) yield { path, entry: after };
    })();
  }
}
