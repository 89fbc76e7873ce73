import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { UpdateAgentRuntimeRequest } from "@aws-sdk/client-bedrock-agentcore-control";
import { messageOf, TurnholdError } from "../../../core/errors.js";
import type { BuildProgress } from "../../docker/builder.js";
import type { Cpu } from "../../docker/harness-staging.js";
import { nameOf } from "../sdk.js";
import { type AwsAccount, asking } from "./account.js";
import type { AgentRuntime, RuntimeSpec } from "./runtime-spec.js";

const READY_TIMEOUT_MS = 30 * 60_000;
const ROLE_TIMEOUT_MS = 90_000;

/** An update drops whatever it leaves out. These are not turnhold's to decide, so they are sent back as they came. */
const OTHER_SETTINGS = [
  "description",
  "authorizerConfiguration",
  "requestHeaderConfiguration",
  "hooksConfiguration",
  "filesystemConfigurations",
  "capacityProviderConfiguration",
  "allowedPorts",
  "resourceConfigurations",
  "cpuConfigurations",
  "workloadIdentityTemplateArn",
] as const satisfies (keyof AgentRuntime & keyof UpdateAgentRuntimeRequest)[];

const pause = (round: number, signal?: AbortSignal): Promise<void> =>
  sleep(Math.min(100 * 2 ** round, 5_000), undefined, { signal });

function getRuntime({ control }: AwsAccount, agentRuntimeId: string | undefined): Promise<AgentRuntime> {
  return asking("bedrock-agentcore:GetAgentRuntime", control.getAgentRuntime({ agentRuntimeId }));
}

export async function findRuntime(account: AwsAccount, name: string): Promise<AgentRuntime | undefined> {
  let nextToken: string | undefined;
  do {
    const page = await asking("bedrock-agentcore:ListAgentRuntimes", account.control.listAgentRuntimes({ nextToken }));
    const found = page.agentRuntimes?.find(({ agentRuntimeName }) => agentRuntimeName === name);
    if (found) return getRuntime(account, found.agentRuntimeId);
    nextToken = page.nextToken;
  } while (nextToken);
  return undefined;
}

/** Waits until the status is READY or a failure. */
async function settled<Thing extends { status: string | undefined }>(
  look: () => Promise<Thing>,
  { onProgress, signal }: BuildProgress,
): Promise<Thing> {
  const deadline = Date.now() + READY_TIMEOUT_MS;
  for (let round = 0; ; await pause(round++, signal)) {
    const thing = await look();
    if (!thing.status?.endsWith("ING")) return thing;
    if (round === 0) onProgress?.(`Waiting for AgentCore, which says ${thing.status}`);
    if (Date.now() > deadline) {
      const message = `AgentCore still says ${thing.status} after 30 minutes. Deploy again to wait on.`;
      throw new TurnholdError("sandbox_unavailable", message);
    }
  }
}

function mustBeReady({ status, failureReason }: { status: string | undefined; failureReason?: string }): void {
  if (status === "READY") return;
  const message = `AgentCore says ${status} (${failureReason ?? "with no reason"}). Mend that and deploy again.`;
  throw new TurnholdError("sandbox_unavailable", message);
}

/** For some seconds after a role is written, the service may still find it missing, or unable to read the image. */
async function onceRoleIsKnown<Result>(
  call: () => Promise<Result>,
  fresh: boolean,
  signal?: AbortSignal,
): Promise<Result> {
  const deadline = Date.now() + (fresh ? ROLE_TIMEOUT_MS : 0);
  for (let round = 2; ; await pause(round++, signal)) {
    try {
      return await call();
    } catch (error) {
      const early = nameOf(error) === "ValidationException" && /role|ECR/i.test(messageOf(error));
      if (!early || Date.now() >= deadline) throw error;
    }
  }
}

export interface RuntimeTarget {
  name: string;
  cpu: Cpu;
  spec: RuntimeSpec;
  containerUri: string;
  existing: AgentRuntime | undefined;
  roleIsFresh: boolean;
}

/** Creates or updates the runtime if it differs, and resolves with its ARN once it can be invoked. */
export async function writeRuntime(
  account: AwsAccount,
  target: RuntimeTarget,
  progress: BuildProgress,
): Promise<string> {
  const { control } = account;
  const { name, cpu, spec, containerUri, existing, roleIsFresh } = target;
  const { onProgress, signal } = progress;
  const wanted = { ...spec, agentRuntimeArtifact: { containerConfiguration: { containerUri } } };

  let agentRuntimeId = existing?.agentRuntimeId;
  if (!existing) {
    onProgress?.(`Creating the runtime ${name}`);
    const cpuConfigurations = cpu === "x64" ? [{ architecture: "X86_64" as const }] : undefined;
    const request = { ...wanted, agentRuntimeName: name, description: "turnhold's computers", cpuConfigurations };
    const creating = onceRoleIsKnown(() => control.createAgentRuntime(request), roleIsFresh, signal);
    ({ agentRuntimeId } = await asking("bedrock-agentcore:CreateAgentRuntime", creating));
  }
  // An update is refused while an earlier change is under way.
  let runtime = await settled(() => getRuntime(account, agentRuntimeId), progress);
  if (!existing) mustBeReady(runtime);

  // Invocations are refused without MMDSv2, which only an update can ask for.
  const complete = { ...wanted, metadataConfiguration: { requireMMDSV2: true } };
  const current = Object.entries(complete).every(([key, value]) =>
    isDeepStrictEqual(runtime[key as keyof AgentRuntime], value),
  );
  if (!current || runtime.status !== "READY") {
    onProgress?.(`Updating the runtime ${name}`);
    const request = {
      ...Object.fromEntries(OTHER_SETTINGS.map((key) => [key, runtime[key]])),
      ...complete,
      agentRuntimeId,
    };
    const updating = onceRoleIsKnown(() => control.updateAgentRuntime(request), roleIsFresh, signal);
    await asking("bedrock-agentcore:UpdateAgentRuntime", updating);
    runtime = await settled(() => getRuntime(account, agentRuntimeId), progress);
    mustBeReady(runtime);
  } else if (existing) onProgress?.(`The runtime ${name} is up to date`);

  const endpoint = { agentRuntimeId, endpointName: "DEFAULT" };
  const action = "bedrock-agentcore:GetAgentRuntimeEndpoint";
  mustBeReady(await settled(() => asking(action, control.getAgentRuntimeEndpoint(endpoint)), progress));
  return String(runtime.agentRuntimeArn);
}
