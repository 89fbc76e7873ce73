import type { SessionComputer } from "../computers/session-computer.js";
import { type ServiceChange, servicesOf, withChange } from "../core/service.js";
import { type CommandScope, commandEnv, openCommandReach } from "./command-reach.js";
import type { SandboxedAgent } from "./sandboxed-agent.js";

/** Has a computer that holds its session's files run what is declared. It costs nothing where there is no service. */
export async function startServices(scope: CommandScope, signal: AbortSignal, restart?: string): Promise<void> {
  const { agent, computer } = scope;
  const services = servicesOf(agent.services, computer.declared ?? computer.checkpoint?.services);
  if (!restart && JSON.stringify(services) === JSON.stringify(computer.services ?? {})) return;
  await openCommandReach(scope);
  await computer.guest.services({ services, env: commandEnv({ agent, computer }), restart }, signal);
  computer.services = services;
}

/** Makes a change in a run's computer. It lasts if the run's next capture does. A service that is set is started anew. */
export function changeService(
  { agent, computer }: { agent: SandboxedAgent; computer: SessionComputer },
  change: ServiceChange,
  signal: AbortSignal,
): Promise<void> {
  signal.throwIfAborted();
  computer.declared = withChange(agent.services, computer.declared ?? computer.checkpoint?.services, change);
  return startServices({ agent, computer }, signal, change.service ? change.name : undefined);
}
