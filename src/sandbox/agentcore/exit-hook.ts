import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";
import { encodeCall, type RuntimeClient } from "./runtime-client.js";
import { RUNTIME_PACKAGE } from "./sdk.js";
import type { Fence } from "./wire.js";

const EXIT_TIMEOUT_MS = 15_000;

// An 'exit' listener cannot wait, so a second Node makes the calls. Both are safe to repeat.
const STOPPER = `
const { sdkPath, sessions } = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
const sdk = require(sdkPath);
for (const { config, target, payload } of sessions) {
  const client = new sdk.BedrockAgentCore(config);
  client.invokeAgentRuntime({ ...target, contentType: "application/json", payload })
    .then(async ({ response }) => JSON.parse(await response.transformToString()))
    .catch(() => ({}))
    .then(({ refused }) => refused === "stale" || client.stopRuntimeSession(target))
    .catch((error) => error.name === "ResourceNotFoundException" || (process.exitCode = 1));
}`;

const held = new Map<Fence, { client: RuntimeClient; id: string }>();

function stopAll(): void {
  const sessions = [...held].map(([fence, { client, id }]) => {
    const { accessKeyId, secretAccessKey, sessionToken } = client.lastCredentials ?? {};
    const credentials = { accessKeyId, secretAccessKey, sessionToken };
    return {
      config: { region: client.region, endpoint: client.access.endpoint, credentials },
      target: client.target(id),
      payload: encodeCall({ op: "release", ...fence }),
    };
  });
  try {
    const sdkPath = createRequire(import.meta.url).resolve(RUNTIME_PACKAGE);
    const { status } = spawnSync(process.execPath, ["--eval", STOPPER], {
      input: JSON.stringify({ sdkPath, sessions }),
      // The rest stays, since it may say where the service is.
      env: { ...process.env, NODE_OPTIONS: "" },
      timeout: EXIT_TIMEOUT_MS,
    });
    if (status === 0) return;
  } catch {
    // In a bundled application the SDK is not a package that another process could load.
  }
  console.error("turnhold: not every AgentCore session was stopped. The rest end with the runtime's idle timeout.");
}

/** Nothing tells a microVM that its host has gone, and it is paid for until it is stopped. */
export function stopAtExit(fence: Fence, client: RuntimeClient, id: string): void {
  if (held.size === 0) process.on("exit", stopAll);
  held.set(fence, { client, id });
}

export function cancelStopAtExit(fence: Fence): void {
  held.delete(fence);
  if (held.size === 0) process.off("exit", stopAll);
}
