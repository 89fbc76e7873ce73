// Where Podman's version of the Engine API needs something other than Docker's.
import { TurnholdError } from "../../core/errors.js";
import { type DockerReply, reasonIn } from "./client.js";
import type { EngineInfo } from "./engine-info.js";
import type { DockerSettings } from "./options.js";

/** Podman refuses `uid` and `gid`, and takes them from the user for `U`. It would also copy the image's files in. */
export const PODMAN_TMPFS_OWNER = "U,notmpcopyup";

/** Docker answers 409 for a name that is taken. */
export const isNameTaken = (reply: DockerReply): boolean =>
  reply.status === 500 && /already in use/.test(reasonIn(reply));

/** Docker answers 404 for a container that was removed while it was being looked at. */
export const isVanishing = (reply: DockerReply): boolean =>
  reply.status === 500 && /no such container|already been removed/.test(reasonIn(reply));

/** A removal fails if the guest exits, or another removal ends, while it is under way. The next one succeeds. */
export const isEnding = (reply: DockerReply): boolean =>
  isVanishing(reply) || (reply.status === 500 && /state improper/.test(reasonIn(reply)));

/** Podman's bridges cannot keep their containers apart. So each computer gets a network of its own, in user space. */
export function isolatedNetwork({ subnet }: DockerSettings, { Rootless, ServerVersion }: EngineInfo): string {
  if (subnet) throw new TurnholdError("sandbox_unavailable", "On Podman, computers share no bridge. Remove subnet.");
  return Rootless && Number.parseInt(ServerVersion, 10) >= 5 ? "pasta" : "slirp4netns";
}

/** A container's spec for Docker, adapted. */
export function forPodman(
  spec: { HostConfig: { Tmpfs: object } },
  settings: DockerSettings,
  engine: EngineInfo,
): object {
  return {
    ...spec,
    // Podman's own variables, and those in the host's containers.conf. The spec repeats the image's.
    UnsetEnvAll: true,
    // A removal first sends this signal and waits 10 s, and the guest ignores SIGTERM.
    StopSignal: "SIGKILL",
    HostConfig: {
      ...spec.HostConfig,
      // Beside a read-only root, Podman mounts one here that is open to all and has no bound.
      Tmpfs: { "/var/tmp": "ro,notmpcopyup", ...spec.HostConfig.Tmpfs },
      // Given any, Podman drops those that it is configured with, for limits that its service may have no right to set.
      Ulimits: undefined,
      ...(settings.network === "isolated" && { NetworkMode: isolatedNetwork(settings, engine) }),
    },
  };
}
