import type { Database } from "../db/database.js";
import { TurnholdError } from "../protocol/errors.js";
import { isAtRest, isTerminal, type Run, type RunEvent } from "../protocol/run.js";
import { eventLogState, type RunIdentity, readEvents } from "./event-log.js";
import { Doorbell, Notices } from "./notices.js";
import { readRun, runNotFound } from "./records.js";

/** A listener that reconnects rings every bell, so this only covers one that is dead without knowing it. */
const BACKSTOP_MS = 3_000;

type Patiently = <Result>(read: () => Promise<Result>, signal?: AbortSignal) => Promise<Result>;

/** Watches runs from any replica. It only reads, and at its caller's pace, so a slow one holds up nobody. */
export class Watch {
  readonly #db: Database;
  readonly #notices: Notices;
  readonly #patiently: Patiently;

  constructor(db: Database, patiently: Patiently) {
    this.#db = db;
    this.#notices = new Notices(db);
    this.#patiently = patiently;
  }

  /** Resolves with the run once it is final or paused. */
  async wait(runId: string, signal: AbortSignal): Promise<Run> {
    const { bell, stop } = this.#listen([`finished ${runId}`], signal);
    try {
      for (;;) {
        const run = await this.#patiently(() => readRun(this.#db, runId), signal);
        if (!run) throw runNotFound(runId);
        if (isAtRest(run.status)) return run;
        signal.throwIfAborted();
        await bell.wait(BACKSTOP_MS);
      }
    } finally {
      stop();
    }
  }

  /** Yields a run's events after an index, the stored ones and then the new, until it is final or paused. */
  async *follow(run: RunIdentity, afterIndex: number, signal: AbortSignal | undefined): AsyncGenerator<RunEvent> {
    const { runId } = run;
    const { bell, stop } = this.#listen([`events ${runId}`, `finished ${runId}`], signal);
    try {
      for (let index = afterIndex; ; ) {
        signal?.throwIfAborted();
        const { events, more } = await this.#patiently(() => readEvents(this.#db, run, index), signal);
        for (const event of events) {
          index = event.index;
          yield event;
          if (isTerminal(event)) return;
        }
        if (more) continue;
        if (events.length === 0 || events.at(-1)?.type === "RunPaused") {
          const log = await this.#patiently(() => eventLogState(this.#db, runId), signal);
          if (!log) throw runNotFound(runId);
          if (index < log.count - 1 && log.expired) throw streamExpired(runId);
          if (index < log.count - 1) continue;
          if (isAtRest(log.status)) return;
        }
        await bell.wait(BACKSTOP_MS);
      }
    } finally {
      stop();
    }
  }

  #listen(topics: Parameters<Notices["on"]>[0], signal: AbortSignal | undefined): { bell: Doorbell; stop(): void } {
    const bell = new Doorbell();
    const off = this.#notices.on(topics, bell.ring);
    // At once on an abort: a generator that nobody pulls again never reaches its `finally`.
    const stop = (): void => {
      off();
      signal?.removeEventListener("abort", stop);
      bell.ring();
    };
    signal?.addEventListener("abort", stop);
    return { bell, stop };
  }
}

function streamExpired(runId: string): TurnholdError {
  const message = `The events of run ${runId} are past their retention. Read the run itself, which is kept.`;
  return new TurnholdError("stream_expired", message);
}
