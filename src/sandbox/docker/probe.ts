import { messageOf } from "../../protocol/errors.js";
import { DockerClient } from "./client.js";
import { describeEngine } from "./engine-info.js";

export type DockerProbe = { ok: true; description: string } | { ok: false; reason: string };

/** Whether an engine answers, or the reason and remedy. Never rejects. */
export async function probeDocker(host?: string): Promise<DockerProbe> {
  let client: DockerClient | undefined;
  try {
    client = await DockerClient.open(host);
    const { Architecture } = await describeEngine(client, AbortSignal.timeout(10_000));
    return { ok: true, description: `Docker ${client.engineVersion} (${Architecture}) at ${client.endpoint.url}` };
  } catch (error) {
    return { ok: false, reason: messageOf(error) };
  } finally {
    client?.close();
  }
}
