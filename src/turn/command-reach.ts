import type { SessionComputer } from "../computers/session-computer.js";
import { proxyEnvironment } from "../core/egress.js";
import type { SandboxedAgent } from "./sandboxed-agent.js";

/** What services, terminals and commands can reach outside a turn. */

/** The variables of a service, a terminal or a command. They hold for as long as the computer does. */
export function commandEnv({
  agent,
  computer,
}: {
  agent: SandboxedAgent;
  computer: SessionComputer;
}): Record<string, string> {
  return agent.provider.egress ? proxyEnvironment(computer.gatewayPort) : {};
}

/** Opens that reach while `work` runs, for a computer that is awake with no run. */
export function withReachBetweenRuns<Result>(
  _scope: { agent: SandboxedAgent; computer: SessionComputer },
  work: () => Promise<Result>,
): Promise<Result> {
  return work();
}
