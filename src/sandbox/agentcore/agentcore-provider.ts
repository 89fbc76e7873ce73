import { hash, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, TurnholdError, warn } from "../../core/errors.js";
import { configurationOf, GIB, type SandboxSettings, writableDirs } from "../limits.js";
import {
  type ComputerIdentity,
  type ComputerStatus,
  computerIdOf,
  type Engine,
  type GuestLink,
  isComputerId,
  type Provider,
} from "../provider.js";
import { computerBusy, computerGone, otherConfiguration } from "../refusals.js";
import type { RootAnswers } from "./answers.js";
import { MicroVmClaim } from "./claim.js";
import { stopAtExit } from "./exit-hook.js";
import { SessionLink } from "./link.js";
import type { RuntimeAccess } from "./options.js";
import { RuntimeClient } from "./runtime-client.js";

/** How long the last microVM of the same session may take to go. */
const SETTLE_TIMEOUT_MS = 60_000;
const SETTLE_POLL_MS = 250;
const PROBE_SECONDS = 5;

const trialId = (): string => computerIdOf({ namespace: "check", agentId: "", sessionId: randomUUID(), generation: 0 });

/** A computer is a runtime session, and its id is the session's. */
export class AgentCoreProvider implements Provider {
  readonly kind = "agentcore";
  readonly hasNetwork = true;
  readonly configuration: string;
  readonly maxMemoryBytes = 8 * GIB;
  readonly probing: Provider["probing"];
  readonly #settings: SandboxSettings;
  readonly #client: RuntimeClient;
  /** What `create` was told, which saves `connect` from asking. */
  readonly #created = new Map<string, RootAnswers["status"]>();
  readonly #links = new Map<string, SessionLink>();
  #warned = false;

  constructor(settings: SandboxSettings, access: RuntimeAccess) {
    const { runtimeArn, qualifier } = access;
    const shape = { ...settings, runtimeArn, qualifier };
    this.configuration = configurationOf(this.kind, shape);
    this.#settings = settings;
    this.#client = new RuntimeClient(access);
    const address = JSON.stringify([runtimeArn, qualifier, access.endpoint]);
    this.probing = { address, probeSeconds: PROBE_SECONDS, polled: false };
  }

  /** Only a new microVM shows that neither throttling nor the quota stands in the way. */
  async probe(signal: AbortSignal): Promise<void> {
    await this.#look(trialId(), signal, "probing");
  }

  async engine(): Promise<Engine> {
    await this.#client.open();
    const { runtimeArn, qualifier } = this.#client.access;
    const digest = hash("sha256", `${runtimeArn} ${qualifier}`);
    // Each microVM brings its own memory.
    return { id: `agentcore:${digest.slice(0, 32)}`, memoryBytes: Number.MAX_SAFE_INTEGER };
  }

  /** Starts and stops one microVM, which tries both permissions and the image. */
  async check(signal?: AbortSignal): Promise<void> {
    const id = trialId();
    await this.#look(id, signal).catch(async (error: unknown) => {
      if (hasCode(error, "guest_incompatible")) await this.#client.stop(id).catch(() => {});
      throw error;
    });
  }

  /** The service does not say which image an endpoint has without starting a microVM. */
  async imageId(): Promise<string> {
    return this.configuration;
  }

  async create(identity: ComputerIdentity, signal?: AbortSignal): Promise<void> {
    const id = computerIdOf(identity);
    const { namespace, agentId, sessionId, generation } = identity;
    const claim = {
      op: "claim",
      identity: { namespace, agentId, sessionId, generation },
      configuration: this.configuration,
      launch: { env: this.#settings.env, folders: writableDirs(this.#settings) },
    } as const;
    for (const deadline = Date.now() + SETTLE_TIMEOUT_MS; ; await sleep(SETTLE_POLL_MS, undefined, { signal })) {
      const answer = await this.#client.invoke(id, claim, "opening", signal);
      if (!("refused" in answer)) {
        if (answer.configuration !== this.configuration) throw otherConfiguration(id);
        if (answer.state === "created") this.#created.set(id, answer);
        return;
      }
      if (Date.now() > deadline) {
        throw new TurnholdError(
          "sandbox_unavailable",
          `The session ${id} is still stopping. Create another generation.`,
        );
      }
    }
  }

  async find(id: string, signal?: AbortSignal): Promise<ComputerStatus | undefined> {
    const status = await this.#look(id, signal);
    return status && { ...status.identity, id, state: status.state };
  }

  async connect(id: string, signal?: AbortSignal): Promise<GuestLink> {
    const created = this.#created.get(id);
    this.#created.delete(id);
    const { state, configuration, incarnation } = created ?? (await this.#look(id, signal)) ?? {};
    if (!state || state === "stopped") throw computerGone(id);
    if (configuration !== this.configuration) throw otherConfiguration(id);
    if (!incarnation) throw computerBusy(id);

    const fence = { configuration, incarnation };
    const claim = new MicroVmClaim(this.#client, id, fence);
    const { lifecycle, unbounded } = await claim
      .call({ op: "start", token: randomUUID() }, signal)
      .catch(async (error: unknown) => {
        if (!hasCode(error, "computer_busy")) await claim.end().catch(() => {});
        throw error;
      });
    stopAtExit(fence, this.#client, id);
    if (unbounded && !this.#warned) {
      this.#warned = true;
      warn(
        "On this runtime workspaceBytes, runtimeBytes, homeBytes and tmpBytes do not hold; the microVM's disk does",
        unbounded,
      );
    }
    const link = new SessionLink(claim, lifecycle);
    this.#links.set(id, link);
    void claim.ended.then(() => this.#links.get(id) === link && this.#links.delete(id));
    return link;
  }

  async pause(id: string, signal?: AbortSignal): Promise<boolean> {
    return (await this.#linkTo(id, signal)).pause(signal);
  }

  async resume(id: string, signal?: AbortSignal): Promise<void> {
    await (await this.#linkTo(id, signal)).resume(signal);
  }

  async destroy(id: string, signal?: AbortSignal): Promise<void> {
    if (!isComputerId(id)) return;
    this.#created.delete(id);
    await (this.#links.get(id)?.destroy(signal) ?? this.#client.stop(id, signal));
  }

  /** Only the process that started a guest has its fence. */
  async #linkTo(id: string, signal?: AbortSignal): Promise<SessionLink> {
    const link = this.#links.get(id);
    if (link) return link;
    const { state } = (await this.#look(id, signal)) ?? {};
    throw state === "running" || state === "paused" ? computerBusy(id) : computerGone(id);
  }

  /** To ask about a session that is not there starts one, which must not be left to run. */
  async #look(
    id: string,
    signal?: AbortSignal,
    kind: "opening" | "probing" = "opening",
  ): Promise<RootAnswers["status"] | undefined> {
    if (!isComputerId(id)) return undefined;
    const answer = await this.#client.invoke(id, { op: "status" }, kind, signal);
    if (!("refused" in answer)) return answer;
    await this.#client.stop(id);
    return undefined;
  }
}
