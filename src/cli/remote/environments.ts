import type { EnvironmentSource } from "../environments/source.js";
import { connect, type RemoteFlags } from "./client.js";

export async function remoteEnvironments(flags: RemoteFlags): Promise<EnvironmentSource> {
  const { environments } = await connect(flags);
  return {
    list: async ({ agent, limit, page }) => (await environments.list({ agent_id: agent, limit, page })).data,
    drop: (environmentId) => environments.drop(environmentId),
  };
}
