import type { WorkspaceOption } from "../../agents/inputs/workspace-option.js";
import { MAX_AGE_SECONDS } from "../../core/environment.js";
import { readRepositoryUrl } from "../../core/repository-url.js";
import type { Sql } from "../../db/sql.js";
import { listEnvironments } from "../../sessions/environments.js";
import { findSession } from "../../sessions/records.js";
import type { AgentClientFlags } from "../agent-client.js";
import { prepareLine } from "../command-lines.js";
import type { AgentFlags } from "../default-agents.js";
import { count, note } from "../terminal.js";

const HOUR_SECONDS = 3600;
const NEWEST = { limit: 1000, offset: 0 };

/** What the command's turn will start its session from, unless that has begun. */
async function startOf(
  sql: Sql,
  id: string | undefined,
  given?: WorkspaceOption,
): Promise<WorkspaceOption | undefined> {
  const session = id === undefined ? undefined : await findSession(sql, id);
  if (session?.checkpointId !== undefined) return undefined;
  const { origin, setup, cache } = session?.workspace ?? {};
  return given ?? (origin?.type === "repository" ? { repository: origin.url, setup, cache } : undefined);
}

/**
 * The `maxAgeSeconds` of a command's own agent. A rebuild in the background would slow a single turn, and be cut off at
 * its end. So for that turn no environment counts as old, and the user is told how to rebuild it.
 */
export function withoutRebuild(
  flags: AgentClientFlags,
  workspace?: WorkspaceOption,
): NonNullable<AgentFlags["maxAge"]> {
  return async (sql, agentId) => {
    const { repository = "", setup, cache } = (await startOf(sql, flags.session, workspace)) ?? {};
    if (!cache) return undefined;
    const { url } = readRepositoryUrl(repository);
    const ready = (await listEnvironments(sql, { agentId }, NEWEST)).environments.filter(
      (it) => it.builtAt && it.repository === url && it.setup === setup && (it.userId ?? it.scope) === undefined,
    );
    const ages = ready.map(({ builtAt }) => (Date.now() - Number(builtAt)) / 1000);
    const [newest, age = 0] = [ready[0], ages[0]];
    if (newest && age > MAX_AGE_SECONDS) {
      const hours = count(Math.floor(age / HOUR_SECONDS), "hour");
      note(`The environment is ${hours} old. To rebuild it: ${prepareLine(newest, { ...flags, agent: agentId })}`);
    }
    // The hour is for the wait before the turn, and for the database's clock.
    return Math.max(MAX_AGE_SECONDS, ...ages.map((each) => each + HOUR_SECONDS));
  };
}
