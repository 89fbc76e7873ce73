import type { Attempt } from "../queue/attempt.js";
import { runBuild } from "./environments/run.js";
import { runOperation } from "./operations.js";
import type { OutputCheck } from "./output-check.js";
import { deniedPlan } from "./plan.js";
import type { SandboxedAgent } from "./sandboxed-agent.js";
import { runTurn } from "./turn.js";

/** False for a run that puts another checkpoint in the place of what the session's computer holds. */
function goesOnInComputer(attempt: Attempt): boolean {
  const { request, interruptRequested } = attempt.claim;
  if (request.operation) return request.operation.kind !== "rewind" && request.operation.kind !== "keep";
  return !interruptRequested && !deniedPlan(attempt) && (!request.draftOf || attempt.savepoint !== undefined);
}

/** Carries out any run of an agent that has a sandbox. */
export function executeInSandbox(
  attempt: Attempt,
  agent: SandboxedAgent,
  output: OutputCheck | undefined,
): Promise<void> {
  const { operation } = attempt.claim.request;
  if (operation?.kind === "prepare") return runBuild(attempt, agent);
  const run = (): Promise<void> =>
    operation ? runOperation(attempt, agent, operation) : runTurn(attempt, agent, output);
  return agent.computers.afterEdits(attempt, goesOnInComputer(attempt), run);
}
