import type { DiffOptions } from "../../agents/files/options.js";
import type { WireFileEntry, WireTimeline } from "../../wire/files.js";
import type { WireRunSummary } from "../../wire/run.js";
import type { WireSession } from "../../wire/sessions.js";

export type PageFlags = { limit?: number; page?: number; json?: boolean };
export type ExportFlags = { at: string; path?: string; skipIgnored?: boolean };
export type DiffQuery = Omit<DiffOptions, "signal">;
export type SessionHistory = WireSession & WireTimeline & { runs: WireRunSummary[] };
export type ListedFile = Pick<WireFileEntry, "path" | "type" | "version">;

/** The database, or a server. Both answer with the wire's objects, so a command prints the same from either. */
export interface SessionSource {
  list(flags: PageFlags & { limit: number }): Promise<WireSession[]>;
  open(id: string): Promise<SessionHandle>;
}

/** One session of a source. It takes no run by its number: `runIdAt` gives the id. */
export interface SessionHandle {
  runIdAt(index: number): Promise<string | undefined>;
  history(flags: PageFlags): Promise<SessionHistory>;
  /** A folder's entries, or the one file. */
  files(path: string, at: string): AsyncIterable<ListedFile>;
  changes(query: DiffQuery): AsyncIterable<{ change: string; path: string }>;
  diff(query: DiffQuery): AsyncIterable<Uint8Array>;
  export(target: string, flags: ExportFlags): Promise<void>;
  /** Resolves with the new session's id. */
  fork(at: string, forkId: string | undefined): Promise<string>;
  /** Resolves with the rewind's run once it has ended. Ctrl-C cancels it. */
  rewind(to: string): Promise<Pick<WireRunSummary, "status" | "error_type" | "content" | "changed_file_count">>;
  delete(): Promise<void>;
}
