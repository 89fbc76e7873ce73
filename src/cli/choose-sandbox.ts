import { messageOf, TurnholdError } from "../core/errors.js";
import { buildImage, imageState, rebuildImage } from "../sandbox/docker/image.js";
import { DEFAULT_IMAGE } from "../sandbox/docker/image-labels.js";
import { DockerSandbox } from "../sandbox/docker/index.js";
import { probeDocker, tryComputer } from "../sandbox/docker/probe.js";
import { LocalSandbox } from "../sandbox/local/index.js";
import { probeLocal } from "../sandbox/local/probe.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { ensure } from "./setup/ensure.js";
import { note } from "./terminal.js";

export interface SandboxFlags {
  sandbox?: "docker" | "local" | "none";
  image?: string;
  network?: "none" | "isolated";
  allowHost?: string[];
}

function unavailable(message: string): TurnholdError {
  return new TurnholdError("sandbox_unavailable", message);
}

async function prepareImage(tag: string): Promise<void> {
  const state = await imageState({ tag });
  if (state === "current") return;
  // An image that the user named is theirs to build: they may want a base or packages of their own.
  if (tag !== DEFAULT_IMAGE) return;
  note(
    state === "missing" ? `Building the image ${tag}. This takes a few minutes, once.` : `Updating the image ${tag}.`,
  );
  await (state === "missing" ? buildImage : rebuildImage)({ tag, onProgress: note });
}

/** Takes an engine that can run computers, else bubblewrap, and says which. It never falls back to no sandbox. */
export async function chooseSandbox(
  { sandbox: wanted, image, network, allowHost }: SandboxFlags,
  { mayBeDown = false } = {},
): Promise<Sandbox | undefined> {
  const listed = allowHost && { allow: allowHost };
  if (listed && (wanted === "none" || network === "isolated")) {
    throw new TurnholdError("invalid_settings", "--allow-host is for a sandbox with no network of its own.");
  }
  const needsDocker = image !== undefined || network === "isolated";
  if (needsDocker && wanted && wanted !== "docker") {
    throw new TurnholdError("invalid_settings", `--image and --network are for Docker, not for --sandbox ${wanted}.`);
  }
  if (wanted === "none") {
    note(`Sandbox: none. The agent works in ${process.cwd()} as you, and nothing is rolled back.`);
    return undefined;
  }
  const docker = wanted === "local" ? undefined : await probeDocker();
  const hasChoice = wanted !== "docker" && !needsDocker && process.platform === "linux";
  let reason = docker?.ok ? undefined : docker?.reason;
  if (docker?.ok) {
    note(`Sandbox: ${docker.description}`);
    const sandbox = new DockerSandbox({ image, network: listed ?? network });
    try {
      await prepareImage(image ?? DEFAULT_IMAGE);
      if (hasChoice) await tryComputer(sandbox);
      return sandbox;
    } catch (error) {
      if (!hasChoice) throw error;
      reason = `${docker.product} cannot run computers. ${messageOf(error)}`;
      note(reason);
    }
  }
  // A server's own check tells an outage, which it waits out, from a wrong address.
  if (reason && !hasChoice && mayBeDown) return new DockerSandbox({ image, network: listed ?? network });
  if (reason && !hasChoice) throw unavailable(reason);
  await ensure(["bubblewrap"]);
  const local = await probeLocal();
  if (!local.ok) throw unavailable(reason ? `No sandbox works here.\n  ${reason}\n  ${local.reason}` : local.reason);
  note(
    `Sandbox: local, on ${local.description}${docker?.ok === false ? " (no Docker engine answered; turnhold doctor says why)" : ""}`,
  );
  return new LocalSandbox({ network: listed });
}
