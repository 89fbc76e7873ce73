import type { RunOptions } from "../agents/agent-options.js";
import { type Component, runnerOf } from "../agents/component.js";
import type { PostgresDb } from "../agents/postgres-db.js";
import { prepareRun } from "../agents/submission.js";
import type { Run } from "../core/run.js";
import type { StepInfo } from "../core/step.js";
import { bytesIn } from "../queue/attachments.js";
import type { Attempt } from "../queue/attempt.js";
import { compileOutputSchema } from "../turn/output-check.js";

const COPIES = 5;

/** What a child is asked. */
export type ChildRequest = Pick<RunOptions, "files" | "images" | "workspace"> & { input: string };

export type ChildCall = Pick<RunOptions, "outputSchema"> & {
  /** Names the call within the parent's run. Every attempt must give the same call the same key. */
  key: string;
  /** Calls of one component with the same value share a session, over all the runs of the parent's session. */
  session?: string | undefined;
  step?: StepInfo | undefined;
  /** The most that the request reads of stored attachments. Default: those of the parent's own message. */
  attachmentBytes?: number;
} & (
    | ChildRequest
    | { /** Not called for a child that an earlier attempt has stored. */ request(): Promise<ChildRequest> }
  );

/**
 * Has a component run for an attempt, unless an earlier attempt did, and puts its events in the parent's stream. If the
 * run that it resolves with is not final, the child waits for an approval, and the attempt has to pause.
 */
export async function runChild(db: PostgresDb, attempt: Attempt, component: Component, call: ChildCall): Promise<Run> {
  const { key, session = "", step, outputSchema, attachmentBytes = bytesIn(attempt.claim.request.attachments) } = call;
  const { userId, metadata, signal } = attempt.context;
  signal.throwIfAborted();
  const children = db.runningQueue.childrenOf(attempt);
  const runner = runnerOf(component);
  runner.share(db);
  const child = { name: component.name, step };
  const identity = children.identify(key, runner.component, session);
  const { runId, sessionId } = identity;
  const submit = async (): Promise<void> => {
    const { input, files, images, workspace } = "request" in call ? await call.request() : call;
    const options = { sessionId, userId, metadata, files, images, workspace, outputSchema, signal };
    await prepareRun(runner, { message: input, options, childRunId: runId }, ({ submission }) =>
      children.submit({ ...submission, request: { ...submission.request, child } }),
    );
  };
  if (!(await children.exists(runId))) {
    // It may be handed the parent's attachments, which are read, checked and stored again.
    const release = await attempt.memory.hold(COPIES * attachmentBytes);
    await submit().finally(release);
  }
  const check = outputSchema && (await compileOutputSchema(outputSchema));
  return children.attend({ ...identity, ...child }, runner.checkingWith(check));
}
