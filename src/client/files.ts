import type { z } from "zod";
import type * as wire from "../wire/files.js";
import type { ServerConnection } from "./connection.js";
import type { CallOptions, ChangeList, Directory, Fields, FileContent, FileList, SearchResult } from "./types.js";

type Query<Schema extends z.ZodType> = Omit<Fields<Schema>, "namespace"> & { session_id: string };

/** Sessions' workspaces, read from their checkpoints. `at` is a run id, a checkpoint id, "base", "start" or "latest". */
export class Files {
  readonly #connection: ServerConnection;

  /** @internal */
  constructor(connection: ServerConnection) {
    this.#connection = connection;
  }

  /** One folder. */
  entries(query: Query<typeof wire.entriesQuerySchema>, options: CallOptions = {}): Promise<Directory> {
    return this.#connection.json({ ...options, path: "/filesystem/entries", query });
  }

  /** The files at any depth. */
  list(query: Query<typeof wire.filesQuerySchema>, options: CallOptions = {}): Promise<FileList> {
    return this.#connection.json({ ...options, path: "/filesystem/files", query });
  }

  /** A part of a file, as text. */
  content(
    query: Query<typeof wire.contentQuerySchema> & { path: string },
    options: CallOptions = {},
  ): Promise<FileContent> {
    return this.#connection.json({ ...options, path: "/filesystem/content", query });
  }

  search(
    query: Query<typeof wire.searchQuerySchema> & { query: string },
    options: CallOptions = {},
  ): Promise<SearchResult> {
    return this.#connection.json({ ...options, path: "/filesystem/search", query });
  }

  changes(query: Query<typeof wire.changesQuerySchema>, options: CallOptions = {}): Promise<ChangeList> {
    return this.#connection.json({ ...options, path: "/filesystem/changes", query });
  }

  /** A file's bytes. Like a diff and an archive it can be large, so the body is left for the caller to read. */
  download(
    query: Query<typeof wire.downloadQuerySchema> & { path: string },
    options: CallOptions = {},
  ): Promise<Response> {
    return this.#connection.open({ ...options, path: "/filesystem/download", query });
  }

  /** A tar.gz file. */
  archive(query: Query<typeof wire.archiveQuerySchema>, options: CallOptions = {}): Promise<Response> {
    return this.#connection.open({ ...options, path: "/filesystem/archive", query });
  }

  /** A patch for `git apply`. */
  diff(query: Query<typeof wire.diffQuerySchema>, options: CallOptions = {}): Promise<Response> {
    return this.#connection.open({ ...options, path: "/filesystem/diff", query });
  }
}
