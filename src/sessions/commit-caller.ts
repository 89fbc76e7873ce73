import { abortable } from "../core/abort.js";
import { hasCode, TurnholdError, warn } from "../core/errors.js";
import { Periodic } from "../core/periodic.js";
import type { RetryPolicy } from "../core/retry-policy.js";
import { delayBefore } from "../core/retry-policy.js";
import type { Database } from "../db/database.js";
import type { Queue } from "../queue/queue.js";
import { type CommitCall, claimCalls, finishCall, postponeCall } from "./commit-calls.js";

const CONCURRENCY = 8;
const POLL_SECONDS = 5;
const LEASE_SECONDS = 30;
const CALL_TIMEOUT_SECONDS = 600;
const CLOSE_TIMEOUT_SECONDS = 30;
const RETRIES: RetryPolicy = { count: Infinity, delaySeconds: 1, maxDelaySeconds: 900 };

export type CommitHandler = (call: CommitCall, signal: AbortSignal) => Promise<void>;

/** Makes one agent's `onCommitted` calls: those of any replica's commits, until each has succeeded once. */
export class CommitCaller {
  readonly #db: Database;
  readonly #agentId: string;
  readonly #handler: CommitHandler;
  readonly #claiming: Periodic;
  readonly #running = new Map<string, { stop: AbortController; done: Promise<void> }>();

  constructor(queue: Queue, agentId: string, handler: CommitHandler) {
    this.#db = queue.db;
    this.#agentId = agentId;
    this.#handler = handler;
    this.#claiming = new Periodic("look for onCommitted calls", POLL_SECONDS, () => this.#claim());
    // Not by a notice, for which a script that is about to exit would not wait.
    queue.observe(({ componentId }) => componentId === agentId && this.#claiming.soon());
    queue.db.subscribe((notice) => notice === "committed" && this.#claiming.soon());
  }

  async #claim(): Promise<void> {
    const running = [...this.#running.keys()];
    const wanted = { running, limit: CONCURRENCY - running.length, leaseSeconds: LEASE_SECONDS };
    for (const call of await claimCalls(this.#db, this.#agentId, wanted)) {
      const stop = new AbortController();
      const done = this.#make(call, stop)
        .catch((error: unknown) => {
          if (!hasCode(error, "database_unavailable")) warn("Could not record an onCommitted call", error);
        })
        .then(() => {
          this.#running.delete(call.id);
          this.#claiming.soon();
        });
      this.#running.set(call.id, { stop, done });
    }
  }

  async #make(call: CommitCall, stop: AbortController): Promise<void> {
    const { signal } = stop;
    const renew = async (): Promise<void> => {
      if (await postponeCall(this.#db, call, LEASE_SECONDS, this.#db.replicaId).catch(() => true)) return;
      stop.abort(new TurnholdError("lease_lost", "Another replica has taken the call over, or its session is gone."));
    };
    const renewal = setInterval(renew, (LEASE_SECONDS / 3) * 1000).unref();
    const late = new TurnholdError("turn_timeout", `It took over ${CALL_TIMEOUT_SECONDS} s.`);
    const timeout = setTimeout(() => stop.abort(late), CALL_TIMEOUT_SECONDS * 1000).unref();
    try {
      await abortable(this.#handler(call, signal), signal);
    } catch (error) {
      const seconds = delayBefore(call.attempt, RETRIES);
      if (!(await postponeCall(this.#db, call, seconds))) return;
      warn(`onCommitted failed for run ${call.runId}, and is called again in ${seconds} s`, error);
      setTimeout(() => this.#claiming.soon(), seconds * 1000).unref();
      return;
    } finally {
      clearInterval(renewal);
      clearTimeout(timeout);
    }
    await finishCall(this.#db, call);
  }

  /** Makes the calls that are due, so that a script's last commit has its own. The rest are left to the next process. */
  async close(): Promise<void> {
    await this.#claiming.stop();
    let overdue = false;
    const giveUp = (): void => {
      for (const { stop } of this.#running.values())
        stop.abort(new TurnholdError("closed", "The database was closed."));
    };
    const timer = setTimeout(() => {
      overdue = true;
      giveUp();
    }, CLOSE_TIMEOUT_SECONDS * 1000);
    for (let idle = false; !idle; ) {
      // A call that ends during the claim may have been holding back the next of its session.
      const hadCalls = this.#running.size > 0;
      if (!overdue) await this.#claim().catch(() => {});
      if (overdue) giveUp();
      idle = !hadCalls && this.#running.size === 0;
      if (this.#running.size > 0) await Promise.race([...this.#running.values()].map(({ done }) => done));
    }
    clearTimeout(timer);
  }
}
