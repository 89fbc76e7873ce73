import { randomUUID } from "node:crypto";
import { messageOf } from "../../core/errors.js";
import type { Sandbox } from "../sandbox.js";
import { DockerClient } from "./client.js";
import { describeEngine } from "./engine-info.js";

export type DockerProbe =
  { ok: true; description: string; product: DockerClient["product"] } | { ok: false; reason: string };

const TRIAL_TIMEOUT_MS = 60_000;

/** Whether an engine answers, or the reason and remedy. Never rejects. */
export async function probeDocker(host?: string): Promise<DockerProbe> {
  let client: DockerClient | undefined;
  try {
    client = await DockerClient.open(host);
    const { Architecture } = await describeEngine(client, AbortSignal.timeout(10_000));
    return {
      ok: true,
      product: client.product,
      description: `${client.product} ${client.engineVersion} (${Architecture}) at ${client.endpoint.url}`,
    };
  } catch (error) {
    return { ok: false, reason: messageOf(error) };
  } finally {
    client?.close();
  }
}

/** Starts and removes one computer. An engine that answers may still lack an init program, or cgroups that work. */
export async function tryComputer(sandbox: Sandbox): Promise<void> {
  const name = { namespace: "check", sessionId: randomUUID() };
  const computer = await sandbox.create(name, { signal: AbortSignal.timeout(TRIAL_TIMEOUT_MS) });
  await computer.destroy();
}
