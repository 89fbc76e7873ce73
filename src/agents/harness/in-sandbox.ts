import { hash } from "node:crypto";
import { Checkpoints } from "../../checkpoint/checkpoints.js";
import { retryDuringOutage } from "../../computers/dependencies.js";
import { ComputerPool } from "../../computers/pool.js";
import { TurnholdError } from "../../core/errors.js";
import { HARNESSES } from "../../harness/definitions.js";
import { MAX_MODEL_RETRIES } from "../../harness/model-retries.js";
import { SERVICE_TOOLS } from "../../harness/service-tools.js";
import type { Executor } from "../../queue/executor.js";
import type { Sandbox } from "../../sandbox/sandbox.js";
import { betweenRunsOf } from "../../turn/between-runs.js";
import type { Runtime } from "../../turn/runtime.js";
import type { HarnessSetup, SandboxedAgent } from "../../turn/sandboxed-agent.js";
import { resolveAccess, resolveCacheScope, resolveGitIdentity, resolveGitToken } from "./credentials.js";
import type { HarnessOptions } from "./options.js";

/** A harness agent's options, made into what its turns in a sandbox need. */
export function sandboxedAgent(
  { maintenance, queue }: Runtime,
  executor: Executor,
  sandbox: Sandbox,
  harness: HarnessSetup,
  common: HarnessOptions<unknown, unknown>["common"],
): SandboxedAgent {
  const { provider } = sandbox;
  const agentId = executor.component.id;
  const { settings, tools } = harness;
  const definition = HARNESSES[settings.kind];
  const { credentials, relay, checkpoints, workspaces } = common;
  const { store } = checkpoints;
  const hosts = common.secrets.map(({ host, during }) => [host, during]);
  const shape = [
    provider.kind,
    provider.configuration,
    settings,
    credentials,
    relay,
    store?.location,
    tools.specs,
    hosts,
    common.outsideTurns,
    common.services,
  ];
  const computers = new ComputerPool(maintenance, {
    ...{ agentId, provider, checkpoints, harness: settings.kind },
    configuration: hash("sha256", JSON.stringify(shape)),
    betweenRuns: betweenRunsOf(() => agent, common.awakeSeconds, {
      warmSeconds: common.warmComputerSeconds,
      maxWarmComputers: common.maxWarmComputers,
      warmMemoryShare: common.warmMemoryShare,
    }),
  });
  const ownsServiceTool = tools.specs.some(({ name }) => Object.values<string>(SERVICE_TOOLS).includes(name));
  const relayRetries = credentials === "relay" && settings.modelRetries === undefined;
  const retry = store && retryDuringOutage(store, maintenance.outages);
  const agent: SandboxedAgent = {
    ...{ provider, computers, credentials, relay },
    // The relay decides when an outage has lasted too long, so the harness must not give up first.
    harness: relayRetries ? { ...harness, settings: { ...settings, modelRetries: MAX_MODEL_RETRIES } } : harness,
    checkpoints: new Checkpoints(maintenance.db, { ...checkpoints, retry }),
    maxTokens: common.maxTokens,
    outagePolicy: relayRetries ? { seconds: common.modelOutageSeconds, knownOrigins: new Set() } : undefined,
    savepointSeconds: common.savepointSeconds,
    announce: common.onCommitted !== undefined,
    setupEgress: workspaces.setupNetwork?.allow ?? provider.egress,
    setupTimeoutSeconds: workspaces.setupTimeoutSeconds,
    ...{ queue, executor, attendedBuilds: new Set(), maxAgeSeconds: workspaces.maxAgeSeconds },
    cacheScope: (context) => resolveCacheScope(workspaces.cacheScope, context),
    gitIdentity: (context) => resolveGitIdentity(common.gitIdentity, context),
    gitToken: (url, context) => resolveGitToken(workspaces.gitToken, url, context),
    allowRepository: workspaces.allowRepository,
    allowPush: workspaces.allowPush,
    secrets: common.secrets,
    outsideTurns: common.outsideTurns,
    services: common.services,
    hasServiceTools: common.serviceTools && !ownsServiceTool && definition.mayStartServices(settings),
    async modelAccess(context) {
      const { secret, baseUrl } = await resolveAccess(definition, common, context, process.env);
      if (secret) return { secret, baseUrl };
      const remedy = `Set ${definition.keyVariables.join(" or ")}, or give the agent an apiKey.`;
      throw new TurnholdError("credentials_missing", `Agent "${agentId}" has no key for its model. ${remedy}`);
    },
  };
  return agent;
}
