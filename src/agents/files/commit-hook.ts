import { CommitCaller } from "../../sessions/commit-caller.js";
import type { Runtime } from "../../turn/runtime.js";
import type { Runner } from "../runner.js";
import { commitOf, type OnCommitted } from "./commit.js";
import { sessionHostOf } from "./host.js";

/** Begins making the calls of an agent's `onCommitted`, among them those that an earlier process left. */
export function startCommitHook(runtime: Runtime, runner: Runner, hook: OnCommitted): CommitCaller {
  const { queue } = runtime;
  // The open database itself: its owner refuses new work while it closes, and closing waits for the hook.
  const host = sessionHostOf(runner, async () => queue.db);
  const caller = new CommitCaller(queue, runner.component.id, async (call, signal) => {
    const commit = await commitOf(host, call, signal);
    if (commit) await hook(commit);
  });
  runtime.onClose(() => caller.close());
  return caller;
}
