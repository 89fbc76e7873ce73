import type { Attempt } from "../queue/attempt.js";
import type { Claim } from "../queue/claim.js";
import { startFromEnvironment } from "./environments/start.js";
import type { SandboxedAgent, SandboxTurn } from "./sandboxed-agent.js";

/** A computer that holds the session, warm or new. The caller commits and releases it, or else rolls back. */
export async function acquireComputer(attempt: Attempt, agent: SandboxedAgent): Promise<SandboxTurn> {
  const adopted = await startFromEnvironment(attempt, agent);
  const gitIdentity = runsCommands(attempt.claim) ? await agent.gitIdentity(attempt.context) : undefined;
  const hello = { gitIdentity, homeLimits: agent.checkpoints.captureLimits.home };
  return { attempt, agent, adopted, computer: await agent.computers.acquire(attempt, hello, adopted?.checkpointId) };
}

/** What a computer does over a network cannot be rolled back, so from here on a lost turn is not run again unasked. */
export async function markIfNetworked({ attempt, agent }: SandboxTurn): Promise<void> {
  if (agent.provider.hasNetwork) await attempt.markTouchedOutside();
}

/** Destroys the computer, and with it all that was not committed or saved. Throws what the attempt ends with. */
export async function rollBack({ attempt, agent, computer }: SandboxTurn, error: unknown): Promise<never> {
  await agent.computers.release(computer);
  return agent.computers.handBack(attempt, "lost", error);
}

/** An upload runs none, unless it is the run that has to set the session up. */
function runsCommands({ request, workspace, checkpointId }: Claim): boolean {
  return !request.operation || (checkpointId === null && Boolean((request.workspace ?? workspace)?.setup));
}
