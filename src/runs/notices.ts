import type { Database } from "../db/database.js";

/** Notices can be missed, so every wait for one also ends after this long. */
export const POLL_MS = 500;

/** Remembers that it was rung, so that a notice between a read and the wait that follows it is not lost. */
export class Doorbell {
  #rung = false;
  #wake: (() => void) | undefined;

  readonly ring = (): void => {
    this.#rung = true;
    this.#wake?.();
  };

  /** Resolves once rung since the last wait, or after the poll interval. Keeps the process alive meanwhile. */
  async wait(): Promise<void> {
    if (!this.#rung) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
        timer = setTimeout(resolve, POLL_MS);
      });
      clearTimeout(timer);
    }
    this.#rung = false;
  }
}

/** `ready` is about any lane; the others name a run. */
type Topic = "ready" | `${"events" | "finished" | "cancel"} ${string}`;

/** Passes the schema's notices to those in this process who care. */
export class Notices {
  readonly #listeners = new Map<string, Set<() => void>>();

  constructor(db: Database) {
    db.subscribe((topic) => {
      const sets = topic === undefined ? [...this.#listeners.values()] : [this.#listeners.get(topic)];
      for (const listeners of sets) for (const listener of listeners ?? []) listener();
    });
  }

  /** A call means only that something may have changed. Returns the function that stops the calls. */
  on(topics: Topic[], listener: () => void): () => void {
    for (const topic of topics) this.#listeners.set(topic, (this.#listeners.get(topic) ?? new Set()).add(listener));
    return () => {
      for (const topic of topics) {
        const listeners = this.#listeners.get(topic);
        listeners?.delete(listener);
        if (listeners?.size === 0) this.#listeners.delete(topic);
      }
    };
  }
}
