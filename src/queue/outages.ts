import { setMaxListeners } from "node:events";
import { abortable } from "../core/abort.js";
import { type Failure, TransientError, toFailure, warn } from "../core/errors.js";
import { Periodic } from "../core/periodic.js";
import type { QueueSettings } from "../core/queue-settings.js";
import type { Sql } from "../db/sql.js";
import type { Dependency, Outage } from "./dependency.js";

/** `broken`: it fails in a way that will last, or it has never worked, which is what a wrong address looks like. */
export type Health = "up" | "down" | "broken";

/** Without a `failure`, the outage is over. */
export type OutageListener = (dependency: Dependency, failure: Failure | undefined) => void;

/** A turn that has done its work waits this many leases for its store. */
const OUTAGE_WAIT_LEASES = 4;

interface Probed {
  dependency: Dependency;
  health: Health;
  /** While it is down. */
  failure?: Failure | undefined;
  /** Aborts when it next goes down, or comes back. */
  change: AbortController;
  asked: boolean;
  probes: Periodic;
}

function sharedController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** Which of this process's dependencies are down. Only a probe decides that, so no run can take one out of service. */
export class Outages {
  readonly #sql: Sql;
  readonly #settings: QueueSettings;
  readonly #probed = new Map<string, Probed>();
  readonly #worked = new Set<string>();
  readonly #declared = new Map<string, Dependency>();
  readonly #listeners = new Set<OutageListener>();
  #reporters = 0;
  #closed = false;

  constructor(sql: Sql, settings: QueueSettings) {
    this.#sql = sql;
    this.#settings = settings;
  }

  /** The first of these that is down. */
  among(dependencies: readonly Dependency[] = []): Outage | undefined {
    for (const dependency of dependencies) {
      const failure = this.#probed.get(dependency.key)?.failure;
      if (failure) return { dependency, failure };
    }
    return undefined;
  }

  get any(): boolean {
    return [...this.#probed.values()].some(({ failure }) => failure);
  }

  /** Those that a server was configured with. One that a factory made up for a run says nothing of the replica. */
  get declared(): Dependency[] {
    return [...this.#declared.values()];
  }

  /** For a dependency that has passed a server's start-up check, or is known to be down. */
  async declare(dependency: Dependency): Promise<void> {
    this.#declared.set(dependency.key, dependency);
    await this.noteWorking(dependency);
  }

  /** From now on, and for every process on this database, its silence is an outage and not a wrong setting. */
  async noteWorking(dependency: Dependency): Promise<void> {
    const { key, polled } = dependency;
    if (this.#worked.has(key)) return;
    await this.#sql.query("INSERT INTO known_dependencies VALUES ($1) ON CONFLICT DO NOTHING", [key]);
    this.#worked.add(key);
    if (polled) this.#entry(dependency);
  }

  /** Probes it now, unless it is known to be down. */
  async verify(dependency: Dependency, signal?: AbortSignal): Promise<Health> {
    const entry = this.#entry(dependency);
    if (entry.health === "down") return "down";
    Object.assign(entry, { dependency, asked: true });
    const probed = abortable(entry.probes.next(), entry.change.signal).catch(() => {});
    await (signal ? abortable(probed, signal) : probed);
    return entry.health;
  }

  /** Stops waiting for `work` when a polled dependency is found to be down: one that hangs fails no call by itself. */
  unlessDown<Result>(dependency: Dependency, work: () => Promise<Result>): Promise<Result> {
    const entry = this.#probed.get(dependency.key);
    if (entry?.failure) return Promise.reject(new TransientError(entry.failure.code, entry.failure.message));
    return entry ? abortable(work(), entry.change.signal) : work();
  }

  /** Resolves true once it is not down, or false if that takes too long to hold a turn for. */
  async recovery(dependency: Dependency, signal: AbortSignal): Promise<boolean> {
    const entry = this.#entry(dependency);
    if (!entry.failure) return true;
    let timer: NodeJS.Timeout | undefined;
    const timeout = new Promise((resolve) => {
      timer = setTimeout(resolve, Math.min(this.#settings.leaseSeconds * OUTAGE_WAIT_LEASES, 3600) * 1000);
    });
    await abortable(abortable(timeout, signal), entry.change.signal).catch(() => {});
    clearTimeout(timer);
    signal.throwIfAborted();
    return !entry.failure;
  }

  /** Returns the function that stops the calls. */
  subscribe(listener: OutageListener): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** The same for a listener that tells a person. With none, an outage is a process warning. */
  reportTo(listener: OutageListener): () => void {
    const stop = this.subscribe(listener);
    this.#reporters++;
    return () => {
      stop();
      this.#reporters--;
    };
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.#probed.values()].map(({ probes }) => probes.stop()));
  }

  #entry(dependency: Dependency): Probed {
    const { key, kind, probeSeconds } = dependency;
    const known = this.#probed.get(key);
    if (known) return known;
    // Its first round comes at once, before there is an entry to probe.
    const probes = new Periodic(`probe the ${kind}`, probeSeconds, (signal) => this.#probe(key, signal));
    if (this.#closed) void probes.stop();
    const entry: Probed = { dependency, health: "up", change: sharedController(), asked: false, probes };
    this.#probed.set(key, entry);
    return entry;
  }

  async #probe(key: string, signal: AbortSignal): Promise<void> {
    const entry = this.#probed.get(key);
    if (!entry || !(entry.asked || entry.failure || (entry.dependency.polled && this.#worked.has(key)))) return;
    entry.asked = false;
    try {
      await entry.dependency.probe(signal);
    } catch (error) {
      signal.throwIfAborted();
      // A service that is coming back may fail in any way, so only a success ends an outage.
      if (entry.failure || (error instanceof TransientError && (await this.#hasWorked(key))))
        this.#set(entry, toFailure(error));
      else entry.health = "broken";
      return;
    }
    this.#set(entry, undefined);
  }

  async #hasWorked(key: string): Promise<boolean> {
    if (this.#worked.has(key)) return true;
    return (await this.#sql.query("SELECT FROM known_dependencies WHERE key = $1", [key])).length > 0;
  }

  #set(entry: Probed, failure: Failure | undefined): void {
    const changed = Boolean(failure) !== Boolean(entry.failure);
    entry.failure = failure;
    entry.health = failure ? "down" : "up";
    if (!changed) return;
    const error = failure && new TransientError(failure.code, failure.message);
    entry.change.abort(error);
    entry.change = sharedController();
    if (error && this.#reporters === 0)
      warn(`Runs that need this ${entry.dependency.kind} wait until it is back`, error);
    for (const listener of this.#listeners) listener(entry.dependency, failure);
  }
}
