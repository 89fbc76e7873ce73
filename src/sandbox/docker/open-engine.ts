import { DockerClient } from "./client.js";
import { endpointsFor } from "./endpoint.js";
import { describeEngine, type EngineInfo } from "./engine-info.js";

export interface OpenEngine {
  client: DockerClient;
  info: EngineInfo;
}

/** By endpoints. A factory may make a sandbox for each request, and a client's idle sockets are never closed. */
const engines = new Map<string, Promise<OpenEngine>>();

async function open(host: string | undefined): Promise<OpenEngine> {
  const client = await DockerClient.open(host);
  try {
    return { client, info: await describeEngine(client) };
  } catch (error) {
    client.close();
    throw error;
  }
}

/** This process's one connection to an engine. A failure is not remembered. */
export function openEngine(host: string | undefined): Promise<OpenEngine> {
  const key = JSON.stringify(endpointsFor(host));
  const known = engines.get(key);
  if (known) return known;
  const opening = open(host);
  engines.set(key, opening);
  opening.catch(() => engines.delete(key));
  return opening;
}
