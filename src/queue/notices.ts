import type { Database } from "../db/database.js";

/** A run has new events; or it has left RUNNING, or ended, or been deleted. */
type Topic = `${"events" | "finished"} ${string}`;

/** Passes the notices about single runs to those in this process who wait on them. */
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
