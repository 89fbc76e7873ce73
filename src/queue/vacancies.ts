import { abortable } from "../core/abort.js";
import type { QueueSettings } from "../core/queue-settings.js";
import { HandedBack } from "./dependency.js";

type UserId = string | undefined;

/** A lent slot lets the worker claim another run, so without these it would claim the whole backlog. */
const MAX_WAITERS = 256;
const MAX_WAITERS_FOR_ONE = 32;
const ASK_AGAIN_SECONDS = 15;

/** The attempts that have lent their slots, and wait in line to have them back. */
export class Vacancies {
  readonly #waiting = new Set<{ userId: UserId; admit(): void }>();

  readonly #subjects: string[] = [];
  readonly #onWanted: () => void;

  constructor(onWanted: () => void) {
    this.#onWanted = onWanted;
  }

  /** Runs `work`, which waits for `subject`, or throws what puts the run back in the queue for a while. */
  async counted<Result>(subject: string, work: () => Promise<Result>): Promise<Result> {
    const subjects = this.#subjects;
    if (subjects.length >= MAX_WAITERS || subjects.filter((it) => it === subject).length >= MAX_WAITERS_FOR_ONE) {
      const failure = { code: "server_busy", message: "Too many runs of this process are waiting." } as const;
      throw Object.assign(new HandedBack({ failure }, "unstarted"), { delaySeconds: ASK_AGAIN_SECONDS });
    }
    subjects.push(subject);
    return work().finally(() => subjects.splice(subjects.indexOf(subject), 1));
  }

  get areWanted(): boolean {
    return this.#waiting.size > 0;
  }

  /** Resolves once the worker, and this user's share of it, have room for one more. */
  wait(userId: UserId, signal: AbortSignal): Promise<void> {
    const waiter = { userId, admit: (): void => {} };
    const admitted = new Promise<void>((resolve) => (waiter.admit = resolve));
    this.#waiting.add(waiter);
    this.#onWanted();
    return abortable(admitted, signal).finally(() => this.#waiting.delete(waiter));
  }

  /** `running` has the user of each attempt that has a slot. Says how many slots are left. */
  fill(running: UserId[], { maxConcurrency, maxRunningPerUser }: QueueSettings): number {
    for (const waiter of this.#waiting) {
      if (running.length >= maxConcurrency) break;
      const share = waiter.userId === undefined ? 0 : maxRunningPerUser;
      if (share > 0 && running.filter((userId) => userId === waiter.userId).length >= share) continue;
      running.push(waiter.userId);
      this.#waiting.delete(waiter);
      waiter.admit();
    }
    return maxConcurrency - running.length;
  }
}
