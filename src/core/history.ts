/**
 * One of a session's kept checkpoints.
 *
 * @example
 * const latest = (await coder.session("s1").checkpoints()).find(({ current }) => current);
 */
export interface SessionCheckpoint {
  checkpointId: string;
  kind: "base" | "setup" | "turn" | "upload" | "push" | "sync" | "edit" | "exec";
  /** The run that committed it. Absent for `base` and `setup`. */
  runId?: string;
  /** That run's place in the session, from 1. */
  runIndex?: number;
  /** The checkpoint that it followed, which may no longer be kept. */
  parentId?: string;
  /** Names its base, for `at`, `from` and `to`, if a sync has moved that from the session's first. */
  baseId?: string;
  /** The next turn starts from it. */
  current: boolean;
  rewound: boolean;
  /** File data and entries, those of HOME and the conversation included. */
  sizeBytes: number;
  entryCount: number;
  createdAt: Date;
}

export interface ForkOrigin {
  sessionId: string;
  /** The last of the parent's runs that the fork has. Absent for a fork of its start. */
  runId?: string;
}

/**
 * A file that differs between two checkpoints.
 *
 * @example
 * for await (const { path, change } of coder.session("s1").changes()) console.log(change, path);
 */
export interface ChangedFile {
  path: string;
  /** `"ignored"` is a file that is still there, but has become ignored. A patch removes it, and has no later edit. */
  change: "added" | "modified" | "deleted" | "ignored";
}

/**
 * A file that a turn wrote under /workspace/outputs.
 *
 * @example
 * for (const { path, mediaType } of await coder.session("s1").outputs(run.runId)) console.log(path, mediaType);
 */
export interface OutputFile {
  path: string;
  mediaType: string;
  sizeBytes: number;
}
