import type { Checkpoint } from "../checkpoint/checkpoint.js";
import { type CheckpointOptions, Checkpoints } from "../checkpoint/checkpoints.js";
import { abortable } from "../core/abort.js";
import { TransientError, type TurnholdError, toFailure, warn } from "../core/errors.js";
import type { Periodic } from "../core/periodic.js";
import type { HelloCall } from "../guest/protocol/messages.js";
import type { Attempt } from "../queue/attempt.js";
import { type Dependency, HandedBack, type OutageStage } from "../queue/dependency.js";
import { progressTo } from "../queue/workspace-progress.js";
import { GUEST_TIMEOUT_MS, tell } from "./awake-computer.js";
import type { Whereabouts } from "./awake-records.js";
import { collectEdits, type KeepForRun, untilGivenUp } from "./collect-edits.js";
import { dependenciesOf } from "./dependencies.js";
import { ENDINGS } from "./endings.js";
import type { Maintenance } from "./maintenance.js";
import { activate, forgetComputer, recordComputer, retireWarm, type WarmTerms } from "./records.js";
import { type RestoreOrder, restoreAwake } from "./restore.js";
import { freeze, hasResidents, type SessionComputer, WAKE_TIMEOUT_MS } from "./session-computer.js";
import { type ComputerKind, conversationElsewhere, startComputer } from "./start.js";

export interface PoolOptions extends Omit<ComputerKind, "checkpoints"> {
  checkpoints: CheckpointOptions;
}

const TIDY_TIMEOUT_MS = 30_000;

/** A smaller restore is slow only on a host that is too busy to be helped by more events. */
const LARGE_RESTORE_BYTES = 32 << 20;

function restoreProgress({ report }: Attempt, { bytes }: Checkpoint): ((fraction: number) => void) | undefined {
  if (bytes < LARGE_RESTORE_BYTES) return undefined;
  const tell = progressTo(report);
  const files = `Restoring ${Math.round(bytes / 2 ** 20)} MiB of files`;
  return (fraction) => tell({ stage: "restore", message: `${files}: ${Math.floor(100 * fraction)}%`, fraction });
}

/** Gives each of an agent's turns a computer that holds the session's recovery point, and takes it back. */
export class ComputerPool {
  /** With no second try: a turn that has yet to start loses nothing by going back to the queue. */
  readonly checkpoints: Checkpoints;
  readonly #maintenance: Maintenance;
  readonly #options: ComputerKind;
  readonly #needs: Dependency[];
  readonly #collector: Periodic;

  constructor(maintenance: Maintenance, options: PoolOptions) {
    this.checkpoints = new Checkpoints(maintenance.db, options.checkpoints);
    this.#maintenance = maintenance;
    this.#options = { ...options, checkpoints: this.checkpoints };
    this.#needs = dependenciesOf(options.provider, options.checkpoints.store);
    this.#collector = maintenance.watchStore(options.checkpoints.store);
  }

  /**
   * Carries out a run, once what people have changed in the session's computer has been committed ahead of it. Unless
   * the run `goesOn` in that computer, it is removed first, so that it cannot serve what the run has replaced.
   */
  async afterEdits(attempt: Attempt, goesOn: boolean, run: () => Promise<void>): Promise<void> {
    const { awake } = this.#maintenance;
    const { sessionId } = attempt.claim;
    const reserve: KeepForRun = (id) =>
      awake.reserve(sessionId, (it) => goesOn && it.handle.id === id && this.#suits(it));
    try {
      await collectEdits(attempt, reserve).catch((error: unknown) => this.handBack(attempt, "unstarted", error));
      await run();
    } finally {
      awake.unreserve(sessionId);
    }
  }

  /** The session's warm computer, or else a new one. `adoptedId` is what a session with no recovery point starts from. */
  async acquire(attempt: Attempt, hello: HelloCall, adoptedId?: string): Promise<SessionComputer> {
    const warm = await attempt.step("resume", () => this.#resume(attempt, hello));
    if (warm) return warm;
    const starting = attempt.step("start", () => this.#start(attempt, hello, adoptedId));
    return starting.catch((error: unknown) => this.handBack(attempt, "unstarted", error));
  }

  /** Lets people into a run's computer. `notice` is for those who have a terminal there. */
  open(computer: SessionComputer, notice: string | undefined): void {
    this.#maintenance.access.open(computer, notice);
  }

  /** Gives a session that has no computer and no run an awake one. False if a run or another replica has come first. */
  restore(order: RestoreOrder): Promise<boolean> {
    return restoreAwake(this.#maintenance, this.#options, order);
  }

  /** How a commit is to record that the computer stays. Undefined if it is not to. */
  warmTerms(computer: SessionComputer, claimedBytes: number): WarmTerms | undefined {
    const { provider, betweenRuns } = this.#options;
    const { warmSeconds: seconds, maxWarmComputers } = betweenRuns.warm;
    const { awake } = this.#maintenance;
    // The figure is the guest's own. A false one must not push every other computer out.
    const terms = { computerId: computer.handle.id, memoryBytes: Math.min(claimedBytes, provider.maxMemoryBytes) };
    if (hasResidents(computer)) return { ...terms, seconds: awake.leaseSeconds, awake: true };
    // A terminal that was opened from here on would be frozen with its changes. It waits, and wakes the computer.
    this.#maintenance.access.bar(computer);
    return seconds === 0 || maxWarmComputers === 0 ? undefined : { ...terms, seconds };
  }

  /**
   * Keeps the computer, awake or frozen, if its commit marked it warm. Otherwise it is destroyed, and `why` is what those
   * who have a stream to it are told. Never rejects.
   */
  release(computer: SessionComputer, terms?: WarmTerms, why: TurnholdError = ENDINGS.moved()): Promise<void> {
    const maintenance = this.#maintenance;
    const { awake, access } = maintenance;
    return awake.order.keep(computer.sessionId, async () => {
      const wasAnnounced = access.shut(computer);
      if (terms?.awake && !awake.isClosed) {
        computer.streams.usedAt = performance.now();
        awake.add(computer, terms.memoryBytes);
        maintenance.inBackground(awake.trim(computer));
        const state = computer.savepointOf
          ? "has paused. What you change now joins it"
          : "has ended, and your changes were saved with it";
        if (wasAnnounced) void tell(computer, `The run ${state}.`);
      } else if (terms && !terms.awake && (await freeze(computer))) {
        maintenance.keepFrozen(computer, terms);
      } else {
        await maintenance.destroy(computer, why);
      }
    });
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
    let awakeId: string | null | undefined;
    // Once only, since an open preview would have another restored for as long as this waited.
    const isKept = async (where: Whereabouts): Promise<boolean> => {
      if (where.agentId === agentId) awakeId ??= where.computerId;
      return where.computerId !== awakeId;
    };
    await untilGivenUp(db, sessionId, isKept, AbortSignal.timeout(GUEST_TIMEOUT_MS));
    if (awakeId) return true;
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

  #suits({ configuration, handle }: SessionComputer): boolean {
    return configuration === this.#options.configuration && !handle.aging;
  }

  /** The warm path. Undefined if there is no warm computer, or it is out of date, or it does not answer. */
  async #resume(attempt: Attempt, given: HelloCall): Promise<SessionComputer | undefined> {
    const { awake, warm } = this.#maintenance;
    const { sessionId } = attempt.claim;
    const [running, computer] = await awake.order.keep(sessionId, async () => {
      const running = await awake.take(sessionId);
      return [running, running ?? warm.take(sessionId)];
    });
    if (!computer) return undefined;
    const { handle, guest, checkpoint } = computer;
    // A run that names no author leaves a terminal the one that it has.
    const hello = { ...computer.hello, ...given };
    const holdsPoint = checkpoint && checkpoint.id === (attempt.savepoint ?? attempt.claim).checkpointId;
    if (holdsPoint && this.#suits(computer)) {
      // Not AbortSignal.timeout: on Node 20, one that only AbortSignal.any holds is collected before it fires.
      const late = new AbortController();
      const timer = setTimeout(() => late.abort(), WAKE_TIMEOUT_MS);
      const signal = AbortSignal.any([attempt.signal, late.signal]);
      const wake = async (): Promise<void> => {
        await (running ? guest.hello(hello, signal) : handle.wake(hello, signal));
        if (computer.isStopped) await guest.awake({ awake: true }, signal);
        computer.isStopped = false;
      };
      const [taken, woken] = await Promise.allSettled([
        attempt.write((tx) => activate(tx, handle.id, checkpoint.id, attempt.claim)),
        wake(),
      ]);
      clearTimeout(timer);
      Object.assign(computer, { resumed: true, hello, betweenRuns: this.#options.betweenRuns, savepointOf: undefined });
      if (taken.status === "fulfilled" && taken.value && woken.status === "fulfilled") return computer;
    }
    await this.release(computer);
    return undefined;
  }

  /** From the recovery point, or from the run's savepoint. */
  async #start(attempt: Attempt, hello: HelloCall, adoptedId: string | undefined): Promise<SessionComputer> {
    const { signal, claim } = attempt;
    const { sessionId } = claim;
    if (claim.nativeId) throw conversationElsewhere(sessionId, "on the host where it ran without a sandbox");
    return startComputer(this.#maintenance, this.#options, {
      ...{ sessionId, userId: claim.userId ?? undefined, hello, signal },
      checkpointId: (attempt.savepoint ?? claim).checkpointId ?? adoptedId,
      write: (work) => attempt.write(work),
      record: (tx, computer) => recordComputer(tx, computer, claim).then(() => claim.laneId),
      holdForTransfer: (bytes, signal) => attempt.memory.holdForTransfer(bytes, signal),
      onProgress: (checkpoint) => restoreProgress(attempt, checkpoint),
    });
  }
}
