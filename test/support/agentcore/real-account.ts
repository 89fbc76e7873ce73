// Real microVMs in the place of containers. Calls still pass through the stand-in, since tests need its inventory.
import { BedrockAgentCore } from "@aws-sdk/client-bedrock-agentcore";
import { AwsError } from "./aws.js";
import type { MicroVm } from "./service.js";

/** `exported` is what `aws configure export-credentials` prints. No other source of credentials is ever tried. */
export function realAccount(agentRuntimeArn: string, exported: string | undefined, endpoint: string | undefined) {
  const { AccessKeyId, SecretAccessKey, SessionToken } = JSON.parse(exported || "{}");
  if (!AccessKeyId) throw new Error('Set TURNHOLD_TEST_AWS_CREDENTIALS="$(aws configure export-credentials)"');
  const client = new BedrockAgentCore({
    region: agentRuntimeArn.split(":")[3],
    credentials: { accessKeyId: AccessKeyId, secretAccessKey: SecretAccessKey, sessionToken: SessionToken },
    endpoint,
    maxAttempts: 1,
  });
  const passOn = (error) => {
    throw new AwsError(error.$metadata?.httpStatusCode ?? 502, error.name, error.message);
  };

  return async (runtimeSessionId): Promise<MicroVm> => {
    const target = { agentRuntimeArn, runtimeSessionId, qualifier: "DEFAULT" };
    const json = "application/json";
    return {
      invoke: (payload) =>
        client
          .invokeAgentRuntime({ ...target, contentType: json, accept: json, payload })
          .then(async ({ response }) => Buffer.from(await response.transformToByteArray()), passOn),
      stop: async () => {
        await client
          .stopRuntimeSession(target)
          .catch((error) => error.$metadata?.httpStatusCode === 404 || passOn(error));
      },
    };
  };
}
