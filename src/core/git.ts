/**
 * What `session.push` did.
 *
 * @example
 * if (run.push?.changed) console.log(`${run.push.branch} is now at ${run.push.commit}`);
 */
export interface PushResult {
  branch: string;
  /** The commit that the branch now has. */
  commit: string;
  /** False if it had that already. */
  changed: boolean;
}

/**
 * What `session.sync` did, or on a run that failed with `merge_conflict`, what it met.
 *
 * @example
 * for (const path of run.sync?.conflicts ?? []) console.log(path);
 */
export interface SyncResult {
  ref: string;
  /** The commit that the ref had. */
  commit: string;
  /** The files that could not be merged. */
  conflicts: string[];
}

/** How one run reaches its session's repository and that one's submodules. */
export interface RepositoryAccess {
  /** The session's own repository. */
  url: string;
  /** A token or `user:token`, for that repository or a submodule that is allowed. */
  token(url: string): Promise<string | undefined>;
  /** Why the submodule at this absolute URL may not be fetched. Undefined if it may. */
  refusalOfSubmodule(url: string): Promise<string | undefined>;
}

/** What a fetch on the host gave. */
export interface Checkout {
  /** Absent for an empty repository. */
  commit?: string | undefined;
  /** Absent for a tag or a commit. */
  branch?: string | undefined;
  /** The URLs of the submodules that were fetched, nested ones too. */
  submodules: string[];
}

/** How far a long step before the turn has come. */
export interface WorkspaceProgress {
  /** `environment`: the run waits for one to be built. */
  stage: "fetch" | "restore" | "environment";
  /** For a person, such as `Receiving objects: 45% (4500/10000)`. */
  message: string;
  /** From 0 to 1, of what `message` names, if that is known. */
  fraction?: number;
}
