import { abortable } from "../core/abort.js";
import type { QueueSettings } from "../core/queue-settings.js";

type UserId = string | undefined;

/** The attempts that have lent their slots, and wait in line to have them back. */
export class Vacancies {
  readonly #waiting = new Set<{ userId: UserId; admit(): void }>();

  get areWanted(): boolean {
    return this.#waiting.size > 0;
  }

  wait(userId: UserId, signal: AbortSignal): Promise<void> {
    const waiter = { userId, admit: (): void => {} };
    const admitted = new Promise<void>((resolve) => (waiter.admit = resolve));
    this.#waiting.add(waiter);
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
