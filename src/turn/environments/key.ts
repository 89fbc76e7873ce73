import { digest } from "../../core/digest.js";
import type { RunContext } from "../../core/run.js";
import type { NewEnvironment, RepositorySource } from "../../sessions/environments.js";
import type { SandboxedAgent } from "../sandboxed-agent.js";

/** Which environments a session may start from, and whose a new one is. */
export type EnvironmentPlace = Pick<NewEnvironment, "key" | "agentId" | "userId" | "scope">;

/** The key has all that shapes what the set-up leaves, except the commit, and all that says who may see that. */
export async function placeOf(
  agent: SandboxedAgent,
  { origin, setup }: RepositorySource,
  context: RunContext,
): Promise<EnvironmentPlace> {
  const { provider, setupEgress, secrets, checkpoints } = agent;
  const [scope, image] = await Promise.all([agent.cacheScope(context), provider.imageId(context.signal)]);
  const owner = { agentId: context.agentId, scope, userId: scope === undefined ? context.userId : undefined };
  const key = digest({
    ...owner,
    image: [provider.kind, image],
    ...{ repository: origin.url, depth: origin.depth, setup },
    network: provider.hasNetwork || setupEgress?.toSorted(),
    secrets: secrets.map(({ host, paths, methods, during }) => ({ host, paths, methods, during })),
    store: checkpoints.stores.own,
  });
  return { ...owner, key };
}
