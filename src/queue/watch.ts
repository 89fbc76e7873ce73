import type { HoldBytes, Release } from "../core/byte-budget.js";
import { TurnholdError } from "../core/errors.js";
import { collectBeforeCopying } from "../core/garbage.js";
import { isAtRest, isTerminal, type Run, type RunEvent } from "../core/run.js";
import { Wakeup } from "../core/wakeup.js";
import type { Database } from "../db/database.js";
import type { Claim } from "./claim.js";
import { decodeEvent, eventLogState, PAGE_BYTES, type RunIdentity, readEvents } from "./event-log.js";
import { Notices } from "./notices.js";
import { readRun, runNotFound } from "./records.js";

/** A listener that reconnects rings every wakeup, so this only covers one that is dead without knowing it. */
const BACKSTOP_MS = 3_000;

/** The longest that a run's first read is put off. It only covers a notice that overtook the submission's answer. */
const FIRST_READ_MS = 50;

/** An event on its way out is an object and a frame's text, at up to two bytes a character, and its bytes twice. */
const COPIES = 7;

export interface Following {
  afterIndex?: number | undefined;
  signal?: AbortSignal | undefined;
  /** Asked before events are read, and released once the follower has caught up. */
  hold?: HoldBytes | undefined;
}

type DespiteOutage = <Result>(read: () => Promise<Result>, signal?: AbortSignal) => Promise<Result>;

/** Watches runs from any replica. It only reads, and at its caller's pace, so a slow one holds up nobody. */
export class Watch {
  readonly #db: Database;
  readonly #notices: Notices;
  readonly #despiteOutage: DespiteOutage;
  /** Runs that this process has stored in this turn of the event loop, of which there is nothing to read yet. */
  readonly #new = new Set<string>();
  /** By run: the follower that waits for its first event. */
  readonly #expecting = new Map<string, (event: RunEvent) => void>();

  constructor(db: Database, despiteOutage: DespiteOutage) {
    this.#db = db;
    this.#notices = new Notices(db);
    this.#despiteOutage = despiteOutage;
  }

  submitted(runId: string): void {
    if (this.#new.size === 0) setImmediate(() => this.#new.clear());
    this.#new.add(runId);
  }

  /** A claim in this process hands over the event that it has just committed, which saves the read. */
  claimed(claim: Claim): void {
    if (claim.started) this.#expecting.get(claim.runId)?.(decodeEvent(claim, 0, claim.started));
  }

  /** Resolves with the run once it is final or paused. */
  wait(runId: string, signal: AbortSignal): Promise<Run> {
    return this.#untilAtRest(runId, () => readRun(this.#db, runId), signal);
  }

  /** The same, without reading the run. */
  async rest(runId: string, signal: AbortSignal): Promise<void> {
    await this.#untilAtRest(runId, () => eventLogState(this.#db, runId), signal);
  }

  async #untilAtRest<State extends Pick<Run, "status">>(
    runId: string,
    read: () => Promise<State | undefined>,
    signal: AbortSignal,
  ): Promise<State> {
    const { wakeup, stop } = this.#listen([`finished ${runId}`], signal);
    try {
      if (this.#new.has(runId) && !signal.aborted) await wakeup.wait(FIRST_READ_MS);
      for (;;) {
        const run = await this.#despiteOutage(read, signal);
        if (!run) throw runNotFound(runId);
        if (isAtRest(run.status)) return run;
        signal.throwIfAborted();
        await wakeup.wait(BACKSTOP_MS);
      }
    } finally {
      stop();
    }
  }

  /** Yields a run's events after an index, the stored ones and then the new, until it is final or paused. */
  async *follow(run: RunIdentity, { afterIndex = -1, signal, hold }: Following = {}): AsyncGenerator<RunEvent> {
    const { runId } = run;
    const { wakeup, stop } = this.#listen([`events ${runId}`, `finished ${runId}`], signal);
    let release: Release | undefined;
    try {
      let index = afterIndex;
      const first = index === -1 && this.#new.has(runId) ? await this.#firstEvent(runId, wakeup) : undefined;
      if (first) {
        index = first.index;
        yield first;
      }
      for (let maxEventBytes = PAGE_BYTES; ; ) {
        signal?.throwIfAborted();
        // Kept from page to page, so that few followers catch up at once, and the others wait with nothing in hand.
        release ??= await hold?.(COPIES * (PAGE_BYTES + maxEventBytes));
        const read = () => readEvents(this.#db, run, index, hold && maxEventBytes);
        const { events, more, nextBytes = PAGE_BYTES } = await this.#despiteOutage(read, signal);
        const mayRest = events.length === 0 || events.at(-1)?.type === "RunPaused";
        // Emptied, so that a follower who waits keeps none of it.
        for (const event of events.splice(0)) {
          index = event.index;
          yield event;
          if (isTerminal(event)) return;
        }
        if (!more || nextBytes !== maxEventBytes) {
          release?.();
          release = undefined;
        }
        maxEventBytes = nextBytes;
        if (more && hold) await collectBeforeCopying(PAGE_BYTES + nextBytes);
        if (more) continue;
        if (mayRest) {
          const log = await this.#despiteOutage(() => eventLogState(this.#db, runId), signal);
          if (!log) throw runNotFound(runId);
          if (index < log.count - 1 && log.expired) throw streamExpired(runId);
          if (index < log.count - 1) continue;
          if (isAtRest(log.status)) return;
        }
        await wakeup.wait(BACKSTOP_MS);
      }
    } finally {
      release?.();
      stop();
    }
  }

  async #firstEvent(runId: string, wakeup: Wakeup): Promise<RunEvent | undefined> {
    let first: RunEvent | undefined;
    this.#expecting.set(runId, (event) => {
      first = event;
      wakeup.notify();
    });
    await wakeup.wait(FIRST_READ_MS);
    this.#expecting.delete(runId);
    return first;
  }

  #listen(topics: Parameters<Notices["on"]>[0], signal: AbortSignal | undefined): { wakeup: Wakeup; stop(): void } {
    const wakeup = new Wakeup();
    const off = this.#notices.on(topics, wakeup.notify);
    // At once on an abort: a generator that nobody pulls again never reaches its `finally`.
    const stop = (): void => {
      off();
      signal?.removeEventListener("abort", stop);
      wakeup.notify();
    };
    signal?.addEventListener("abort", stop);
    return { wakeup, stop };
  }
}

function streamExpired(runId: string): TurnholdError {
  const message = `The events of run ${runId} are past their retention. Read the run itself, which is kept.`;
  return new TurnholdError("stream_expired", message);
}
