import { spawnSync } from "node:child_process";
import type { DockerClient } from "./client.js";

const EXIT_TIMEOUT_MS = 15_000;

// An 'exit' listener cannot wait, and Node has no synchronous HTTP, so a second Node makes the calls.
const REMOVER = `
for (const { secure, request } of JSON.parse(require("node:fs").readFileSync(0, "utf8"))) {
  require(secure ? "node:https" : "node:http")
    .request({ ...request, method: "DELETE", agent: false }, (response) => {
      if (response.resume().statusCode >= 500) process.exitCode = 1;
    })
    .on("error", () => (process.exitCode = 1))
    .end();
}`;

/** By Docker's id, not by name: a name may since have passed to another process's computer. */
const connected = new Map<string, DockerClient>();

function removeAll(): void {
  const calls = [...connected].map(([dockerId, { endpoint, prefix }]) => ({
    secure: Boolean(endpoint.tls),
    request: { ...endpoint.address, ...endpoint.tls, path: `${prefix}/containers/${dockerId}?force=1&v=1` },
  }));
  // An empty environment, so that NODE_OPTIONS loads nothing of the application.
  const { status } = spawnSync(process.execPath, ["--eval", REMOVER], {
    input: JSON.stringify(calls),
    env: { NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS },
    timeout: EXIT_TIMEOUT_MS,
  });
  if (status === 0) return;
  console.error(
    "turnhold: Docker did not remove every computer. See: docker ps --all --filter label=turnhold.namespace",
  );
}

/** A frozen guest cannot notice that its host has gone, and one that does notice leaves a stopped container. */
export function removeAtExit(client: DockerClient, dockerId: string): void {
  if (connected.size === 0) process.on("exit", removeAll);
  connected.set(dockerId, client);
}

export function cancelRemovalAtExit(dockerId: string): void {
  connected.delete(dockerId);
  if (connected.size === 0) process.off("exit", removeAll);
}
