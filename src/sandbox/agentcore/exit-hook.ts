import { createRequire } from "node:module";
import { ExitHook } from "../exit-hook.js";
import { encodeCall, type RuntimeClient } from "./runtime-client.js";
import { RUNTIME_PACKAGE } from "./sdk.js";
import type { Fence } from "./wire.js";

// Both calls are safe to repeat.
const STOPPER = `
for (const { sdkPath, config, target, payload } of jobs) {
  const client = new (require(sdkPath).BedrockAgentCore)(config);
  client.invokeAgentRuntime({ ...target, contentType: "application/json", payload })
    .then(async ({ response }) => JSON.parse(await response.transformToString()))
    .catch(() => ({}))
    .then(({ refused }) => refused === "stale" || client.stopRuntimeSession(target))
    .catch((error) => error.name === "ResourceNotFoundException" || (process.exitCode = 1));
}`;

export const stopsAtExit = new ExitHook<Fence>({
  source: STOPPER,
  // The rest stays, since it may say where the service is.
  env: () => ({ ...process.env, NODE_OPTIONS: "" }),
  failure: "not every AgentCore session was stopped. The rest end with the runtime's idle timeout.",
});

/** Nothing tells a microVM that its host has gone, and it is paid for until it is stopped. */
export function stopAtExit(fence: Fence, client: RuntimeClient, id: string): void {
  stopsAtExit.add(fence, () => {
    const { accessKeyId, secretAccessKey, sessionToken } = client.lastCredentials ?? {};
    const credentials = { accessKeyId, secretAccessKey, sessionToken };
    return {
      // This throws in a bundled application, where the SDK is not a package that another process could load.
      sdkPath: createRequire(import.meta.url).resolve(RUNTIME_PACKAGE),
      config: { region: client.region, endpoint: client.access.endpoint, credentials },
      target: client.target(id),
      payload: encodeCall({ op: "release", ...fence }),
    };
  });
}
