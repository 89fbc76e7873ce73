import { readFile } from "node:fs/promises";
import type { Server } from "node:net";
import { totalmem } from "node:os";
import { digest } from "../../core/digest.js";
import { TransientError, TurnholdError } from "../../core/errors.js";
import { GUEST_PROGRAM } from "../../core/layout.js";
import { HARNESSES, type HarnessKind } from "../../harness/definitions.js";
import { requireHarness } from "../../harness/installation.js";
import { configurationOf, egressOf, writableDirs } from "../limits.js";
import {
  type ComputerIdentity,
  type ComputerStatus,
  computerIdOf,
  type Engine,
  type GuestLink,
  type Provider,
} from "../provider.js";
import { computerBusy, computerGone, otherConfiguration } from "../refusals.js";
import { findBubblewrap } from "./bubblewrap.js";
import { claim, engineId, type LocalComputer, markOf, runningComputers } from "./discovery.js";
import { chosenFiles, guestFiles } from "./host-files.js";
import { startGuest } from "./link.js";
import type { LocalSettings } from "./options.js";
import { probeLocal } from "./probe.js";
import type { ProcessTree } from "./process-tree.js";

interface OwnComputer extends LocalComputer {
  connecting?: Promise<GuestLink>;
  claim?: Server;
}

/** Those created by any sandbox of this process. Until it starts, and after it stops, a computer exists only here. */
const own = new Map<string, OwnComputer>();

/** Programs that have made a trial sandbox. A factory may make a provider for each request. */
const proven = new Set<string>();

function lookUp(id: string): OwnComputer | undefined {
  const computer = own.get(id);
  return computer?.connecting ? computer : (runningComputers().find((each) => each.id === id) ?? computer);
}

function statusOf({ id, identity, processes }: LocalComputer): ComputerStatus {
  return { ...identity, id, state: processes?.state ?? "created" };
}

function liveProcessesOf(id: string): ProcessTree {
  const processes = lookUp(id)?.processes;
  if (!processes || processes.state === "stopped") throw computerGone(id);
  return processes;
}

export class LocalProvider implements Provider {
  readonly kind = "local";
  readonly hasNetwork = false;
  readonly egress: readonly string[] | undefined;
  readonly probing = { address: "", probeSeconds: 2, polled: false };
  readonly configuration: string;
  readonly maxMemoryBytes: number;
  readonly #settings: LocalSettings;
  #bwrap: string | undefined;

  constructor(settings: LocalSettings) {
    this.#settings = settings;
    this.egress = egressOf(settings.network);
    this.configuration = configurationOf(this.kind, settings);
    this.maxMemoryBytes = writableDirs(settings).reduce((sum, { bytes }) => sum + bytes, 0);
  }

  /** There is no daemon to lose, but a host may run out of processes, memory or namespaces for a while. */
  async probe(): Promise<void> {
    const probe = await probeLocal();
    if (!probe.ok) throw new (proven.size > 0 ? TransientError : TurnholdError)("sandbox_unavailable", probe.reason);
  }

  async engine(signal?: AbortSignal): Promise<Engine> {
    await this.#bubblewrap(signal);
    return { id: engineId(), memoryBytes: Math.min(totalmem(), process.constrainedMemory() || Infinity) };
  }

  async check(signal?: AbortSignal, harness?: HarnessKind): Promise<void> {
    await this.#bubblewrap(signal);
    if (harness) requireHarness(HARNESSES[harness].package);
    guestFiles();
    chosenFiles(this.#settings.readOnlyPaths);
  }

  /** The host's programs can change unseen. These are what installed code most depends on. */
  async imageId(): Promise<string> {
    const system = await readFile("/etc/os-release", "utf8").catch(() => "");
    const { env, readOnlyPaths } = this.#settings;
    return digest([system, process.arch, process.version, env, readOnlyPaths]).toString("hex");
  }

  async create(identity: ComputerIdentity, signal?: AbortSignal): Promise<void> {
    await this.#bubblewrap(signal);
    const id = computerIdOf(identity);
    const existing = lookUp(id);
    if (!existing) own.set(id, { id, identity, configuration: this.configuration });
    else if (existing.configuration !== this.configuration) throw otherConfiguration(id);
  }

  async find(id: string): Promise<ComputerStatus | undefined> {
    const computer = lookUp(id);
    return computer && statusOf(computer);
  }

  async list(namespace: string): Promise<ComputerStatus[]> {
    const all = new Map([...own.values(), ...runningComputers()].map((computer) => [computer.id, computer]));
    return [...all.values()].filter(({ identity }) => identity.namespace === namespace).map(statusOf);
  }

  async connect(id: string, signal?: AbortSignal): Promise<GuestLink> {
    const bwrap = await this.#bubblewrap(signal);
    const computer: OwnComputer | undefined = own.get(id) ?? lookUp(id);
    if (!computer || computer.processes?.state === "stopped") throw computerGone(id);
    if (computer.configuration !== this.configuration) throw otherConfiguration(id);
    if (computer.processes || computer.connecting) throw computerBusy(id);
    computer.connecting = this.#start(computer, bwrap);
    return computer.connecting;
  }

  async pause(id: string): Promise<boolean> {
    const paused = await liveProcessesOf(id).pause();
    // It may have died meanwhile, and then there was nothing to stop.
    liveProcessesOf(id);
    return paused;
  }

  async resume(id: string): Promise<void> {
    liveProcessesOf(id).resume();
  }

  async destroy(id: string, signal?: AbortSignal): Promise<void> {
    const created = own.get(id);
    const computer = lookUp(id);
    // A start that fails is reported to its own caller.
    await computer?.connecting?.catch(() => {});
    await computer?.processes?.kill(signal);
    created?.claim?.close();
    if (own.get(id) === created) own.delete(id);
  }

  async #start(computer: OwnComputer, bwrap: string): Promise<GuestLink> {
    try {
      computer.claim = await claim(computer.id);
      const { link, processes, ended } = await startGuest({
        bwrap,
        settings: this.#settings,
        files: guestFiles(),
        nodeArgs: [GUEST_PROGRAM],
        hostEnv: markOf(computer),
      });
      computer.processes = processes;
      void ended.then(() => computer.claim?.close());
      return link;
    } catch (error) {
      computer.claim?.close();
      own.delete(computer.id);
      throw error;
    }
  }

  async #bubblewrap(signal?: AbortSignal): Promise<string> {
    const bwrap = this.#bwrap ?? findBubblewrap() ?? "bwrap";
    if (!proven.has(bwrap)) {
      const probe = await probeLocal();
      if (!probe.ok) throw new TurnholdError("sandbox_unavailable", probe.reason);
      proven.add(bwrap);
    }
    signal?.throwIfAborted();
    this.#bwrap = bwrap;
    return bwrap;
  }
}
