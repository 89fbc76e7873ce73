import { randomUUID } from "node:crypto";
import { hasCode, warn } from "../../core/errors.js";
import type { RunContext, RunEvent } from "../../core/run.js";
import type { Sql } from "../../db/sql.js";
import { submitAdmitted } from "../../queue/submit.js";
import {
  createEnvironment,
  type EnvironmentRecord,
  environmentsByKey,
  findEnvironment,
  lockEnvironmentKey,
  type RepositorySource,
} from "../../sessions/environments.js";
import type { SandboxedAgent } from "../sandboxed-agent.js";
import type { EnvironmentPlace } from "./key.js";

/** Beginning an environment's build, and waiting for it. The build is a run, so the queue sees to its losses. */

/**
 * What a build is served by. No worker serves it: only a process that has worked out the same key, and so has the same
 * image and settings, claims it by its id.
 */
const BUILD = "environment";

export interface BuildOrder {
  place: EnvironmentPlace;
  /** Its `ref` must be absent, or the operator's. */
  source: RepositorySource;
  context: RunContext;
  /** One of these makes a new build needless. */
  suffices(environment: EnvironmentRecord): boolean;
}

/** Gives the environment that suffices, or else submits a build and gives that. */
export async function orderBuild(tx: Sql, agent: SandboxedAgent, order: BuildOrder): Promise<EnvironmentRecord> {
  const { place, source, context } = order;
  await lockEnvironmentKey(tx, place.key);
  const existing = (await environmentsByKey(tx, place.key)).find(order.suffices);
  if (existing) return existing;
  const environmentId = randomUUID();
  const sessionId = `environment-${environmentId}`;
  await createEnvironment(tx, { ...place, environmentId, sessionId, maxAgeSeconds: agent.maxAgeSeconds });
  await submitAdmitted(tx, {
    ...{ runId: environmentId, sessionId, userId: place.userId, servedBy: BUILD, serial: true, keepsEvents: false },
    component: { type: "agent", id: place.agentId },
    request: {
      input: `Prepare ${source.origin.url}`,
      workspace: { origin: source.origin, setup: source.setup },
      operation: { kind: "prepare", userId: context.userId },
      metadata: context.metadata,
    },
  });
  return (await findEnvironment(tx, environmentId)) as EnvironmentRecord;
}

const runOf = ({ environmentId: runId, sessionId, agentId }: EnvironmentRecord) =>
  ({ runId, sessionId, componentType: "agent", componentId: agentId }) as const;

/** Has this process carry the build out unless another does, whatever becomes of the run or the call that wants it. */
export function attendBuild({ queue, executor, attendedBuilds }: SandboxedAgent, build: EnvironmentRecord): void {
  if (build.status !== "building" || attendedBuilds.has(build.environmentId)) return;
  attendedBuilds.add(build.environmentId);
  queue
    .attend(runOf(build), executor, { owned: false })
    .finished.catch((error: unknown) => {
      if (!hasCode(error, "closed", "run_not_found")) warn(`Could not build environment ${build.environmentId}`, error);
    })
    .finally(() => attendedBuilds.delete(build.environmentId));
}

/** For a build that is attended. Gives the environment once it has ended, or undefined if it has been dropped. */
export async function awaitBuild(
  agent: SandboxedAgent,
  build: EnvironmentRecord,
  onEvent: (event: RunEvent) => unknown,
  signal: AbortSignal,
): Promise<EnvironmentRecord | undefined> {
  try {
    for await (const event of agent.queue.watch.follow(runOf(build), { signal })) await onEvent(event);
  } catch (error) {
    if (!hasCode(error, "run_not_found", "stream_expired")) throw error;
  }
  return findEnvironment(agent.queue.db, build.environmentId);
}
