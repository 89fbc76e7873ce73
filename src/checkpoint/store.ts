import { TurnholdError } from "../core/errors.js";

/**
 * Where the bytes of checkpoints are kept. Postgres records what they mean, so a store needs no listing, no locks and
 * no conditional writes. A key is two UUIDs with a slash between them, and is never written twice.
 *
 * @example
 * const store: CheckpointStore = new FileCheckpointStore({ dir: "/var/lib/turnhold/checkpoints" });
 */
export abstract class CheckpointStore {
  /** Names the place, with no secret in it. It is recorded with each pack, so it must not change while they last. */
  abstract readonly location: string;
  /** Whether every replica reaches the same bytes at this location. */
  abstract readonly shared: boolean;
  /** Resolves only once the bytes would survive a power cut. */
  abstract put(key: string, bytes: Uint8Array, signal: AbortSignal): Promise<void>;
  /** Gives fewer bytes if the value ends sooner, and undefined if there is no such key. */
  abstract get(
    key: string,
    range: { start: number; length: number },
    signal: AbortSignal,
  ): Promise<Uint8Array | undefined>;
  /** Also removes what an interrupted `put` left. A key that is not there is no error. */
  abstract delete(key: string, signal: AbortSignal): Promise<void>;

  /** @internal Finds a wrong setting before a turn is paid for, and names the remedy. Free after the first success. */
  async check(_signal: AbortSignal): Promise<void> {}

  /** @internal The key as a relative path, which cannot leave the store's folder. */
  protected nameOf(key: string): string {
    if (/^[\w-]+\/[\w-]+$/.test(key)) return `${key}.pack`;
    throw new TurnholdError("invalid_request", `"${key}" is not a pack's key, which is two ids and a slash.`);
  }
}
