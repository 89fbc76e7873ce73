import type { Place } from "./account.js";

export interface Policy {
  Version: "2012-10-17";
  Statement: object[];
}

const policy = (...Statement: object[]): Policy => ({ Version: "2012-10-17", Statement });
const allow = (Action: string[], ...Resource: string[]): object => ({ Effect: "Allow", Action, Resource });

export const repositoryName = (name: string): string => `turnhold-agentcore/${name}`;

/** Roles are global, and this one's policy is for one region. */
export const roleName = ({ region }: Place, name: string): string => `turnhold-${region}-${name}`;

export function arnOf({ partition, region, accountId }: Place, service: string, resource: string): string {
  return `arn:${partition}:${service}:${service === "iam" ? "" : region}:${accountId}:${resource}`;
}

export function trustPolicy(place: Place): Policy {
  return policy({
    Effect: "Allow",
    Principal: { Service: "bedrock-agentcore.amazonaws.com" },
    Action: "sts:AssumeRole",
    Condition: {
      StringEquals: { "aws:SourceAccount": place.accountId },
      ArnLike: { "aws:SourceArn": arnOf(place, "bedrock-agentcore", "*") },
    },
  });
}

/** Any code in a microVM can use this, so it has only what the service needs to start one: the image, and a log. */
export function executionPolicy(place: Place, name: string): Policy {
  const logs = arnOf(place, "logs", `log-group:/aws/bedrock-agentcore/runtimes/${name}-*`);
  return policy(
    allow(["ecr:GetAuthorizationToken"], "*"),
    allow(
      ["ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"],
      arnOf(place, "ecr", `repository/${repositoryName(name)}`),
    ),
    allow(["logs:CreateLogGroup", "logs:DescribeLogStreams", "logs:CreateLogStream", "logs:PutLogEvents"], logs),
  );
}

/** For the application that uses `AgentCoreSandbox`. */
export function callerPolicy(runtimeArn: string): Policy {
  const actions = ["bedrock-agentcore:InvokeAgentRuntime", "bedrock-agentcore:StopRuntimeSession"];
  return policy(allow(actions, runtimeArn, `${runtimeArn}/runtime-endpoint/DEFAULT`));
}
