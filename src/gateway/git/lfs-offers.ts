import { LRUCache } from "lru-cache";
import type { LfsAnswer } from "./lfs-client.js";

export interface LfsOffer {
  /** The ref that the batch named. */
  ref: string | undefined;
  /** Absent once it has been used, or may have expired. The server is then asked again. */
  answer?: LfsAnswer;
}

const FRESH_MS = 60_000;

/** What a server has answered to one run's batches, until the objects are transferred. */
export class LfsOffers {
  readonly #offers = new LRUCache<string, LfsOffer & { until: number }>({
    maxSize: 8 * 2 ** 20,
    sizeCalculation: (offer, key) => key.length + JSON.stringify(offer).length,
  });

  keep(key: string, offer: LfsOffer): void {
    this.#offers.set(key, { ...offer, until: performance.now() + FRESH_MS });
  }

  take(key: string): LfsOffer | undefined {
    const offer = this.#offers.get(key);
    if (!offer) return undefined;
    this.#offers.set(key, { ref: offer.ref, until: 0 });
    return performance.now() < offer.until ? offer : { ref: offer.ref };
  }
}
