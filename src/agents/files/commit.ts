import type { Run } from "../../core/run.js";
import { readRun } from "../../queue/records.js";
import { CommitCaller } from "../../sessions/commit-caller.js";
import type { Runtime } from "../../turn/runtime.js";
import type { Runner } from "../runner.js";
import { AgentSession } from "../session.js";
import type { ByteStream } from "./byte-stream.js";
import { sessionHostOf } from "./host.js";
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
  kind: "setup" | "turn" | "upload" | "push" | "sync" | "edit" | "exec" | "rewind";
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

/** @internal Begins making the calls of an agent's `onCommitted`, among them those that an earlier process left. */
export function startCommitHook(runtime: Runtime, runner: Runner, hook: OnCommitted): CommitCaller {
  const { queue } = runtime;
  // The open database itself: its owner refuses new work while it closes, and closing waits for the hook.
  const host = sessionHostOf(runner, async () => queue.db);
  const caller = new CommitCaller(queue, runner.component.id, async (call, signal) => {
    const { id, kind, attempt } = call;
    const run = await readRun(queue.db, call.runId);
    // The session has been deleted.
    if (!run) return;
    const session = new AgentSession(host, call.sessionId);
    const [from, at] = [call.fromId ?? "base", call.toId ?? "base"];
    const diff: Commit["diff"] = (options) => session.diff({ ...options, from, to: at, signal });
    await hook({ id, kind, run, session, at, attempt, signal, diff });
  });
  runtime.onClose(() => caller.close());
  return caller;
}
