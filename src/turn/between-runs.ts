import type { BetweenRuns, WarmLimits } from "../computers/session-computer.js";
import type { Session } from "../core/session.js";
import { runAtSavepoint } from "../sessions/join-savepoint.js";
import { type CommandScope, commandEnv, contextWithoutRun, openReachBetweenRuns } from "./command-reach.js";
import { commitEdits } from "./edit.js";
import type { SandboxedAgent } from "./sandboxed-agent.js";
import { startServices } from "./services.js";

/** A computer that was started for a preview or an upload has not been told who its commits are by. */
async function prepareTerminal(scope: CommandScope, signal: AbortSignal): Promise<Record<string, string>> {
  const { agent, computer } = scope;
  if (!("gitIdentity" in computer.hello)) {
    const gitIdentity = await agent.gitIdentity(contextWithoutRun(computer, signal));
    computer.hello = { gitIdentity, ...computer.hello };
    await computer.guest.hello(computer.hello, signal);
  }
  return commandEnv(scope);
}

/** What an agent does for its computers while no run has them. The agent is asked for late, since it holds their pool. */
export function betweenRunsOf(agent: () => SandboxedAgent, awakeSeconds: number, warm: WarmLimits): BetweenRuns {
  return {
    awakeSeconds,
    warm,
    commitEdits: (computer) => commitEdits(agent(), computer),
    openReach: (computer) => openReachBetweenRuns({ agent: agent(), computer }),
    prepareTerminal: (computer, signal) => prepareTerminal({ agent: agent(), computer }, signal),
    startServices: (computer, signal) => startServices({ agent: agent(), computer }, signal),
  };
}

/** Starts the session's computer for a preview or a terminal. False if a run or another replica has come first. */
export async function restoreComputer(agent: SandboxedAgent, { sessionId, userId }: Session): Promise<boolean> {
  const { queue, computers, checkpoints } = agent;
  return computers.restore({
    ...{ sessionId, userId, hello: { homeLimits: checkpoints.captureLimits.home } },
    runAt: (checkpointId) => runAtSavepoint(queue.db, checkpointId),
    holdForTransfer: (bytes, signal) => queue.worker.holdForTransfer(userId, bytes, signal),
  });
}
