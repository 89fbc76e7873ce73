import type { Checkpoint } from "../checkpoint/checkpoint.js";
import { type CheckpointOptions, Checkpoints } from "../checkpoint/checkpoints.js";
import { abortable } from "../core/abort.js";
import { TransientError, TurnholdError, toFailure, warn } from "../core/errors.js";
import type { Periodic } from "../core/periodic.js";
import { Gateway } from "../gateway/gateway.js";
import type { HelloCall } from "../guest/protocol/messages.js";
import type { HarnessKind } from "../harness/definitions.js";
import type { Attempt } from "../queue/attempt.js";
import { type Dependency, HandedBack, type OutageStage } from "../queue/dependency.js";
import { progressTo } from "../queue/workspace-progress.js";
import { Computer } from "../sandbox/computer.js";
import { computerIdOf, type Provider } from "../sandbox/provider.js";
import { dependenciesOf, engineDependency } from "./dependencies.js";
import type { Maintenance } from "./maintenance.js";
import {
  activate,
  forgetComputer,
  nextGeneration,
  recordComputer,
  retireWarm,
  type WarmTerms,
  warmMemory,
} from "./records.js";
import type { SessionComputer } from "./session-computer.js";
import { SMALL_TRANSFER_BYTES, TRANSFER_BYTES } from "./transfer.js";
import type { WarmLimits } from "./warm-pool.js";

export interface PoolOptions extends WarmLimits {
  agentId: string;
  provider: Provider;
  harness: HarnessKind;
  checkpoints: CheckpointOptions;
  configuration: string;
}

/** A warm computer that takes longer than this to answer is slower than a new one. */
const WAKE_TIMEOUT_MS = 10_000;
const TIDY_TIMEOUT_MS = 30_000;

/** A smaller restore is slow only on a host that is too busy to be helped by more events. */
const LARGE_RESTORE_BYTES = 32 << 20;

function restoreProgress({ report }: Attempt, { bytes }: Checkpoint): ((fraction: number) => void) | undefined {
  if (bytes < LARGE_RESTORE_BYTES) return undefined;
  const tell = progressTo(report);
  const files = `Restoring ${Math.round(bytes / 2 ** 20)} MiB of files`;
  return (fraction) => tell({ stage: "restore", message: `${files}: ${Math.floor(100 * fraction)}%`, fraction });
}

function conversationElsewhere(sessionId: string, where: string): TurnholdError {
  return new TurnholdError(
    "native_state_missing",
    `The conversation of session "${sessionId}" is ${where}. Continue it there, or use another session id.`,
  );
}

/** Gives each of an agent's turns a computer that holds the session's recovery point, and takes it back. */
export class ComputerPool {
  /** With no second try: a turn that has yet to start loses nothing by going back to the queue. */
  readonly checkpoints: Checkpoints;
  readonly #maintenance: Maintenance;
  readonly #options: PoolOptions;
  readonly #needs: Dependency[];
  readonly #collector: Periodic;

  constructor(maintenance: Maintenance, options: PoolOptions) {
    this.checkpoints = new Checkpoints(maintenance.db, options.checkpoints);
    this.#maintenance = maintenance;
    this.#options = options;
    this.#needs = dependenciesOf(options.provider, options.checkpoints.store);
    this.#collector = maintenance.watchStore(options.checkpoints.store);
  }

  /** The session's warm computer, or else a new one. `adoptedId` is what a session with no recovery point starts from. */
  async acquire(attempt: Attempt, hello: HelloCall, adoptedId?: string): Promise<SessionComputer> {
    const warm = await attempt.step("resume", () => this.#resume(attempt, hello));
    if (warm) return warm;
    const starting = attempt.step("start", () => this.#start(attempt, hello, adoptedId));
    return starting.catch((error: unknown) => this.handBack(attempt, "unstarted", error));
  }

  /** How a commit is to record that the computer stays warm. Undefined if this agent keeps none. */
  warmTerms({ handle }: SessionComputer, memoryBytes: number): WarmTerms | undefined {
    const { warmSeconds: seconds, maxWarmComputers, provider } = this.#options;
    if (seconds === 0 || maxWarmComputers === 0) return undefined;
    // The figure is the guest's own. A false one must not push every other computer out.
    return { computerId: handle.id, seconds, memoryBytes: Math.min(memoryBytes, provider.maxMemoryBytes) };
  }

  /** Freezes the computer for the session's next turn if its commit marked it warm, and else destroys it. Never rejects. */
  async release(computer: SessionComputer, terms?: WarmTerms): Promise<void> {
    const { warm, db } = this.#maintenance;
    // Left running, whatever the agent put in the guest's place could go on changing files after the commit.
    const freeze = (): Promise<boolean> => computer.handle.pause({ signal: AbortSignal.timeout(WAKE_TIMEOUT_MS) });
    if (!terms || !(await freeze().catch(() => false))) return this.#maintenance.destroy(computer);
    warm.add(computer, terms.memoryBytes, this.#options);
    const trim = (held: number): void => warm.trim(computer, this.#options.maxWarmComputers, held);
    this.#maintenance.inBackground(warmMemory(db, computer.engine.id).then(trim));
  }

  /** Throws what the attempt ends with: `HandedBack` if an outage is the cause of `error`, and otherwise `error`. */
  async handBack(attempt: Attempt, stage: OutageStage, error: unknown): Promise<never> {
    const dependency = this.#needs.find((it) => it.couldCause(error));
    if (!dependency || attempt.signal.aborted) throw error;
    const { outages } = this.#maintenance;
    const health = await outages.verify(dependency, attempt.signal);
    const outage = outages.among([dependency]);
    if (outage && stage === "unstarted") throw new HandedBack(outage, stage);
    // The outage may be over already. Or this run alone is the cause, so the attempt has to count.
    if (outage || (health === "up" && error instanceof TransientError))
      throw new HandedBack({ dependency, failure: toFailure(error) }, "lost");
    throw error;
  }

  /** Removes the session's warm computer, and says whether it had one. */
  async retire(sessionId: string): Promise<boolean> {
    const { provider, agentId } = this.#options;
    const { db } = this.#maintenance;
    const here = await provider.engine();
    const retired = await retireWarm(db, sessionId, agentId);
    for (const record of retired.filter(({ engine }) => engine === here.id)) {
      await provider.destroy(record.id);
      await forgetComputer(db, record);
    }
    return retired.length > 0;
  }

  async sweep(): Promise<number> {
    await this.#maintenance.settled();
    return this.#maintenance.sweep(this.#options.provider);
  }

  /** Removes now what deleted sessions have left. What fails is left to the maintenance, which would have done it. */
  async tidy(): Promise<void> {
    // Not a collection of its own, which would pass over the packs that the deletion's notice has set the collector to.
    const collected = abortable(this.#collector.next(), AbortSignal.timeout(TIDY_TIMEOUT_MS));
    for (const step of await Promise.allSettled([this.sweep(), collected])) {
      if (step.status === "rejected") warn("Could not yet remove all that a deleted session left", step.reason);
    }
  }

  /** The warm path. Undefined if there is no warm computer, or it is out of date, or it does not answer. */
  async #resume(attempt: Attempt, hello: HelloCall): Promise<SessionComputer | undefined> {
    const computer = this.#maintenance.warm.take(attempt.claim.sessionId);
    if (!computer) return undefined;
    const { handle, checkpoint, configuration } = computer;
    if (checkpoint && configuration === this.#options.configuration && !attempt.savepoint && !handle.aging) {
      // Not AbortSignal.timeout: on Node 20, one that only AbortSignal.any holds is collected before it fires.
      const late = new AbortController();
      const timer = setTimeout(() => late.abort(), WAKE_TIMEOUT_MS);
      const signal = AbortSignal.any([attempt.signal, late.signal]);
      const [taken, awake] = await Promise.allSettled([
        attempt.write((tx) => activate(tx, handle.id, checkpoint.id, attempt.claim)),
        handle.wake(hello, signal),
      ]);
      clearTimeout(timer);
      computer.resumed = true;
      if (taken.status === "fulfilled" && taken.value && awake.status === "fulfilled") return computer;
    }
    await this.release(computer);
    return undefined;
  }

  /** The cold path: a new generation, restored from the recovery point, or from the run's savepoint. */
  async #start(attempt: Attempt, hello: HelloCall, adoptedId: string | undefined): Promise<SessionComputer> {
    const { provider, harness, configuration } = this.#options;
    const { db } = this.#maintenance;
    const { signal, claim } = attempt;
    const { sessionId, laneId, componentId: agentId } = claim;
    const engine = await provider.engine(signal);
    this.#maintenance.watchEngine(engine, provider);
    // A store that cannot be written to must not cost a paid turn.
    await this.#options.checkpoints.store?.check(signal);
    if (claim.nativeId) throw conversationElsewhere(sessionId, "on the host where it ran without a sandbox");

    const identity = await attempt.write(async (tx) => {
      const { generation, retired } = await nextGeneration(tx, sessionId);
      const next = { namespace: db.namespace, agentId, sessionId, generation };
      await recordComputer(tx, { id: computerIdOf(next), generation, engine: engine.id, owner: db.replicaId }, claim);
      return { ...next, retired };
    });
    if (identity.retired > 0) this.#maintenance.inBackground(this.#maintenance.sweep(provider));

    const id = computerIdOf(identity);
    let computer: Computer | undefined;
    // Verified while the computer starts. None of it reaches the computer before that is done.
    const givenUp = new AbortController();
    const starting = AbortSignal.any([signal, givenUp.signal]);
    const opening = this.#openRecoveryPoint(attempt, adoptedId, starting);
    opening.catch(() => {});
    try {
      computer = await this.#unlessDown(() => Computer.start(provider, identity, starting));
      const { guest } = computer;
      const restore = async (): Promise<Checkpoint | undefined> => {
        const checkpoint = await opening;
        if (!checkpoint) return undefined;
        // Asked first, since a restore reads whole packs ahead.
        const release = await attempt.memory.holdForTransfer(
          checkpoint.bytes > SMALL_TRANSFER_BYTES ? TRANSFER_BYTES : 0,
          starting,
        );
        await guest
          .restore(this.checkpoints.read(checkpoint, signal, restoreProgress(attempt, checkpoint)), signal)
          .finally(release);
        return checkpoint;
      };
      const [{ gatewayPort }, checkpoint] = await this.#unlessDown(() =>
        Promise.all([guest.hello({ ...hello, harness }, signal), restore()]),
      );
      const gateway = new Gateway(gatewayPort);
      guest.onConnection(gateway.accept);
      for (const dependency of this.#needs) await this.#maintenance.outages.noteWorking(dependency);
      return {
        agentId,
        sessionId,
        userId: claim.userId ?? undefined,
        laneId,
        generation: identity.generation,
        handle: computer,
        guest,
        provider,
        engine,
        gateway,
        gatewayPort,
        configuration,
        checkpoint,
        resumed: false,
      };
    } catch (error) {
      givenUp.abort();
      await this.#maintenance.remove(
        { id, laneId },
        provider,
        (signal) => computer?.destroy({ signal }) ?? provider.destroy(id, signal),
      );
      throw error;
    }
  }

  #unlessDown<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#maintenance.outages.unlessDown(engineDependency(this.#options.provider), work);
  }

  /** Refuses a session whose conversation this harness could not continue. */
  async #openRecoveryPoint(
    attempt: Attempt,
    adoptedId: string | undefined,
    signal: AbortSignal,
  ): Promise<Checkpoint | undefined> {
    const { sessionId } = attempt.claim;
    const checkpointId = (attempt.savepoint ?? attempt.claim).checkpointId ?? adoptedId;
    if (!checkpointId) return undefined;
    const checkpoint = await this.checkpoints.open(checkpointId, attempt.claim, signal);
    const { harness = this.#options.harness } = checkpoint.conversation ?? {};
    if (harness !== this.#options.harness) throw conversationElsewhere(sessionId, `with another harness (${harness})`);
    return checkpoint;
  }
}
