import { ExitHook } from "../exit-hook.js";
import type { DockerClient } from "./client.js";

const REMOVER = `
for (const { secure, request } of jobs) {
  require(secure ? "node:https" : "node:http")
    .request({ ...request, method: "DELETE", agent: false }, (response) => {
      if (response.resume().statusCode >= 500) process.exitCode = 1;
    })
    .on("error", () => (process.exitCode = 1))
    .end();
}`;

/** By Docker's id, not by name: a name may since have passed to another process's computer. */
export const removalsAtExit = new ExitHook<string>({
  source: REMOVER,
  env: () => ({ NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS }),
  failure: "Docker did not remove every computer. See: docker ps --all --filter label=turnhold.namespace",
});

/** A frozen guest cannot notice that its host has gone, and one that does notice leaves a stopped container. */
export function removeAtExit(client: DockerClient, dockerId: string): void {
  removalsAtExit.add(dockerId, () => {
    const { endpoint, prefix } = client;
    const path = `${prefix}/containers/${dockerId}?force=1&v=1`;
    return { secure: Boolean(endpoint.tls), request: { ...endpoint.address, ...endpoint.tls, path } };
  });
}
