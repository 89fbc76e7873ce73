import type { Database } from "../db/database.js";
import { hasCode, warn } from "../protocol/errors.js";
import type { QueueSettings } from "../protocol/queue-settings.js";
import { Attempt } from "./attempt.js";
import { type Claim, claim, type Interest, markWanted } from "./claim.js";
import type { Executor } from "./executor.js";
import { leaseLost } from "./lease.js";
import { Doorbell, type Notices, POLL_MS } from "./notices.js";

/** A caller in this process who waits on a run, and brings the means to execute it. */
export interface Waiter {
  runId: string;
  sessionId: string;
  executor: Executor;
  /** The run's end could not be stored, so waiting for it is in vain. */
  onUnsettled(error: unknown): void;
}

/** Claims the runs that this process waits on, and sees each attempt to its end. */
export class Worker {
  readonly #db: Database;
  readonly #notices: Notices;
  readonly #settings: QueueSettings;
  readonly #bell = new Doorbell();
  readonly #waiters = new Set<Waiter>();
  /** By session: a run that was taken over from a dead process and is to be run again here. */
  readonly #adopted = new Map<string, string>();
  readonly #attempts = new Map<Attempt, Promise<void>>();
  #dispatching: Promise<void> | undefined;
  #lastWanted = 0;

  constructor(db: Database, notices: Notices, settings: QueueSettings) {
    this.#db = db;
    this.#notices = notices;
    this.#settings = settings;
    notices.on(["ready"], this.#bell.ring);
  }

  /** Returns the function that withdraws the waiter. */
  add(waiter: Waiter): () => void {
    this.#waiters.add(waiter);
    this.#bell.ring();
    this.#dispatching ??= this.#dispatch();
    return () => {
      this.#waiters.delete(waiter);
      if (!this.#waiterIn(waiter.sessionId)) this.#adopted.delete(waiter.sessionId);
      if (this.#waiters.size === 0) this.#bell.ring();
    };
  }

  /** For when no waiter is left: gives up the attempts that remain, and waits for their computers to be dealt with. */
  async stop(): Promise<void> {
    await this.#dispatching;
    for (const attempt of this.#attempts.keys()) attempt.abort(leaseLost());
    await Promise.all(this.#attempts.values());
  }

  #waiterIn(sessionId: string): Waiter | undefined {
    return [...this.#waiters].find((waiter) => waiter.sessionId === sessionId);
  }

  async #dispatch(): Promise<void> {
    for (await this.#bell.wait(); this.#waiters.size > 0; await this.#bell.wait()) {
      await this.#claim([...this.#waiters]).catch((error: unknown) => {
        // An outage is reported by the waiters, if it lasts.
        if (!hasCode(error, "database_unavailable")) for (const waiter of this.#waiters) waiter.onUnsettled(error);
      });
    }
    this.#dispatching = undefined;
  }

  async #claim(waiters: Waiter[]): Promise<void> {
    const { leaseSeconds, maxConcurrency } = this.#settings;
    const interest: Interest = {
      runIds: [...waiters.map(({ runId }) => runId), ...this.#adopted.values()],
      sessionIds: waiters.map(({ sessionId }) => sessionId),
    };
    const free = maxConcurrency - this.#attempts.size;
    if (free <= 0) {
      if (performance.now() - this.#lastWanted < POLL_MS) return;
      this.#lastWanted = performance.now();
      return markWanted(this.#db, interest, leaseSeconds);
    }
    for (const claimed of await claim(this.#db, interest, { owner: this.#db.replicaId, seconds: leaseSeconds }, free)) {
      const waiter =
        waiters.find(({ runId }) => runId === claimed.runId) ??
        waiters.find(({ sessionId }) => sessionId === claimed.sessionId);
      if (waiter) this.#start(claimed, waiter);
    }
  }

  #start(claimed: Claim, waiter: Waiter): void {
    // The lane's last turn has committed but may still be freezing its computer, which this one wants warm.
    const earlier = [...this.#attempts].filter(([other]) => other.claim.laneId === claimed.laneId);
    const attempt = new Attempt(this.#db, claimed, waiter.executor.policy, this.#settings);
    const stopListening = this.#notices.on([`cancel ${claimed.runId}`], attempt.checkForCancel);
    // Once now as well, since a cancel's notice can overtake the answer to the claim.
    attempt.checkForCancel();
    const done = Promise.all(earlier.map(([, ended]) => ended))
      .then(() => this.#run(attempt, waiter))
      .finally(() => {
        stopListening();
        attempt.release();
        this.#attempts.delete(attempt);
        this.#bell.ring();
      });
    this.#attempts.set(attempt, done);
  }

  async #run(attempt: Attempt, waiter: Waiter): Promise<void> {
    const { runId, sessionId, takeover } = attempt.claim;
    try {
      if (takeover) throw leaseLost();
      attempt.signal.throwIfAborted();
      await waiter.executor.execute(attempt);
    } catch (error) {
      try {
        const goesOn = await attempt.fail(error);
        if (goesOn && runId !== waiter.runId && this.#waiterIn(sessionId)) this.#adopted.set(sessionId, runId);
      } catch (unsettled) {
        if (this.#waiters.has(waiter)) waiter.onUnsettled(unsettled);
        else warn(`Could not settle run ${runId}`, unsettled);
      }
    }
  }
}
