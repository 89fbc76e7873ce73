import type { DiffOptions } from "../../agents/files/options.js";
import { TurnholdError } from "../../core/errors.js";
import type { WireCheckpoint, WireFileEntry, WireTimeline } from "../../wire/files.js";
import type { WireRunSummary } from "../../wire/run.js";
import type { WireSession } from "../../wire/sessions.js";

export type PageFlags = { limit?: number; page?: number; json?: boolean };
export type ExportFlags = { at: string; path?: string; skipIgnored?: boolean };
export type DiffQuery = Omit<DiffOptions, "signal">;
export type SessionHistory = WireSession & WireTimeline & { runs: WireRunSummary[] };
export type ListedFile = Pick<WireFileEntry, "path" | "type" | "version">;
export type OperationEnd = Pick<WireRunSummary, "status" | "error_type" | "content" | "changed_file_count">;

/** The database, or a server. Both answer with the wire's objects, so a command prints the same from either. */
export interface SessionSource {
  list(flags: PageFlags & { limit: number }): Promise<WireSession[]>;
  open(id: string): Promise<SessionHandle>;
}

/** One session of a source. It takes no run by its number: {@link resolveTurn} gives the id. */
export interface SessionHandle {
  id: string;
  checkpoints(): Promise<WireCheckpoint[]>;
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
  rewind(to: string): Promise<OperationEnd>;
  /** The same for the run that makes a draft the recovery point. */
  keep(runId: string): Promise<OperationEnd>;
  discard(runId: string): Promise<void>;
  delete(): Promise<void>;
}

/** Turns a run's number, as `sessions show` gives it, into its id. Anything else passes. */
export async function resolveTurn<Name extends string | undefined>(
  session: SessionHandle,
  name: Name,
): Promise<Name | string> {
  if (!/^\d{1,9}$/.test(name ?? "")) return name;
  const runId = await session.runIdAt(Number(name));
  if (runId) return runId;
  const { id } = session;
  throw new TurnholdError("run_not_found", `Session "${id}" has no run ${name}. See: turnhold sessions show ${id}`);
}

export function requireCompleted(end: OperationEnd): OperationEnd {
  if (end.error_type) throw new TurnholdError(end.error_type, String(end.content));
  if (end.status !== "COMPLETED") throw new DOMException("The run was cancelled.", "AbortError");
  return end;
}
