import type { BedrockAgentCoreControl } from "@aws-sdk/client-bedrock-agentcore-control";
import type { ECR } from "@aws-sdk/client-ecr";
import type { IAM } from "@aws-sdk/client-iam";
import { messageOf, TurnholdError } from "../../../core/errors.js";
import { CREDENTIALS_REMEDY, lacksCredentials, loadSdk, nameOf, statusOf } from "../sdk.js";

const PACKAGES = ["bedrock-agentcore-control", "ecr", "iam", "sts"].map((name) => `@aws-sdk/client-${name}`);

const TIMEOUTS = { connectionTimeout: 10_000, requestTimeout: 60_000, throwOnRequestTimeout: true };

/** Where a deployment goes. */
export interface Place {
  partition: string;
  region: string;
  accountId: string;
}

export interface AwsAccount extends Place {
  control: BedrockAgentCoreControl;
  ecr: ECR;
  iam: IAM;
}

function remedyFor(error: unknown, action: string): string {
  const name = nameOf(error);
  if (lacksCredentials(error) || /ExpiredToken|InvalidClientToken|UnrecognizedClient|Signature/.test(name)) {
    return CREDENTIALS_REMEDY;
  }
  if (/AccessDenied/.test(name)) return `Allow ${action}; docs/agentcore.md lists all that a deployment needs.`;
  if (/Quota|LimitExceeded/.test(name)) return "Raise that quota, or delete what is no longer used.";
  if (statusOf(error) === undefined) return "Check the network, and that AgentCore is offered in this region.";
  return "Mend that and deploy again: what is already done is kept.";
}

/** `action` is the permission that the call needs. A failure with one of the names in `absent` gives undefined. */
export function asking<Result>(action: string, call: Promise<Result>): Promise<Result>;
export function asking<Result>(action: string, call: Promise<Result>, absent: string[]): Promise<Result | undefined>;
export function asking<Result>(action: string, call: Promise<Result>, absent?: string[]): Promise<Result | undefined> {
  return call.catch((error: unknown) => {
    if (absent?.includes(nameOf(error))) return undefined;
    const message = `${action} failed (${nameOf(error)}: ${messageOf(error)}). ${remedyFor(error, action)}`;
    throw new TurnholdError("sandbox_unavailable", message, { cause: error });
  });
}

/** The SDK finds credentials, and the region if none is given, in its usual places. Without credentials: the region alone. */
export async function openAccount(
  wanted: string | undefined,
  optional: boolean,
): Promise<AwsAccount | { region: string }> {
  const [{ BedrockAgentCoreControl }, { ECR }, { IAM }, { STS }] = await loadSdk("Deploying", PACKAGES, () =>
    Promise.all([
      import("@aws-sdk/client-bedrock-agentcore-control"),
      import("@aws-sdk/client-ecr"),
      import("@aws-sdk/client-iam"),
      import("@aws-sdk/client-sts"),
    ]),
  );
  const sts = new STS({ region: wanted, requestHandler: TIMEOUTS });
  const region = await sts.config.region().catch(() => {
    throw new TurnholdError("invalid_settings", "No AWS region is set. Pass --region, or set AWS_REGION.");
  });
  const missing = optional ? ["CredentialsProviderError"] : [];
  const caller = await asking("sts:GetCallerIdentity", sts.getCallerIdentity({}), missing);
  if (!caller) return { region };
  const config = { region, credentials: sts.config.credentials, requestHandler: TIMEOUTS };
  return {
    partition: String(caller.Arn?.split(":")[1]),
    region,
    accountId: String(caller.Account),
    control: new BedrockAgentCoreControl(config),
    ecr: new ECR(config),
    iam: new IAM(config),
  };
}
