import type { WorkspaceOption } from "../../agents/inputs/workspace-option.js";
import { readRepositoryUrl } from "../../core/repository-url.js";
import type { Sql } from "../../db/sql.js";
import { listEnvironments } from "../../sessions/environments.js";
import { findSession } from "../../sessions/records.js";
import { prepareLine } from "../command-lines.js";
import type { AgentFlags } from "../default-agents.js";
import { count, note } from "../terminal.js";

const HOUR_SECONDS = 3600;
const MAX_AGE_SECONDS = 12 * HOUR_SECONDS;
const NEWEST = { limit: 1000, offset: 0 };

/** What the command's turn will start its session from, unless that has begun. */
async function startOf(sql: Sql, { session: id, oneShot }: AgentFlags): Promise<WorkspaceOption | undefined> {
  const session = id === undefined ? undefined : await findSession(sql, id);
  if (!oneShot || session?.checkpointId !== undefined) return undefined;
  const { origin, setup, cache } = session?.workspace ?? {};
  return oneShot.workspace ?? (origin?.type === "repository" ? { repository: origin.url, setup, cache } : undefined);
}

/**
 * The `maxAgeSeconds` of a command's own agent. A rebuild in the background would slow a single turn, and be cut off at
 * its end. So for that turn no environment counts as old, and the user is told how to rebuild it.
 */
export async function maxAgeFor(sql: Sql, agentId: string, flags: AgentFlags): Promise<number> {
  const { repository = "", setup, cache } = (await startOf(sql, flags)) ?? {};
  if (!cache) return MAX_AGE_SECONDS;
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
}
