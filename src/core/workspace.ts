import { TurnholdError } from "./errors.js";
import type { ServiceChange } from "./service.js";

/** Where a session's first files come from, as it is stored with a run and on the session. */
export type WorkspaceOrigin =
  | { type: "empty" }
  | { type: "repository"; url: string; ref?: string | undefined; depth?: number | undefined }
  /** It was packed when the run was submitted, since the worker may be on another host. */
  | { type: "folder"; path: string }
  | { type: "archive"; sha256: string; stripComponents?: number | undefined };

export interface WorkspaceSource {
  origin: WorkspaceOrigin;
  /** A shell command that runs once, in the computer. */
  setup?: string | undefined;
  /** The session starts from a prepared environment. */
  cache?: true | undefined;
  /** What runs in place of `setup` in an environment that was at another commit. */
  refresh?: string | undefined;
  /** Once a repository has been fetched: the commit and the branch that it began on, and its fetched submodules' URLs. */
  commit?: string | undefined;
  branch?: string | undefined;
  submodules?: string[] | undefined;
  /** The folder of a repository that the files came from, which a patch puts before its paths. */
  patchPrefix?: string | undefined;
  /** The stored bytes of a folder or an archive, until the session has a checkpoint. */
  uploadId?: string | undefined;
}

/** Whether a run names the workspace that its session has already started from. */
export function isSameWorkspace(a: WorkspaceSource, b: WorkspaceSource | null | undefined): boolean {
  return JSON.stringify([a.origin, a.setup]) === JSON.stringify([b?.origin, b?.setup]);
}

export function otherWorkspace(sessionId: string): TurnholdError {
  return new TurnholdError(
    "invalid_request",
    `Session "${sessionId}" has already begun, from other files. Leave workspace out, upload the files, or use a new session.`,
  );
}

export const MAX_UPLOAD_FILES = 10_000;

export interface UploadedFile {
  /** Relative to /workspace. With `extract`, the folder to unpack into, which is empty for the workspace itself. */
  path: string;
  uploadId: string;
  /** Where it begins in those stored bytes. Default 0. */
  offset?: number | undefined;
  sizeBytes: number;
  extract?: { stripComponents: number } | undefined;
  /** A version, "absent" or "any". */
  ifVersion?: string | undefined;
  executable?: boolean | undefined;
}

export interface UploadOperation {
  kind: "upload";
  files: UploadedFile[];
  /** The place in the session of the last turn, sync or command that had committed when the upload began to arrive. */
  seenSeq?: number | undefined;
  /** The recovery point at that time. */
  seenId?: string | null | undefined;
}

export interface PushOperation {
  kind: "push";
  branch: string;
  message?: string | undefined;
}

export interface SyncOperation {
  kind: "sync";
  ref?: string | undefined;
  keepConflicts?: boolean | undefined;
}

export interface PrepareOperation {
  kind: "prepare";
  /** Whose run or call caused it. The session of an environment with a wider scope has no user. */
  userId?: string | undefined;
}

export interface ExecOperation {
  kind: "exec";
  command: string;
  cwd?: string | undefined;
  env?: Record<string, string> | undefined;
  timeoutSeconds?: number | undefined;
}

export interface ServiceOperation extends ServiceChange {
  kind: "service";
}

/** What a run does in place of a turn. */
export type Operation =
  | UploadOperation
  | PushOperation
  | SyncOperation
  | PrepareOperation
  | ExecOperation
  | ServiceOperation
  | { kind: "edit" }
  | { kind: "rewind"; checkpointId: string | null }
  | { kind: "keep"; runId: string };
