import { TurnholdError } from "../core/errors.js";

/**
 * Where the bytes of checkpoints are kept. Extend it to keep them somewhere else, and try the result with
 * `testCheckpointStore` from `turnhold/testing`. Postgres records what the bytes mean, so a store needs no listing, no
 * locks and no conditional writes. A key is two UUIDs with a slash between them, and its value never changes.
 *
 * @example
 * class BlobStore extends CheckpointStore {
 *   readonly location = "blobs://checkpoints";
 *   put(key: string, bytes: Uint8Array, signal: AbortSignal) {
 *     return blobs.upload(key, bytes, { signal });
 *   }
 *   get(key: string, range: { start: number; length: number }, signal: AbortSignal) {
 *     return blobs.download(key, { ...range, signal });
 *   }
 *   delete(key: string, signal: AbortSignal) {
 *     return blobs.remove(key, { signal });
 *   }
 * }
 */
export abstract class CheckpointStore {
  /** Names the place, with no secret in it. It is recorded with each pack, so it must not change while they last. */
  abstract readonly location: string;
  /** Whether every replica reaches the same bytes at this location. Default false. */
  readonly shared: boolean = false;
  /**
   * Whether a `put` that failed may be made again, with the same key and bytes. A turn then waits out a short outage.
   * Default false: no key is written twice, and the turn is run again instead.
   */
  readonly repeatablePut: boolean = false;
  /** @internal What a probe writes. A disk that is as good as full still takes a few bytes. */
  readonly probeBytes: number = 2 ** 20;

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

  /** Finds a wrong setting before a turn is paid for. It is called for each new computer, so remember a success. */
  async check(_signal: AbortSignal): Promise<void> {}

  /** The key as a relative path, which cannot leave the store's folder. */
  protected nameOf(key: string): string {
    if (/^[\w-]+\/[\w-]+$/.test(key)) return `${key}.pack`;
    throw new TurnholdError("invalid_request", `"${key}" is not a pack's key, which is two ids and a slash.`);
  }
}
