import type { Limits } from "../../checkpoint/format/object.js";
import type { RepositoryAccess, WorkspaceProgress } from "../../core/git.js";
import { gitServerText } from "../../core/git-token.js";

/** What each step of one fetch takes. */
export interface FetchJob {
  access: RepositoryAccess;
  limits: Limits;
  signal: AbortSignal | undefined;
  onProgress(progress: WorkspaceProgress): void;
  onWarning(text: string): void;
}

/** The free room in the place that a checkout goes to. */
export interface CheckoutRoom {
  bytes: number;
  /** How to get more, as a sentence. */
  remedy: string;
}

/** A repository or a submodule that has been checked out on the host. */
export interface Clone {
  dir: string;
  url: string;
  /** From the workspace's top, for which it is empty. */
  path: string;
}

/** A name or a path that a repository chose, for a message. */
export const quotedName = (name: string): string => JSON.stringify(gitServerText(name, undefined, 200));
