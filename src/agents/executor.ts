import type { Executor } from "../queue/executor.js";
import type { AttemptPolicy } from "../queue/retry.js";
import { expectationOf } from "../turn/expectation.js";
import type { OutputCheck } from "../turn/output-check.js";
import type { AgentSettings } from "./agent-options.js";
import type { Recipient } from "./submission.js";

const MAX_RETRY_DELAY_SECONDS = 3600;

function policyOf(settings: AgentSettings): AttemptPolicy {
  const { strictPersistence, maxToolOutputBytes, retries: count, delayBetweenRetries, exponentialBackoff } = settings;
  const delaySeconds = (retry: number): number =>
    exponentialBackoff
      ? Math.min(delayBetweenRetries * 2 ** (retry - 1), MAX_RETRY_DELAY_SECONDS)
      : delayBetweenRetries;
  return { strictPersistence, maxToolOutputBytes, retries: count === undefined ? undefined : { count, delaySeconds } };
}

/** What the queue is given of a component. `runCheck` is the schema that a caller in this process gave one run. */
export function executorOf(runner: Recipient & { family: Recipient[] }, runCheck?: OutputCheck): Executor {
  const { component, workplace, settings } = runner;
  return {
    component,
    contained: workplace.contained ?? workplace.sandboxed,
    policy: policyOf(settings),
    // A member runs in the process that has its parent, so a parent needs all that its members do.
    needs: runner.family.flatMap((member) => member.workplace.needs ?? []),
    async execute(attempt) {
      const known = [runCheck, await runner.ownCheck()];
      await workplace.execute(attempt, await expectationOf(attempt.claim.request.outputSchema, known));
    },
  };
}
