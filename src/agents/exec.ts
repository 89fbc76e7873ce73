import { execFields } from "../core/exec.js";
import type { Run, RunEvent } from "../core/run.js";
import type { ExecOperation } from "../core/workspace.js";
import type { Queue } from "../queue/queue.js";
import type { AwaitedRun } from "../queue/run-waiters.js";
import { findSession } from "../sessions/records.js";
import type { SessionHost } from "./files/host.js";
import { optionsOf, textArgument } from "./files/options.js";
import { prepareOperation } from "./submission.js";

/** The library's side of a command's run. */

/** @internal */
export interface ExecTarget {
  host: SessionHost;
  sessionId: string;
  userId: string | undefined;
}

async function start(
  { host, sessionId, userId }: ExecTarget,
  given: unknown,
  { cwd, env, timeoutSeconds, ...options }: Omit<ReturnType<typeof optionsOf<"exec">>, "background">,
): Promise<{ queue: Queue; awaited: AwaitedRun }> {
  const command = textArgument("command", given, execFields.command);
  const operation: ExecOperation = { kind: "exec", command, cwd, env, timeoutSeconds };
  const runner = host.runner();
  const asked = { ...options, userId: userId ?? (await findSession((await host.open()).db, sessionId))?.userId };
  return prepareOperation(runner, sessionId, { input: command, operation }, asked, async (queue, submission) => ({
    queue,
    awaited: await queue.start(submission, runner, options.signal),
  }));
}

/** @internal */
export async function exec(target: ExecTarget, command: unknown, options: unknown): Promise<Run> {
  const { background, ...parsed } = optionsOf("exec", options);
  const { queue, awaited } = await start(target, command, parsed);
  return background ? queue.readOutline(awaited.runId) : awaited.finished;
}

/** @internal */
export async function* execStream(target: ExecTarget, command: unknown, options: unknown): AsyncGenerator<RunEvent> {
  const { queue, awaited } = await start(target, command, optionsOf("execStream", options));
  yield* queue.watch.follow(awaited, { signal: awaited.failed });
}
