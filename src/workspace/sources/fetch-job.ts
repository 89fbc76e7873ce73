import type { Limits } from "../../checkpoint/format/object.js";
import { warn } from "../../core/errors.js";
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

/** The job's access, for a part whose failure is stored as a warning. The operator's error is not for its readers. */
export function accessForPart({ access, signal }: FetchJob): RepositoryAccess {
  const token = (url: string): Promise<string | undefined> =>
    access.token(url).catch((error: unknown) => {
      signal?.throwIfAborted();
      warn(`workspaces.gitToken failed for ${url}`, error);
      throw new Error("workspaces.gitToken failed");
    });
  return { ...access, token };
}
