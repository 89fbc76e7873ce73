import type { Attempt } from "../../queue/attempt.js";
import { unfinishedEntries } from "../../queue/journal.js";
import type { ComputerGit } from "./computer-git.js";

/**
 * A push that is lost or cancelled may have reached the server, with a commit that its session then lacks. So each is
 * recorded before it leaves, and a later run knows that commit for the session's own.
 */

const KEY = "push";

export interface RecordedPush {
  runId: string;
  branch: string;
  commit: string;
  /** The commit's, so that the next attempt makes the same one. */
  date: number;
}

export async function recordPush(attempt: Attempt, push: Omit<RecordedPush, "runId">): Promise<void> {
  await attempt.journal.put(KEY, { ...push, runId: attempt.claim.runId });
}

/** The newest first, with that of an earlier attempt at this run. */
export function unfinishedPushes({ db, claim }: Attempt): Promise<RecordedPush[]> {
  return unfinishedEntries<RecordedPush>(db, claim.sessionId, KEY);
}

/** The newest of those commits that `tip` has and `heads` lack, if it brings nothing but what the session itself had. */
export async function ownCommitIn(
  git: ComputerGit,
  tip: string,
  heads: string[],
  pushes: RecordedPush[],
): Promise<string | undefined> {
  const own = new Set(pushes.map(({ commit }) => commit));
  for (const commit of own) {
    if (!(await git.contains(tip, commit))) continue;
    const brought = await git.list(["rev-list", `--max-count=${own.size + 1}`, commit, "--not", ...heads]);
    if (brought.length > 0 && brought.every((id) => own.has(id))) return commit;
  }
  return undefined;
}
