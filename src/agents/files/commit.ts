import type { Run } from "../../core/run.js";
import { readRun } from "../../queue/records.js";
import type { CommitCall } from "../../sessions/commit-calls.js";
import { AgentSession } from "../session.js";
import type { ByteStream } from "./byte-stream.js";
import type { SessionHost } from "./host.js";
import type { DiffOptions } from "./options.js";

/**
 * A move of a session's recovery point, as `onCommitted` is told of it.
 *
 * @example
 * const onCommitted = async (commit: Commit) => console.log(commit.run.runId, await commit.diff().text());
 */
export interface Commit {
  /** The same in every call for this commit. */
  id: string;
  /** A `setup` commits before the first turn does, in the same run. */
  kind: "setup" | "turn" | "upload" | "rewind";
  run: Run;
  session: AgentSession;
  /** Names the files as this commit left them, for `at` and `to`. They are kept until the call has succeeded. */
  at: string;
  /** How many times the hook has been called for it, this time included. */
  attempt: number;
  /** Aborts after ten minutes, on closing, or when another replica takes the call over. */
  signal: AbortSignal;
  /** What this commit changed, as a patch. */
  diff(options?: Pick<DiffOptions, "path" | "includeIgnored" | "includeUploads">): ByteStream;
}

/** Called at least once for each commit, in order within a session. If it throws, it is called again later. */
export type OnCommitted = (commit: Commit) => unknown;

/** @internal Undefined if the session has been deleted. */
export async function commitOf(host: SessionHost, call: CommitCall, signal: AbortSignal): Promise<Commit | undefined> {
  const { id, kind, attempt, fromId, toId } = call;
  const run = await readRun((await host.open()).db, call.runId);
  const session = new AgentSession(host, call.sessionId);
  const [from, at] = [fromId ?? "base", toId ?? "base"];
  return (
    run && {
      id,
      kind,
      run,
      session,
      at,
      attempt,
      signal,
      diff: (options) => session.diff({ ...options, from, to: at, signal }),
    }
  );
}
