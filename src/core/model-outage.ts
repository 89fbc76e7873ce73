import { setTimeout as sleep } from "node:timers/promises";
import { type Failure, TurnholdError, toFailure } from "./errors.js";
import type { ModelFault } from "./model-fault.js";
import { secondsSchema } from "./queue-settings.js";
import { delayBefore } from "./retry-policy.js";

/** Claude Code hangs up on a request after 300 s of silence, and asks again at most 15 times. */
export const outageSecondsSchema = secondsSchema.max(3600).default(900);

export const BOTH_RETRY_OPTIONS =
  "modelOutageSeconds, modelRetries: one retries for a time and the other a number of times. Remove one of the two.";

const BACKOFF = { delaySeconds: 0.5, maxDelaySeconds: 30, jitter: 0.5 };
/** For an address that is more likely wrong than down. */
const UNKNOWN_ORIGIN_MS = 2000;
/** An outage is forgotten if nothing was asked for this long, as while a long command ran or a person was asked. */
const FORGOTTEN_AFTER_MS = 360_000;
const MAX_KNOWN_ORIGINS = 1000;

/** How long a turn waits for a model that is failing, and whom it tells. */
export interface OutagePolicy {
  seconds: number;
  /** The origins that have answered this agent. */
  knownOrigins: Set<string>;
  /** The run has had an answer in an earlier attempt, so its address is right. */
  hasUsedTokens: boolean;
  /** Called once for each wait. */
  onRetry(notice: { retry: number; delaySeconds: number; error: Failure }): Promise<void>;
}

/** The wait before a retry, counted from 0. It is spread out, so that a recovering API does not meet all turns at once. */
export function retryDelayMs(retry: number): number {
  return 1000 * delayBefore(retry + 1, BACKOFF);
}

function retryAfterMs({ headers = {} }: ModelFault): number {
  const [ms, after] = [String(headers["retry-after-ms"]), String(headers["retry-after"])];
  return [Number(ms), Number(after) * 1000, Date.parse(after) - Date.now()].find(Number.isFinite) ?? 0;
}

/** One turn's clock for the failures of the model at `origin`. Requests with the same `key` share their waits. */
export class ModelOutage {
  readonly #policy: OutagePolicy;
  readonly #origin: string;
  readonly #waitsEnd = new Map<string, number>();
  #current: { since: number; retries: number; askedAt: number } | undefined;
  #announced: Promise<void> | undefined;

  constructor(policy: OutagePolicy, origin: string) {
    this.#policy = policy;
    this.#origin = origin;
  }

  /** A whole reply has come. */
  end(): void {
    this.#current = undefined;
    this.#rememberOrigin();
  }

  /** Notes a fault that may pass, and starts the wait for the next try. Throws its error if there is to be none. */
  noteFailure(fault: ModelFault, key = ""): void {
    const { seconds, knownOrigins, hasUsedTokens, onRetry } = this.#policy;
    const now = performance.now();
    if (!fault.mayBeWrongAddress) this.#rememberOrigin();
    this.#current ??= { since: now, retries: 0, askedAt: now };
    const outage = this.#current;
    const isKnown = hasUsedTokens || knownOrigins.has(this.#origin);
    const left = outage.since + Math.min(seconds * 1000, isKnown ? Number.POSITIVE_INFINITY : UNKNOWN_ORIGIN_MS) - now;
    const asked = retryAfterMs(fault);
    if (left <= 0 || asked > left) throw isKnown ? this.#tooLong(fault.error, left > 0) : fault.error;

    for (const [each, end] of this.#waitsEnd) if (end <= now) this.#waitsEnd.delete(each);
    if ((this.#waitsEnd.get(key) ?? 0) > now + Math.max(asked, 0)) return;
    const ms = Math.max(asked, Math.min(retryDelayMs(outage.retries++), left));
    this.#waitsEnd.set(key, now + ms);
    outage.askedAt = Math.max(outage.askedAt, now + ms);
    const notice = { retry: outage.retries, delaySeconds: Math.round(ms) / 1000, error: toFailure(fault.error) };
    this.#announced = onRetry(notice).catch(() => {});
  }

  /** Resolves when the next try is due, or as soon as `signal` aborts. */
  async wait(signal: AbortSignal, key = ""): Promise<void> {
    await this.#announced;
    const left = (): number => (this.#waitsEnd.get(key) ?? 0) - performance.now();
    while (left() > 0 && !signal.aborted) await sleep(Math.ceil(left()), undefined, { signal }).catch(() => {});
    const [outage, now] = [this.#current, performance.now()];
    if (outage && now - outage.askedAt > FORGOTTEN_AFTER_MS) this.#current = undefined;
    else if (outage) outage.askedAt = Math.max(outage.askedAt, now);
  }

  #rememberOrigin(): void {
    const { knownOrigins } = this.#policy;
    if (knownOrigins.add(this.#origin).size > MAX_KNOWN_ORIGINS) knownOrigins.delete([...knownOrigins][0] as string);
  }

  #tooLong({ code, message }: TurnholdError, askedToWait: boolean): TurnholdError {
    const what = askedToWait ? "The API asked for a wait beyond" : "It kept failing for all of";
    return new TurnholdError(code, `${message} ${what} modelOutageSeconds (${this.#policy.seconds}).`);
  }
}
