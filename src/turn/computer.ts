import { ENDINGS } from "../computers/endings.js";
import type { WarmTerms } from "../computers/records.js";
import type { Attempt } from "../queue/attempt.js";
import type { Claim } from "../queue/claim.js";
import { startFromEnvironment } from "./environments/start.js";
import type { SandboxedAgent, SandboxTurn } from "./sandboxed-agent.js";

/** A computer that holds the session, warm or new. The caller commits and releases it, or else rolls back. */
export async function acquireComputer(attempt: Attempt, agent: SandboxedAgent): Promise<SandboxTurn> {
  const adopted = await startFromEnvironment(attempt, agent);
  const author = runsCommands(attempt.claim) && { gitIdentity: await agent.gitIdentity(attempt.context) };
  const hello = { ...author, homeLimits: agent.checkpoints.captureLimits.home };
  return { attempt, agent, adopted, computer: await agent.computers.acquire(attempt, hello, adopted?.checkpointId) };
}

/** What a computer does over a network cannot be rolled back, so from here on a lost turn is not run again unasked. */
export async function markIfNetworked({ attempt, agent }: SandboxTurn): Promise<void> {
  if (agent.provider.hasNetwork) await attempt.markTouchedOutside();
}

/** What someone with a terminal is told of a run. An upload, or a service's declaration, is over before they could read it. */
function noticeOf({ claim, isPlanning }: Attempt): string | undefined {
  const kind = claim.request.operation?.kind ?? "turn";
  if (kind === "upload" || kind === "service") return undefined;
  if (isPlanning) return "The agent is making a plan. What you change until that is made will not be kept.";
  if (kind === "turn")
    return "A turn is running. What you change now is part of it, and of its draft if it fails or is cancelled.";
  return `A run of the kind ${kind} is under way. What you change now is part of it, and is undone if it fails or is cancelled.`;
}

/** Lets people in, once the computer has the session's files and runs its services. */
export function openComputer({ attempt, agent, computer }: SandboxTurn): void {
  agent.computers.open(computer, noticeOf(attempt));
}

/** After a commit, with the terms on which the computer stays, if it does. */
export function releaseComputer({ attempt, agent, computer }: SandboxTurn, warm: WarmTerms | undefined): Promise<void> {
  return agent.computers.release(computer, warm, attempt.isPlanning ? ENDINGS.planned() : undefined);
}

/**
 * Destroys the computer, and with it all that was not committed or saved. Throws what the attempt ends with.
 * `isSaved`: a savepoint has all that it held.
 */
export async function rollBack(
  { attempt, agent, computer }: SandboxTurn,
  error: unknown,
  isSaved = false,
): Promise<never> {
  await agent.computers.release(
    computer,
    undefined,
    ENDINGS.rolledBack(attempt.claim.runId, isSaved && !attempt.isPlanning),
  );
  return agent.computers.handBack(attempt, "lost", error);
}

/** An upload runs none, unless it is the run that has to set the session up. */
function runsCommands({ request, workspace, checkpointId }: Claim): boolean {
  const { kind = "turn" } = request.operation ?? {};
  return (
    kind === "turn" || kind === "exec" || (checkpointId === null && Boolean((request.workspace ?? workspace)?.setup))
  );
}
