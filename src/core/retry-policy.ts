/** How often a failure is followed by another try, and how soon. The delay doubles each time, up to its most. */
export interface RetryPolicy {
  count: number;
  delaySeconds: number;
  maxDelaySeconds: number;
  /** The part of a delay that may be taken off at random, so that runs which failed together do not return together. */
  jitter?: number;
}

/** `retry` counts from 1. */
export function delayBefore(
  retry: number,
  { delaySeconds, maxDelaySeconds, jitter = 0 }: Omit<RetryPolicy, "count">,
): number {
  // The exponent is bounded, since 0 times Infinity is not a number.
  return Math.min(delaySeconds * 2 ** Math.min(retry - 1, 64), maxDelaySeconds) * (1 - jitter * Math.random());
}
