import { messageOf, TransientError, TurnholdError } from "../../core/errors.js";
import { CREDENTIALS_REMEDY, lacksCredentials, nameOf, statusOf } from "./sdk.js";

export const REDEPLOY = "turnhold agentcore deploy";

export function incompatible(runtimeArn: string): TurnholdError {
  return new TurnholdError(
    "guest_incompatible",
    `The runtime ${runtimeArn} does not run the image of this version of turnhold. Run: ${REDEPLOY}`,
  );
}

function remedyFor(error: unknown, runtimeArn: string, qualifier: string): string {
  const status = statusOf(error);
  if (lacksCredentials(error)) return CREDENTIALS_REMEDY;
  if (status === undefined) return "Check the network, and `endpoint` if it is set.";
  if (status === 402) return "Raise the quota of sessions, or lower queue.maxConcurrency and maxWarmComputers.";
  if (status === 401 || status === 403) {
    return (
      "Check that the credentials are current, and allow bedrock-agentcore:InvokeAgentRuntime and StopRuntimeSession " +
      `on ${runtimeArn} and on its /runtime-endpoint/${qualifier}.`
    );
  }
  if (status === 404) return `Check runtimeArn and qualifier, or create the runtime with: ${REDEPLOY}`;
  if (status === 429) return "Raise the quota, or lower maxCallsPerSecond or queue.maxConcurrency.";
  if (status === 400 || status === 424 || status === 504) {
    const group = `/aws/bedrock-agentcore/runtimes/${runtimeArn.split("/")[1]}-${qualifier}`;
    return `Read the CloudWatch log group ${group}, or mend the runtime with: ${REDEPLOY}`;
  }
  return "Try again later.";
}

/** No answer, a fault of the service, throttling, or a quota of sessions that is used up. 504 is the container's fault. */
function mayPass(error: unknown): boolean {
  const status = statusOf(error);
  return status === undefined ? !lacksCredentials(error) : [402, 429, 500, 502, 503].includes(status);
}

/** The error for a call that will not be tried again. `action` completes "AgentCore failed to …". */
export function unavailable(action: string, error: unknown, runtimeArn: string, qualifier: string): TurnholdError {
  const cause = statusOf(error) ? `${nameOf(error)}: ${messageOf(error)}` : messageOf(error);
  const message = `AgentCore failed to ${action} (${cause}). ${remedyFor(error, runtimeArn, qualifier)}`;
  return new (mayPass(error) ? TransientError : TurnholdError)("sandbox_unavailable", message, { cause: error });
}
