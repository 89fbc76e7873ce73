import { z } from "zod";
import { GUEST_PROGRAM, GUEST_UID, WORKSPACE_DIR } from "../../core/layout.js";
import { guestEnv } from "../environment.js";
import { MIB, writableDirs } from "../limits.js";
import { INTERPRETER } from "../programs.js";
import { type ComputerIdentity, type ComputerStatus, computerIdOf } from "../provider.js";
import { type DockerClient, read } from "./client.js";
import type { EngineInfo } from "./engine-info.js";
import type { Image } from "./image-labels.js";
import { bridgeName } from "./network.js";
import type { DockerSettings } from "./options.js";
import { forPodman, isVanishing, PODMAN_TMPFS_OWNER } from "./podman.js";

const LABELS = {
  namespace: "turnhold.namespace",
  agentId: "turnhold.agent",
  sessionId: "turnhold.session",
  generation: "turnhold.generation",
  configuration: "turnhold.configuration",
} as const;

const SMALL_MOUNT_BYTES = 64 * MIB;

const TMPFS_OWNER = { Docker: `uid=${GUEST_UID},gid=${GUEST_UID}`, Podman: PODMAN_TMPFS_OWNER };

export function containerSpec(
  identity: ComputerIdentity,
  configuration: string,
  settings: DockerSettings,
  image: Image,
  engine: EngineInfo,
): object {
  // Left alone, each VOLUME of the image would be unbounded space on the engine's disk.
  const volumes = image.volumes.map((path) => ({
    path: path.replace(/\/+$/, ""),
    bytes: SMALL_MOUNT_BYTES,
    mode: "0755",
  }));
  const tmpfs = [...volumes, ...writableDirs(settings)].map(({ path, bytes, mode }) => [
    path,
    `rw,exec,nosuid,nodev,size=${bytes},mode=${mode},${TMPFS_OWNER[engine.product]}`,
  ]);
  const env = Object.entries(guestEnv(image.env, settings.env)).map(([name, value]) => `${name}=${value}`);
  const spec = {
    // By id: the tag may have moved since its volumes were read.
    Image: image.id,
    Entrypoint: [INTERPRETER],
    Cmd: [GUEST_PROGRAM],
    User: `${GUEST_UID}:${GUEST_UID}`,
    WorkingDir: WORKSPACE_DIR,
    Hostname: "computer",
    Env: env,
    Healthcheck: { Test: ["NONE"] },
    // With StdinOnce the guest sees the end of its input when the host's connection closes, however the host died.
    OpenStdin: true,
    StdinOnce: true,
    Labels: {
      [LABELS.namespace]: identity.namespace,
      [LABELS.agentId]: identity.agentId,
      [LABELS.sessionId]: identity.sessionId,
      [LABELS.generation]: String(identity.generation),
      [LABELS.configuration]: configuration,
    },
    HostConfig: {
      Init: true,
      // Stdout is the guest stream: a log driver would copy every prompt and checkpoint to the engine's disk.
      LogConfig: { Type: "none" },
      ReadonlyRootfs: true,
      CapDrop: ["ALL"],
      SecurityOpt: ["no-new-privileges"],
      IpcMode: "private",
      ShmSize: SMALL_MOUNT_BYTES,
      Tmpfs: Object.fromEntries(tmpfs),
      NetworkMode: settings.network === "isolated" ? bridgeName(settings.subnet) : "none",
      // The engine refuses more CPUs than it has, and any CPU limit that it cannot enforce.
      NanoCpus: engine.CpuCfsQuota ? Math.round(Math.min(settings.cpus, engine.NCPU) * 1e9) : 0,
      Memory: settings.memoryBytes,
      MemorySwap: settings.memoryBytes,
      PidsLimit: settings.maxProcesses,
      Ulimits: [{ Name: "core", Soft: 0, Hard: 0 }],
    },
  };
  if (engine.product === "Podman") return forPodman(spec, settings, engine);
  // A name without a value removes what Docker would add.
  return "HOSTNAME" in settings.env ? spec : { ...spec, Env: [...env, "HOSTNAME"] };
}

const labels = z.record(z.string(), z.string()).nullish();
const inspected = z.object({
  Id: z.string(),
  Config: z.object({ Labels: labels }),
  State: z.object({ Status: z.string(), OOMKilled: z.boolean(), ExitCode: z.number() }),
});
const listed = z.array(z.object({ Names: z.array(z.string()).nullish(), Labels: labels, State: z.string() }));

export interface Container {
  dockerId: string;
  /** Undefined if the container is not a computer of turnhold's. */
  status: ComputerStatus | undefined;
  configuration: string | undefined;
  exitCode: number;
  outOfMemory: boolean;
}

export async function inspectContainer(
  client: DockerClient,
  name: string,
  signal?: AbortSignal,
): Promise<Container | undefined> {
  const reply = await client.call("GET", `/containers/${encodeURIComponent(name)}/json`, { signal });
  if (reply.status === 404 || isVanishing(reply)) return undefined;
  const { Id, Config, State } = read(reply, inspected, "inspect a container");
  return {
    dockerId: Id,
    status: statusOf(name, Config.Labels ?? {}, State.Status),
    configuration: Config.Labels?.[LABELS.configuration],
    exitCode: State.ExitCode,
    outOfMemory: State.OOMKilled,
  };
}

export async function listComputers(
  client: DockerClient,
  namespace: string,
  signal?: AbortSignal,
): Promise<ComputerStatus[]> {
  const filters = JSON.stringify({ label: [`${LABELS.namespace}=${namespace}`] });
  const reply = await client.call("GET", "/containers/json", { query: { all: "1", filters }, signal });
  return read(reply, listed, "list its containers").flatMap(({ Names, Labels, State }) =>
    (Names ?? []).flatMap((name) => statusOf(name.slice(1), Labels ?? {}, State) ?? []),
  );
}

/** A container is ours only if its labels give its name. */
function statusOf(name: string, labels: Record<string, string>, reported: string): ComputerStatus | undefined {
  const identity = {
    namespace: labels[LABELS.namespace] ?? "",
    agentId: labels[LABELS.agentId] ?? "",
    sessionId: labels[LABELS.sessionId] ?? "",
    generation: Number(labels[LABELS.generation]),
  };
  if (computerIdOf(identity) !== name) return undefined;
  // Podman's word for one that has been attached to and not yet started.
  const state = reported === "initialized" ? "created" : reported;
  const alive = state === "created" || state === "running" || state === "paused";
  return { ...identity, id: name, state: alive ? state : "stopped" };
}
