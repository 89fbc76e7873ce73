import type { Snapshot } from "../browse/snapshot.js";

/** Opens the base of one side of a comparison, by default of the second. A file that the base has is tracked. */
export interface BaseOpener {
  (side?: Snapshot): Promise<Snapshot>;
  /** A sync lies between the sides, so the same file may be tracked in only one of them. */
  differs?: true;
}

export function twoBases(first: Snapshot, ofFirst: BaseOpener, ofSecond: BaseOpener): BaseOpener {
  return Object.assign((side?: Snapshot) => (side === first ? ofFirst() : ofSecond()), { differs: true as const });
}
