import type { Database } from "../db/database.js";
import type { PostgresDb } from "../db/postgres-db.js";
import { TurnholdError, warn } from "../protocol/errors.js";
import type { QueueSettings } from "../protocol/queue-settings.js";
import { isFinal, isTerminal, type Run, type RunEvent } from "../protocol/run.js";
import { failUnclaimed, requestCancel } from "./cancel.js";
import { EVENT_PAGE_SIZE, readEvents } from "./event-log.js";
import type { Executor } from "./executor.js";
import { Doorbell, Notices } from "./notices.js";
import { Periodic } from "./periodic.js";
import { readRun } from "./records.js";
import { despiteOutage, forSeconds } from "./retry.js";
import { type Submission, submit } from "./submit.js";
import { Worker } from "./worker.js";

/** A submitted run that this process sees to its end. */
export interface Ticket extends Pick<Run, "runId" | "sessionId" | "agentId"> {
  finished: Promise<Run>;
}

/** A caller outlasts an outage of this many leases, which is long enough for a lost turn to be taken up again. */
const PATIENCE_IN_LEASES = 4;
const UNCLAIMED_CHECK_SECONDS = 30;

export function runNotFound(runId: string): TurnholdError {
  return new TurnholdError("run_not_found", `There is no run ${runId}. Check the id, the agent and the database.`);
}

const queues = new WeakMap<Database, Queue>();

/** This process's door to the runs of one database. */
export class Queue {
  readonly db: Database;
  readonly #settings: QueueSettings;
  readonly #notices: Notices;
  readonly #worker: Worker;
  readonly #expiry: Periodic;
  /** Each call that waits on a run, with the run's id. */
  readonly #calls = new Map<Promise<unknown>, string>();
  #closed = false;

  private constructor(db: Database, settings: QueueSettings) {
    const { unclaimedSeconds } = settings;
    this.db = db;
    this.#settings = settings;
    this.#notices = new Notices(db);
    this.#worker = new Worker(db, this.#notices, settings);
    this.#expiry = new Periodic("fail unclaimed runs", Math.min(UNCLAIMED_CHECK_SECONDS, unclaimedSeconds), () =>
      failUnclaimed(db, unclaimedSeconds),
    );
  }

  static async of(owner: PostgresDb): Promise<Queue> {
    const db = await owner.open();
    const known = queues.get(db);
    if (known) return known;
    const queue = new Queue(db, owner.queueSettings);
    queues.set(db, queue);
    owner.onClose(() => queue.#close());
    return queue;
  }

  /** Resolves once the run is stored. It is then executed here, in its turn. */
  async submit(submission: Submission, executor: Executor, cancelOn?: AbortSignal): Promise<Ticket> {
    const { runId, sessionId, component } = submission;
    if (this.#closed) throw new TurnholdError("closed", "This PostgresDb was closed. Construct a new one.");
    const stored = this.#patiently(() => submit(this.db, submission));
    const finished = this.#track(
      runId,
      stored.then(async () => {
        if (this.#closed) await requestCancel(this.db, runId);
        return this.#await(runId, sessionId, executor);
      }),
    );
    await stored;
    const cancel = (): void => {
      this.#patiently(() => requestCancel(this.db, runId)).catch((error) =>
        warn(`Could not cancel run ${runId}`, error),
      );
    };
    const forget = (): void => cancelOn?.removeEventListener("abort", cancel);
    if (cancelOn?.aborted) cancel();
    cancelOn?.addEventListener("abort", cancel);
    finished.then(forget, forget);
    return { runId, sessionId, agentId: component.id, finished };
  }

  /** Resolves with the run once it is final, which is as `COMPLETED` if the commit came first. */
  async cancel(runId: string, executor: Executor): Promise<Run> {
    await this.#patiently(() => requestCancel(this.db, runId));
    const run = await this.read(runId);
    // Waiting on it makes this process the one to settle it, should its worker have died.
    return isFinal(run.status) ? run : this.#track(runId, this.#await(runId, run.sessionId, executor));
  }

  async read(runId: string): Promise<Run> {
    const run = await this.#patiently(() => readRun(this.db, runId));
    if (!run) throw runNotFound(runId);
    return run;
  }

  /** Yields a run's stored events, and then its new ones, up to the terminal event. */
  async *follow(ticket: Ticket): AsyncGenerator<RunEvent> {
    const { runId } = ticket;
    const bell = new Doorbell();
    const stopListening = this.#notices.on([`events ${runId}`, `finished ${runId}`], bell.ring);
    let failure: { error: unknown } | undefined;
    ticket.finished.catch((error: unknown) => {
      failure = { error };
      bell.ring();
    });
    try {
      for (let index = -1; ; ) {
        const events = await this.#patiently(() => readEvents(this.db, ticket, index));
        for (const event of events) {
          index = event.index;
          yield event;
          if (isTerminal(event)) return;
        }
        if (events.length === EVENT_PAGE_SIZE) continue;
        if (failure) throw failure.error;
        await bell.wait();
      }
    } finally {
      stopListening();
    }
  }

  async #await(runId: string, sessionId: string, executor: Executor): Promise<Run> {
    const bell = new Doorbell();
    let failure: { error: unknown } | undefined;
    const onUnsettled = (error: unknown): void => {
      failure = { error };
      bell.ring();
    };
    const stopListening = this.#notices.on([`finished ${runId}`], bell.ring);
    const withdraw = this.#worker.add({ runId, sessionId, executor, onUnsettled });
    try {
      for (;;) {
        const run = await this.read(runId);
        if (isFinal(run.status)) return run;
        if (failure) throw failure.error;
        await bell.wait();
      }
    } finally {
      withdraw();
      stopListening();
    }
  }

  #patiently<Result>(work: () => Promise<Result>): Promise<Result> {
    const patient = forSeconds(this.#settings.leaseSeconds * PATIENCE_IN_LEASES);
    return despiteOutage(work, () => !this.#closed && patient());
  }

  #track(runId: string, call: Promise<Run>): Promise<Run> {
    const forget = (): boolean => this.#calls.delete(call);
    this.#calls.set(call, runId);
    call.then(forget, forget);
    return call;
  }

  async #close(): Promise<void> {
    this.#closed = true;
    await this.#expiry.stop();
    // The last first, so that cancelling a run does not start the one behind it.
    for (const runId of [...this.#calls.values()].reverse()) await requestCancel(this.db, runId).catch(() => {});
    await Promise.allSettled(this.#calls.keys());
    await this.#worker.stop();
  }
}
