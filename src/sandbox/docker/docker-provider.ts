import { hash, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { abortable } from "../../core/abort.js";
import { digest } from "../../core/digest.js";
import { hasCode, TransientError, TurnholdError, warn } from "../../core/errors.js";
import { configurationOf, egressOf } from "../limits.js";
import {
  type ComputerIdentity,
  type ComputerStatus,
  computerIdOf,
  type Engine,
  type GuestLink,
  type Provider,
} from "../provider.js";
import { computerBusy, computerGone, otherConfiguration } from "../refusals.js";
import { type DockerClient, read, reasonIn, refused } from "./client.js";
import { containerSpec, inspectContainer, listComputers } from "./container.js";
import { removalsAtExit, removeAtExit } from "./exit-hook.js";
import { imageMissing, usableImage } from "./image-labels.js";
import { startGuest } from "./link.js";
import { ensureBridge } from "./network.js";
import { type OpenEngine, openEngine } from "./open-engine.js";
import type { DockerSettings } from "./options.js";
import { isEnding, isNameTaken, isolatedNetwork } from "./podman.js";

const createReply = z.object({ Warnings: z.array(z.string()).nullish() });

/** How long another process's creation or removal of the same container may take. */
const SETTLE_TIMEOUT_MS = 60_000;
const SETTLE_POLL_MS = 25;
const FREEZE_TRIES = 5;
const PROBE_SECONDS = 2;

/** Docker's ids of the containers that any sandbox of this process is starting. */
const starting = new Set<string>();

const warned = new Set<string>();

function warnOnce(warning: string): void {
  if (!warned.has(warning)) warn("Docker will not run computers quite as configured", warning);
  warned.add(warning);
}

export class DockerProvider implements Provider {
  readonly kind = "docker";
  readonly hasNetwork: boolean;
  readonly egress: readonly string[] | undefined;
  readonly configuration: string;
  readonly maxMemoryBytes: number;
  readonly probing: Provider["probing"];
  readonly #settings: DockerSettings;
  readonly #host: string | undefined;
  /** Docker's id for each computer that this provider has connected and not destroyed. */
  readonly #connected = new Map<string, string>();
  #opened: OpenEngine | undefined;
  /** A computer has failed to start for a passing reason, so a ping does not prove that the engine can serve. */
  #needsTrial = false;

  constructor(settings: DockerSettings, host: string | undefined) {
    this.#settings = settings;
    this.#host = host;
    this.hasNetwork = settings.network === "isolated";
    this.egress = egressOf(settings.network);
    // With the host, so that a warm computer on one engine is not taken up by a sandbox for another.
    this.configuration = configurationOf(this.kind, Object.assign({ host }, settings));
    this.maxMemoryBytes = settings.memoryBytes;
    const address = host ?? (process.env.DOCKER_HOST || process.env.DOCKER_CONTEXT || "default");
    this.probing = { address, probeSeconds: PROBE_SECONDS, polled: true };
  }

  async probe(signal: AbortSignal): Promise<void> {
    await (await this.#open(signal)).client.ping(signal);
    if (!this.#needsTrial) return;
    const identity = { namespace: "check", agentId: "", sessionId: randomUUID(), generation: 0 };
    const id = computerIdOf(identity);
    try {
      await this.create(identity);
      (await this.connect(id, signal)).stream.destroy();
    } catch (error) {
      // Any other failure, such as a missing image, is for the runs to report.
      if (error instanceof TransientError) throw error;
    } finally {
      await this.destroy(id).catch(() => {});
    }
    this.#needsTrial = false;
  }

  /** An engine that gave no answer has a cause. This is for one that answered, and refused. */
  #noteRefusal(error: unknown): void {
    if (error instanceof TransientError && !error.cause) this.#needsTrial = true;
  }

  async engine(signal?: AbortSignal): Promise<Engine> {
    const { info } = await this.#open(signal);
    // ID alone is shared by the daemons of one machine before Docker 23, and by machines cloned from one disk.
    const id = hash("sha256", JSON.stringify([info.ID, info.Name, info.DockerRootDir]));
    return { id: `docker:${id.slice(0, 32)}`, memoryBytes: info.MemTotal };
  }

  async check(signal?: AbortSignal): Promise<void> {
    const { client } = await this.#open(signal);
    await usableImage(client, this.#settings.image, signal);
    await this.#prepareNetwork(signal);
  }

  async imageId(signal?: AbortSignal): Promise<string> {
    const { id } = await usableImage((await this.#open(signal)).client, this.#settings.image, signal);
    return digest([id, this.#settings.env]).toString("hex");
  }

  async create(identity: ComputerIdentity, signal?: AbortSignal): Promise<void> {
    const { client, info } = await this.#open(signal);
    const id = computerIdOf(identity);
    // Neither is remembered: an image can be rebuilt, and a network pruned, under a running server.
    const [image] = await Promise.all([
      usableImage(client, this.#settings.image, signal),
      this.#prepareNetwork(signal),
    ]);
    const body = containerSpec(identity, this.configuration, this.#settings, image, info);
    if (!info.CpuCfsQuota) warnOnce("its cgroups have no CPU quota, so cpus is ignored");
    // Podman claims to have the limits, and tells only its own log that it ignores them.
    if (info.Rootless && info.CgroupVersion === "1") {
      warnOnce("rootless Podman needs cgroup v2 for limits, so cpus, memoryBytes and maxProcesses are ignored");
    }

    for (const deadline = Date.now() + SETTLE_TIMEOUT_MS; ; await sleep(SETTLE_POLL_MS, undefined, { signal })) {
      const reply = await client.call("POST", "/containers/create", { query: { name: id }, body, signal });
      if (reply.status === 404 && /image/i.test(reasonIn(reply))) throw imageMissing(this.#settings.image);
      if ((reply.status !== 409 && !isNameTaken(reply)) || Date.now() > deadline) {
        if (reply.status >= 500) this.#noteRefusal(refused(reply, "create a computer"));
        for (const warning of read(reply, createReply, "create a computer").Warnings ?? []) warnOnce(warning);
        return;
      }
      // The engine reserves a name before its container can be inspected, and until its removal is over.
      const holder = await inspectContainer(client, id, signal);
      if (!holder) continue;
      if (!holder.status) {
        const message = `A container named ${id} exists that is not turnhold's. Rename or remove it.`;
        throw new TurnholdError("computer_busy", message);
      }
      if (holder.configuration !== this.configuration) throw otherConfiguration(id);
      return;
    }
  }

  async find(id: string, signal?: AbortSignal): Promise<ComputerStatus | undefined> {
    const { client } = await this.#open(signal);
    return (await inspectContainer(client, id, signal))?.status;
  }

  async list(namespace: string, signal?: AbortSignal): Promise<ComputerStatus[]> {
    return listComputers((await this.#open(signal)).client, namespace, signal);
  }

  async connect(id: string, signal?: AbortSignal): Promise<GuestLink> {
    const { client } = await this.#open(signal);
    // Look first. A second attachment's end would close the first one's stdin, and a stopped container would restart.
    const container = await inspectContainer(client, id, signal);
    if (!container?.status || container.status.state === "stopped") throw computerGone(id);
    if (container.configuration !== this.configuration) throw otherConfiguration(id);
    const { dockerId } = container;
    if (container.status.state !== "created" || starting.has(dockerId)) throw computerBusy(id);

    starting.add(dockerId);
    this.#forget(id);
    removeAtExit(client, dockerId);
    this.#connected.set(id, dockerId);
    try {
      return await startGuest(client, id, dockerId, signal);
    } catch (error) {
      if (hasCode(error, "computer_busy")) this.#forget(id);
      this.#noteRefusal(error);
      if (!hasCode(error, "sandbox_unavailable")) throw error;
      // A removal can fail either call, in many wordings. Only as computer_lost does it get the turn run again.
      const now = await inspectContainer(client, id, signal).catch(() => container);
      throw now?.dockerId !== dockerId || now.status?.state === "stopped" ? computerGone(id) : error;
    } finally {
      starting.delete(dockerId);
    }
  }

  async pause(id: string, signal?: AbortSignal): Promise<boolean> {
    let refusal = await this.#change(id, "pause", "paused", signal);
    // On a busy host, cgroup v1's freezer now and then gives up before every thread has had its turn to stop.
    for (let tries = 1; tries < FREEZE_TRIES && refusal?.message.includes("unable to freeze"); tries++)
      refusal = await this.#change(id, "pause", "paused", signal);
    if (!refusal) return true;
    // Rootless Docker without a cgroup of its own has no freezer.
    if (/cgroup|freez|rootless/i.test(refusal.message)) return false;
    throw refusal;
  }

  async resume(id: string, signal?: AbortSignal): Promise<void> {
    const refusal = await this.#change(id, "unpause", "running", signal);
    if (refusal) throw refusal;
  }

  async destroy(id: string, signal?: AbortSignal): Promise<void> {
    const { client } = await this.#open(signal);
    const dockerId = await this.#dockerIdOf(client, id, signal);
    if (!dockerId) return;
    for (const deadline = Date.now() + SETTLE_TIMEOUT_MS; ; await sleep(SETTLE_POLL_MS, undefined, { signal })) {
      const reply = await client.call("DELETE", `/containers/${dockerId}`, { query: { force: "1", v: "1" }, signal });
      if (reply.status === 204 || reply.status === 404) break;
      // 409: another removal is under way, and this one must not resolve before it is done.
      if ((reply.status !== 409 && !isEnding(reply)) || Date.now() > deadline)
        throw refused(reply, "remove a computer");
    }
    removalsAtExit.cancel(dockerId);
    if (this.#connected.get(id) === dockerId) this.#connected.delete(id);
  }

  async #prepareNetwork(signal?: AbortSignal): Promise<void> {
    if (!this.hasNetwork) return;
    const { client, info } = await this.#open(signal);
    // Podman has nothing to create, but may refuse the settings.
    if (info.product === "Podman") isolatedNetwork(this.#settings, info);
    else await ensureBridge(client, this.#settings.subnet, signal);
  }

  /** Resolves with the engine's refusal if the computer lives on in the other state. */
  async #change(
    id: string,
    action: "pause" | "unpause",
    wanted: ComputerStatus["state"],
    signal?: AbortSignal,
  ): Promise<TurnholdError | undefined> {
    const { client } = await this.#open(signal);
    const dockerId = await this.#dockerIdOf(client, id, signal);
    if (!dockerId) throw computerGone(id);
    const reply = await client.call("POST", `/containers/${dockerId}/${action}`, { signal });
    if (reply.status === 204) return undefined;
    // The status codes do not tell "already so" from "not running".
    const container = await inspectContainer(client, id, signal);
    const state = container?.dockerId === dockerId ? container.status?.state : undefined;
    if (state === wanted) return undefined;
    if (state !== "running" && state !== "paused") throw computerGone(id);
    return refused(reply, `${action} a computer`);
  }

  /** Never the id of a container that is not a computer, whatever `id` names. */
  async #dockerIdOf(client: DockerClient, id: string, signal?: AbortSignal): Promise<string | undefined> {
    if (this.#connected.has(id)) return this.#connected.get(id);
    const container = await inspectContainer(client, id, signal);
    return container?.status && container.dockerId;
  }

  #forget(id: string): void {
    const dockerId = this.#connected.get(id);
    if (dockerId) removalsAtExit.cancel(dockerId);
    this.#connected.delete(id);
  }

  async #open(signal?: AbortSignal): Promise<OpenEngine> {
    signal?.throwIfAborted();
    if (this.#opened) return this.#opened;
    // Callers share the attempt, so one's signal ends its own wait and not the attempt.
    const opening = openEngine(this.#host);
    this.#opened = await (signal ? abortable(opening, signal) : opening);
    return this.#opened;
  }
}
