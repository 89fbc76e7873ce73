import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { PreparedEnvironment } from "../core/environment.js";
import { TurnholdError } from "../core/errors.js";
import { idSchema } from "../core/ids.js";
import { functionSchema, parse } from "../core/parse.js";
import type { RunEvent } from "../core/run.js";
import {
  dropEnvironments,
  environmentNotFound,
  environmentsByKey,
  listEnvironments,
  type RepositorySource,
  shownEnvironment,
} from "../sessions/environments.js";
import { attendBuild, awaitBuild, orderBuild } from "../turn/environments/build.js";
import { placeOf } from "../turn/environments/key.js";
import { resolveRef } from "../workspace/sources/repository.js";
import { runOptionsSchema } from "./agent-options.js";
import { storeWorkspace, workspaceOptionSchema } from "./inputs/workspace-option.js";
import type { Runner } from "./runner.js";
import { refuseLarger } from "./submission.js";

/**
 * Whose environment `prepare` builds.
 *
 * @example
 * const options: PrepareOptions = { userId: "ada", onEvent: (event) => console.log(event.type) };
 */
export interface PrepareOptions {
  /** With `metadata`, it is in the context of `cacheScope`, `allowRepository`, `gitToken` and `secrets`. */
  userId?: string | undefined;
  metadata?: Record<string, unknown> | undefined;
  /** Ends the wait. The build goes on, until the environment is dropped. */
  signal?: AbortSignal | undefined;
  /** The build's events. The set-up command's output comes as `ToolCallOutput`. */
  onEvent?: ((event: RunEvent) => unknown) | undefined;
}

export interface EnvironmentListOptions {
  userId?: string | undefined;
  /** Default 100, and at most 1,000. */
  limit?: number | undefined;
  offset?: number | undefined;
}

const prepareSchema = runOptionsSchema
  .pick({ userId: true, metadata: true, signal: true })
  .extend({ onEvent: functionSchema<NonNullable<PrepareOptions["onEvent"]>>().optional() });
const ownerSchema = z.strictObject({ userId: idSchema.optional() });
const listSchema = ownerSchema.extend({
  limit: z.int().min(1).max(1000).default(100),
  offset: z.int().min(0).default(0),
});

/** @internal `remote`: the caller came over HTTP. Without `wait`, a new one is given as `building`. */
export async function prepareEnvironment(
  runner: Runner,
  workspace: unknown,
  { remote, wait, ...options }: PrepareOptions & { remote: boolean; wait: boolean },
): Promise<PreparedEnvironment> {
  const rules = runner.requireSandbox("An environment");
  const given = parse(workspaceOptionSchema, { ...Object(workspace), cache: true }, "invalid_request", "The workspace");
  const parsed = parse(prepareSchema, options, "invalid_request", "The options of prepare");
  const { userId, metadata = {}, signal = new AbortController().signal, onEvent = () => {} } = parsed;
  refuseLarger("metadata", metadata);
  const agent = await runner.options.inSandbox?.();
  if (!agent)
    throw new TurnholdError("invalid_request", "Only a process that has the agent can prepare its environment.");
  const { db } = agent.queue;
  const context = {
    runId: randomUUID(),
    sessionId: randomUUID(),
    agentId: runner.component.id,
    userId,
    metadata,
    signal,
  };
  const source = (await storeWorkspace(db, given, rules, { context, remote, child: false })) as RepositorySource;
  const place = await placeOf(agent, source, context);
  // Any user of a scope may ask for a build, and must not undo the operator's choice by that.
  const known = remote ? await environmentsByKey(db, place.key) : [];
  source.origin.ref ??= known.find(({ status }) => status !== "failed")?.source.origin.ref;
  const { ref } = source.origin;
  const { commit } = await resolveRef(source.origin, { token: (url) => agent.gitToken(url, context) }, signal);
  const build = await db.transaction((tx) =>
    orderBuild(tx, agent, {
      ...{ place, source, context },
      suffices: ({ status, source: built, ageSeconds = 0 }) =>
        built.origin.ref === ref &&
        (status === "ready" ? built.commit === commit && ageSeconds <= agent.maxAgeSeconds : status === "building"),
    }),
  );
  attendBuild(agent, build);
  if (!wait || build.status === "ready") return shownEnvironment(build);
  const built = await awaitBuild(agent, build, onEvent, signal);
  if (built?.status === "ready") return shownEnvironment(built);
  if (built?.error) throw new TurnholdError(built.error.code, built.error.message);
  throw new TurnholdError(
    "environment_not_found",
    "The environment's build was cancelled or dropped. Prepare it again.",
  );
}

/** @internal */
export async function environmentsOf(runner: Runner, options: unknown): Promise<PreparedEnvironment[]> {
  runner.requireSandbox("An environment");
  const { userId, ...page } = parse(listSchema, options ?? {}, "invalid_request", "The options of environments");
  return (await listEnvironments(await runner.db.open(), { agentId: runner.component.id, userId }, page)).environments;
}

/** @internal */
export async function dropEnvironmentOf(runner: Runner, id: unknown, options: unknown): Promise<void> {
  runner.requireSandbox("An environment");
  const environmentId = parse(z.string(), id, "invalid_request", "The environment's id");
  const { userId } = parse(ownerSchema, options ?? {}, "invalid_request", "The options of dropEnvironment");
  const filter = { environmentId, agentId: runner.component.id, userId };
  if ((await dropEnvironments(await runner.db.open(), filter)) === 0) throw environmentNotFound(environmentId);
  await runner.options.tidy?.();
}
