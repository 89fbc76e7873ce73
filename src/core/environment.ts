import type { Failure } from "./errors.js";

/**
 * A repository's files and HOME as its set-up command left them, which sessions start from.
 *
 * @example
 * const { commit, builtAt } = await coder.prepare({ repository, setup: "npm ci" }, { userId: "ada" });
 */
export interface PreparedEnvironment {
  environmentId: string;
  agentId: string;
  /** The user whose sessions start from it. Absent with `scope`, and for runs without a user. */
  userId?: string;
  /** What `workspaces.cacheScope` named. */
  scope?: string;
  repository: string;
  /** What `prepare` was given. Absent for the default branch. */
  ref?: string;
  setup?: string;
  /** One that is being rebuilt is listed twice: as `ready` and as `building`. */
  status: "building" | "ready" | "failed";
  /** The run that builds it. Its events have the set-up command's output. */
  runId: string;
  /** Once it is ready. */
  commit?: string;
  sizeBytes?: number;
  builtAt?: Date;
  /** When a session last started from it. */
  usedAt?: Date;
  error?: Failure;
  createdAt: Date;
}

/** The default of `workspaces.maxAgeSeconds`. */
export const MAX_AGE_SECONDS = 12 * 3600;
