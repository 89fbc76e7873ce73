import { warn } from "../core/errors.js";
import type { Run } from "../core/run.js";
import type { RunIdentity } from "./event-log.js";
import type { Executor } from "./executor.js";
import type { Watch } from "./watch.js";
import type { Worker } from "./worker.js";

/** A run that this process waits on, and executes if nobody else does. */
export interface AwaitedRun extends RunIdentity {
  /** Resolves with the run once it is final or paused. */
  finished: Promise<Run>;
  /** Aborts with the reason if `finished` rejects. */
  failed: AbortSignal;
  /** For a caller who learns of a pause before `finished` does, and may close at once. Closing then leaves the run. */
  disown(): void;
}

export interface WaitOptions {
  /** The run is this caller's own: closing cancels it. Any other is only no longer waited on. */
  owned: boolean;
  cancelOn?: AbortSignal | undefined;
  leaveOn?: AbortSignal | undefined;
  /** Leaves it to a server, if one takes it soon. */
  defers?: boolean;
}

/** The runs that this process's callers wait on. */
export class RunWaiters {
  readonly #worker: Worker;
  readonly #watch: Watch;
  readonly #cancel: (runId: string) => Promise<void>;
  readonly #open = new Map<Promise<Run>, { runId: string; owned: boolean; leave: AbortController }>();
  #hasEnded = false;

  constructor(worker: Worker, watch: Watch, cancel: (runId: string) => Promise<void>) {
    this.#worker = worker;
    this.#watch = watch;
    this.#cancel = cancel;
  }

  add(run: RunIdentity & Pick<Run, "parentRunId">, executor: Executor, how: WaitOptions): AwaitedRun {
    const { runId, sessionId, componentType, componentId } = run;
    const { owned, cancelOn, leaveOn, defers } = how;
    const leave = new AbortController();
    const over = new AbortController();
    const on = (signal: AbortSignal | undefined, act: () => void): void => {
      if (signal?.aborted) act();
      signal?.addEventListener("abort", act, { signal: over.signal });
    };
    on(leaveOn, () => leave.abort(leaveOn?.reason));
    on(cancelOn, () => void this.#cancel(runId).catch((error) => warn(`Could not cancel run ${runId}`, error)));
    const onUnsettled = (error: unknown): void => leave.abort(error);
    const withdraw = run.parentRunId
      ? undefined
      : this.#worker.add({ runId, sessionId, executor, defers, onUnsettled });
    const finished = this.#watch.wait(runId, leave.signal).finally(() => {
      over.abort(null);
      withdraw?.();
      this.#open.delete(finished);
    });
    finished.then(
      (ended) => this.followUp(ended, executor, !owned),
      (error: unknown) => leave.abort(error),
    );
    const entry = { runId, owned, leave };
    this.#open.set(finished, entry);
    const disown = (): void => {
      entry.owned = false;
    };
    return { runId, sessionId, componentType, componentId, finished, failed: leave.signal, disown };
  }

  /** Sees to the run that a run's unread steers have become, for which nobody else may be waiting. */
  followUp(ended: Run, executor: Executor, defers: boolean): void {
    if (ended.followedBy && !this.#hasEnded)
      this.add({ ...ended, runId: ended.followedBy }, executor, { owned: false, defers });
  }

  /** Cancels the runs that are owned, has the other callers throw `reason`, and resolves when none is left waiting. */
  async end(reason: Error): Promise<void> {
    this.#hasEnded = true;
    // The last first, so that cancelling a run does not start the one behind it.
    for (const { runId, owned, leave } of [...this.#open.values()].reverse()) {
      if (owned) await this.#cancel(runId).catch((error: unknown) => leave.abort(error));
      else leave.abort(reason);
    }
    await Promise.allSettled(this.#open.keys());
  }
}
