import { CheckpointStore } from "../checkpoint/store.js";
import type { Outages } from "../queue/outages.js";
import { isTransientStoreError, storeDependency } from "./dependencies.js";

const MAX_TRIES = 3;

/** A store whose calls wait out a short outage: a turn that has been paid for must not be lost at its capture. */
export class RetryingStore extends CheckpointStore {
  readonly location: string;
  override readonly shared: boolean;
  readonly #store: CheckpointStore;
  readonly #outages: Outages;

  constructor(store: CheckpointStore, outages: Outages) {
    super();
    this.location = store.location;
    this.shared = store.shared;
    this.#store = store;
    this.#outages = outages;
  }

  put(key: string, bytes: Uint8Array, signal: AbortSignal): Promise<void> {
    const write = (): Promise<void> => this.#store.put(key, bytes, signal);
    return this.#store.repeatablePut ? this.#retry(write, signal) : write();
  }

  get(key: string, range: { start: number; length: number }, signal: AbortSignal): Promise<Uint8Array | undefined> {
    return this.#retry(() => this.#store.get(key, range, signal), signal);
  }

  delete(key: string, signal: AbortSignal): Promise<void> {
    return this.#store.delete(key, signal);
  }

  async #retry<Result>(call: () => Promise<Result>, signal: AbortSignal): Promise<Result> {
    for (let tries = 1; ; tries++) {
      try {
        return await call();
      } catch (error) {
        if (signal.aborted || tries === MAX_TRIES || !isTransientStoreError(error)) throw error;
        const dependency = storeDependency(this.#store);
        const health = await this.#outages.verify(dependency, signal);
        if (health === "broken" || !(await this.#outages.recovery(dependency, signal))) throw error;
      }
    }
  }
}
