import { z } from "zod";
import { parse } from "../core/parse.js";
import type { Run } from "../core/run.js";
import { repeatsOf, retryOf } from "../queue/requeue.js";
import { currentTrace } from "../queue/steps.js";
import { chosenIn } from "./choices.js";
import type { Runner } from "./runner.js";

export interface RetryOptions {
  /** The most tokens that the new run may use. At most the agent's own `maxTokens`. Default: as for the first run. */
  maxTokens?: number | undefined;
  /** Cancels the new run. */
  signal?: AbortSignal | undefined;
}

const optionsSchema = z.strictObject({
  maxTokens: z.int().positive().optional(),
  signal: z.instanceof(AbortSignal).optional(),
});

/** @internal Stores the run that goes on from a failed or cancelled one, or finds the one that already does. */
export async function submitRetry(
  runner: Runner,
  runId: string,
  options: RetryOptions = {},
): Promise<{ run: Run; created: boolean }> {
  const { maxTokens, signal } = parse(optionsSchema, options, "invalid_request", "The options of retry");
  chosenIn({ maxTokens }, { id: runner.component.id, supports: runner.options.supports });
  const queue = await runner.db.queue();
  const repeat = (await repeatsOf(queue.db, [runId])).get(runId);
  if (repeat) return { run: await queue.readOutline(repeat), created: false };
  const submission = await retryOf(queue.db, runId, maxTokens);
  signal?.throwIfAborted();
  // A factory builds the retry from the claims of whoever asks for it now, which may allow less than they did.
  const scope = runner.origin?.scope ?? submission.request.scope;
  return queue.submit({ ...submission, request: { ...submission.request, scope, trace: currentTrace() } });
}
