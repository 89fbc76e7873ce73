import type { Cpu } from "../../docker/harness-staging.js";
import type { AwsAccount, Place } from "./account.js";
import {
  arnOf,
  callerPolicy,
  executionPolicy,
  type Policy,
  repositoryName,
  roleName,
  trustPolicy,
} from "./policies.js";
import { findRepository } from "./repository.js";
import { type ResourceChange, surveyRole } from "./role.js";
import { findRuntime } from "./runtime.js";
import { type AgentRuntime, cpuFor, type RuntimeSpec, specFor } from "./runtime-spec.js";
import type { DeploySettings } from "./settings.js";

export interface Plan {
  place: Place;
  cpu: Cpu;
  repositoryUri: string | undefined;
  /** Undefined if the role is the user's own. */
  role: ResourceChange | undefined;
  existing: AgentRuntime | undefined;
  spec: RuntimeSpec;
}

/** Only reads. Whatever can be refused is refused here, before the long build. Without an account, all is taken as new. */
export async function makePlan(settings: DeploySettings, place: Place, account: AwsAccount | undefined): Promise<Plan> {
  const { name } = settings;
  const existing = account && (await findRuntime(account, name));
  const ownRoleArn = arnOf(place, "iam", `role/${roleName(place, name)}`);
  const spec = specFor(settings, existing, ownRoleArn);
  const surveyed = async (): Promise<ResourceChange> => (account ? surveyRole(account, name) : "create");
  return {
    place,
    cpu: cpuFor(settings, existing),
    repositoryUri: account && (await findRepository(account, repositoryName(name))),
    role: !settings.roleArn && spec.roleArn === ownRoleArn ? await surveyed() : undefined,
    existing,
    spec,
  };
}

export function describePlan({ name, image }: DeploySettings, plan: Plan): string {
  const { place, cpu, spec } = plan;
  const { idleRuntimeSessionTimeout, maxLifetime } = spec.lifecycleConfiguration;
  const vpc = spec.networkConfiguration.networkModeConfig;
  return [
    `Account     ${place.accountId} in ${place.region}`,
    `Image       ${image ? `add the root server to ${image}` : "build"} (${cpu}), and push it if it is new`,
    `Repository  ${plan.repositoryUri ? "keep" : "create"} ${repositoryName(name)}`,
    `Role        ${plan.role ?? "use"} ${spec.roleArn}`,
    `Runtime     ${plan.existing ? "update, if it differs," : "create"} ${name} on platform ${spec.platformVersion}`,
    `Network     ${vpc ? `VPC: ${[vpc.subnets, vpc.securityGroups].flat().join(" ")}` : "PUBLIC"}`,
    `Sessions    end after ${idleRuntimeSessionTimeout} s idle, or ${maxLifetime} s in all`,
  ].join("\n");
}

export function describePolicies({ name }: DeploySettings, { place, existing }: Plan): string {
  const runtimeArn = existing?.agentRuntimeArn ?? arnOf(place, "bedrock-agentcore", `runtime/${name}-*`);
  const policies: [string, Policy][] = [
    ["The role's trust policy", trustPolicy(place)],
    ["The role's permissions, which any code in a computer can use", executionPolicy(place, name)],
    ["What your application needs (not created for you)", callerPolicy(runtimeArn)],
  ];
  return policies.map(([title, policy]) => `${title}:\n${JSON.stringify(policy, undefined, 2)}`).join("\n\n");
}
