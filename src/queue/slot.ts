import { TurnholdError } from "../core/errors.js";
import type { QueueSettings } from "../core/queue-settings.js";
import type { Vacancies } from "./vacancies.js";

/** What the attempts of one worker share. */
export interface Slots {
  livePauses: number;
  onFreed(): void;
  vacancies: Vacancies;
}

interface SlotWatcher {
  userId: string | undefined;
  onTimeout(error: TurnholdError): void;
  onLent(lent: boolean): void;
}

/** An attempt's part of its worker's concurrency, and its time limit. Neither is used up while it only waits. */
export class Slot {
  readonly #slots: Slots;
  readonly #settings: QueueSettings;
  readonly #watcher: SlotWatcher;
  #leftMs: number;
  #since = 0;
  #timer: NodeJS.Timeout | undefined;
  #waits = 0;
  #released = false;

  constructor(slots: Slots, settings: QueueSettings, watcher: SlotWatcher, workedMs = 0) {
    this.#slots = slots;
    this.#settings = settings;
    this.#watcher = watcher;
    this.#leftMs = settings.timeoutSeconds * 1000 - workedMs;
    this.#startClock();
  }

  get taken(): boolean {
    return this.#waits === 0;
  }

  /** Until the attempt's time limit. */
  get timeLeftMs(): number {
    return this.#leftMs - (this.taken ? performance.now() - this.#since : 0);
  }

  get workedMs(): number {
    return this.#settings.timeoutSeconds * 1000 - this.timeLeftMs;
  }

  /** Lends the slot to other runs meanwhile. It is taken back at once, even if the worker is full by then. */
  async lend<Result>(wait: () => Promise<Result>): Promise<Result> {
    if (this.#waits++ === 0) {
      clearTimeout(this.#timer);
      this.#leftMs -= performance.now() - this.#since;
      this.#watcher.onLent(true);
      this.#slots.onFreed();
    }
    try {
      return await wait();
    } finally {
      if (--this.#waits === 0 && !this.#released) {
        this.#watcher.onLent(false);
        this.#startClock();
      }
    }
  }

  /**
   * The same for a wait that many runs share, and so end at once. Each goes on only when there is room for it. The
   * attempt must have done nothing so far, since it is handed back if too many wait already.
   */
  lendUntilVacancy<Result>(subject: string, wait: () => Promise<Result>, signal: AbortSignal): Promise<Result> {
    const { vacancies } = this.#slots;
    return vacancies.counted(subject, () =>
      this.lend(async () => {
        const result = await wait();
        await vacancies.wait(this.#watcher.userId, signal);
        return result;
      }),
    );
  }

  /** The same for a wait that holds a harness, of which there may be only so many. */
  async lendForLivePause<Result>(wait: () => Promise<Result>): Promise<Result> {
    const { maxLivePauses } = this.#settings;
    if (this.#slots.livePauses >= maxLivePauses) {
      const remedy = "Answer the others first, or raise queue.maxLivePauses.";
      throw new TurnholdError(
        "limit_reached",
        `${maxLivePauses} runs already wait for an approval in a live harness. ${remedy}`,
      );
    }
    this.#slots.livePauses++;
    return this.lend(wait).finally(() => this.#slots.livePauses--);
  }

  release(): void {
    this.#released = true;
    clearTimeout(this.#timer);
  }

  #startClock(): void {
    const message = `The turn took over ${this.#settings.timeoutSeconds} s. Split the task, or raise queue.timeoutSeconds.`;
    this.#since = performance.now();
    this.#timer = setTimeout(
      () => this.#watcher.onTimeout(new TurnholdError("turn_timeout", message)),
      Math.max(0, this.#leftMs),
    );
  }
}
