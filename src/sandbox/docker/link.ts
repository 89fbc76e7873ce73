import { messageOf } from "../../core/errors.js";
import { LogTail } from "../log-tail.js";
import type { GuestLink } from "../provider.js";
import { computerBusy, computerGone } from "../refusals.js";
import { demultiplex } from "./attachment.js";
import { type DockerClient, reasonIn, refused } from "./client.js";
import { inspectContainer } from "./container.js";

const POST_MORTEM_TIMEOUT_MS = 5_000;

/** Attaches to a container that has never run, then starts it: in the other order its first bytes would be lost. */
export async function startGuest(
  client: DockerClient,
  id: string,
  dockerId: string,
  signal?: AbortSignal,
): Promise<GuestLink> {
  const socket = await client.attach(dockerId, signal);
  const log = new LogTail();
  const stream = demultiplex(socket, log.add);
  const started = await client.call("POST", `/containers/${dockerId}/start`, { signal }).catch((error: unknown) => {
    stream.destroy();
    throw error;
  });

  if (started.status === 304 && !started.repeated) {
    // Another process started it in the same instant. To close this connection would end that one's guest.
    stream.resume();
    socket.unref();
    throw computerBusy(id);
  }
  if (started.status >= 400) {
    stream.destroy();
    if (started.status === 404 && /container/i.test(reasonIn(started))) throw computerGone(id);
    throw refused(started, "start a computer");
  }

  async function postMortem(): ReturnType<Required<GuestLink>["postMortem"]> {
    const ending = (outOfMemory: boolean, what: string): { outOfMemory: boolean; detail: string } => ({
      outOfMemory,
      detail: String(log) ? `${what}; its last output: ${log}` : what,
    });
    try {
      // The stream closes a moment before the engine has recorded why. If it never does, the state below says so.
      const wait = { signal: AbortSignal.timeout(POST_MORTEM_TIMEOUT_MS) };
      await client.call("POST", `/containers/${dockerId}/wait`, wait).catch(() => {});
      const container = await inspectContainer(client, id, AbortSignal.timeout(POST_MORTEM_TIMEOUT_MS));
      if (container?.dockerId !== dockerId) return ending(false, "its container was removed");
      if (container.status?.state !== "stopped") return ending(false, "the connection to Docker broke");
      // 137 is SIGKILL. The flag alone also stays set after a memory kill that the guest survived.
      const killed = container.exitCode === 137;
      // Podman does not always set the flag.
      const guess = killed && client.product === "Podman" ? ", perhaps for want of memory (memoryBytes)" : "";
      return ending(container.outOfMemory && killed, `its guest exited with code ${container.exitCode}${guess}`);
    } catch (error) {
      return ending(false, messageOf(error));
    }
  }

  return { stream, thawsAtOnce: true, ref: () => void socket.ref(), unref: () => void socket.unref(), postMortem };
}
