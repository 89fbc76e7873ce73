import { z } from "zod";
import { TurnholdError } from "../../core/errors.js";
import { type DockerClient, read } from "./client.js";

const engineInfo = z.object({
  ID: z.string(),
  Name: z.string(),
  DockerRootDir: z.string(),
  OSType: z.string(),
  Architecture: z.string(),
  NCPU: z.number(),
  MemTotal: z.number(),
  CpuCfsQuota: z.boolean().default(true),
  ServerVersion: z.string().default(""),
  CgroupVersion: z.string().optional(),
  /** Only Podman says. */
  Rootless: z.boolean().default(false),
});

export type EngineInfo = z.output<typeof engineInfo> & Pick<DockerClient, "product">;

export async function describeEngine(client: DockerClient, signal?: AbortSignal): Promise<EngineInfo> {
  const info = read(await client.call("GET", "/info", { signal }), engineInfo, "describe itself");
  const { product } = client;
  // Podman makes up another ID for each answer.
  if (info.OSType === "linux") return { ...info, product, ID: product === "Podman" ? "" : info.ID };
  throw new TurnholdError(
    "sandbox_unavailable",
    `Docker at ${client.endpoint.url} runs ${info.OSType} containers. Switch it to Linux containers.`,
  );
}
