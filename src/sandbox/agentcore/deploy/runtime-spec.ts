import type * as Control from "@aws-sdk/client-bedrock-agentcore-control";
import { TurnholdError } from "../../../core/errors.js";
import type { Cpu } from "../../docker/harness-staging.js";
import { DEFAULT_LIFECYCLE, LIFECYCLE_VARIABLES } from "../wire.js";
import type { DeploySettings } from "./settings.js";

export type AgentRuntime = Control.GetAgentRuntimeResponse;

/** All that a deployment decides about a runtime, but for its image. */
export interface RuntimeSpec {
  roleArn: string;
  platformVersion: string;
  networkConfiguration: Control.NetworkConfiguration;
  protocolConfiguration: Control.ProtocolConfiguration;
  lifecycleConfiguration: { idleRuntimeSessionTimeout: number; maxLifetime: number };
  environmentVariables: Record<string, string>;
}

const invalid = (message: string): TurnholdError => new TurnholdError("invalid_settings", message);

export function cpuFor({ arch, name }: DeploySettings, existing: AgentRuntime | undefined): Cpu {
  if (!existing) return arch ?? "arm64";
  const fixed = existing.cpuConfigurations?.[0]?.architecture === "X86_64" ? "x64" : "arm64";
  if (!arch || arch === fixed) return fixed;
  throw invalid(`The runtime ${name} is ${fixed}, and AgentCore cannot change that. Choose another --name.`);
}

function networkFor(settings: DeploySettings, existing: AgentRuntime | undefined): Control.NetworkConfiguration {
  // A flag that was forgotten must not move a runtime out of its VPC.
  const { subnets, securityGroups } = settings.subnets
    ? settings
    : (existing?.networkConfiguration?.networkModeConfig ?? {});
  if (settings.public || !subnets) return { networkMode: "PUBLIC" };
  return { networkMode: "VPC", networkModeConfig: { subnets, securityGroups } };
}

export function specFor(settings: DeploySettings, existing: AgentRuntime | undefined, ownRoleArn: string): RuntimeSpec {
  if (existing && !existing.environmentVariables?.[LIFECYCLE_VARIABLES.idleSeconds]) {
    throw invalid(`A runtime named ${settings.name} exists that is not turnhold's. Choose another --name.`);
  }
  const needsV2 = cpuFor(settings, existing) === "x64";
  // Always said: the service's default differs between regions.
  const platformVersion = settings.platformVersion ?? existing?.platformVersion ?? (needsV2 ? "V2" : "V1");
  if (needsV2 && platformVersion === "V1") throw invalid("x64 needs --platform-version V2.");

  const before = existing?.lifecycleConfiguration;
  const maxLifetime = settings.maxLifetime ?? before?.maxLifetime ?? DEFAULT_LIFECYCLE.maxSeconds;
  const idle =
    settings.idleTimeout ?? Math.min(before?.idleRuntimeSessionTimeout ?? DEFAULT_LIFECYCLE.idleSeconds, maxLifetime);
  if (idle > maxLifetime) throw invalid(`--idle-timeout cannot be above the maximum lifetime, ${maxLifetime}.`);
  return {
    roleArn: settings.roleArn ?? existing?.roleArn ?? ownRoleArn,
    platformVersion,
    networkConfiguration: networkFor(settings, existing),
    protocolConfiguration: { serverProtocol: "HTTP" },
    lifecycleConfiguration: { idleRuntimeSessionTimeout: idle, maxLifetime },
    environmentVariables: {
      ...existing?.environmentVariables,
      [LIFECYCLE_VARIABLES.idleSeconds]: String(idle),
      [LIFECYCLE_VARIABLES.maxSeconds]: String(maxLifetime),
    },
  };
}
