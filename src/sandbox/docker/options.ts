import { z } from "zod";
import {
  type AllowedHosts,
  byteCount,
  GIB,
  MIB,
  networkSchema,
  type SandboxOptions,
  sandboxOptionsShape,
} from "../limits.js";
import { DEFAULT_IMAGE, imageReference } from "./image-labels.js";

/**
 * @example
 * const options: DockerSandboxOptions = { network: "isolated", memoryBytes: 8 * 2 ** 30 };
 */
export interface DockerSandboxOptions extends SandboxOptions {
  /** Made by `turnhold image build`. Default `"turnhold-sandbox:local"`. */
  image?: string;
  /** The engine, written as in DOCKER_HOST. Default: DOCKER_HOST, the current context, then the usual sockets. */
  host?: string;
  /**
   * Default `"none"`; the harness reaches its model all the same. `{ allow }` adds a proxy to the hosts listed.
   * `"isolated"` is a bridge on which computers cannot reach each other, but can reach all that the engine's host can:
   * the internet, its LAN, a cloud metadata service.
   */
  network?: "none" | "isolated" | AllowedHosts;
  /** The isolated bridge's IPv4 range, such as `"10.213.0.0/24"`. Default: the engine chooses. */
  subnet?: string;
  /** Default 2, and at most what the engine has. */
  cpus?: number;
  /** Default 4 GiB, with no swap. Files in /workspace, /runtime, HOME and /tmp count against it. */
  memoryBytes?: number;
  /** Default 1,024. Threads count. */
  maxProcesses?: number;
}

function isUsableRange(cidr: string): boolean {
  const [address = "", bits] = cidr.split("/");
  const start = address.split(".").reduce((sum, part) => sum * 256 + Number(part), 0);
  return Number(bits) >= 8 && Number(bits) <= 30 && start % 2 ** (32 - Number(bits)) === 0;
}

/** @internal */
export const dockerOptionsSchema = z
  .strictObject({
    ...sandboxOptionsShape,
    image: imageReference.default(DEFAULT_IMAGE),
    host: z.string().min(1).optional(),
    network: networkSchema("none", "isolated").default("none"),
    subnet: z
      .cidrv4({ abort: true })
      .refine(isUsableRange, "must be a range's first address with /8 to /30, such as 10.213.0.0/24")
      .optional(),
    cpus: z.number().min(0.01).default(2),
    memoryBytes: byteCount.min(64 * MIB, "must be at least 64 MiB, or the guest cannot start").default(4 * GIB),
    maxProcesses: z.int().min(32, "must be at least 32: the guest's threads count").default(1024),
  })
  .refine(({ network, subnet }) => !subnet || network === "isolated", {
    path: ["subnet"],
    message: 'needs network: "isolated"',
  });

/** @internal Those that shape a computer. */
export type DockerSettings = Omit<z.output<typeof dockerOptionsSchema>, "host">;
