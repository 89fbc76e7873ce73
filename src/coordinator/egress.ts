import type { EgressRefusal } from "../protocol/egress.js";
import type { Attempt } from "../runs/attempt.js";
import type { Seat } from "./seat.js";

/** Lets the seat's computer reach these hosts while `work` runs. */
export function withEgress<Result>(
  attempt: Attempt,
  seat: Seat,
  allow: readonly string[] | undefined,
  work: () => Promise<Result>,
): Promise<Result> {
  if (!allow) return work();
  const onRefused = (refusal: EgressRefusal): void => void attempt.announce({ type: "EgressRefused", ...refusal });
  return seat.gateway.egress.during({ allow, beforeConnect: () => attempt.markTouchedOutside(), onRefused }, work);
}
