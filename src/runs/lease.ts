import type { Sql } from "../db/sql.js";
import { TurnholdError } from "../protocol/errors.js";
import type { Claim } from "./claim.js";

export function leaseLost(): TurnholdError {
  return new TurnholdError(
    "lease_lost",
    "The process that ran this turn died, stalled or lost the database, so the turn was not committed. Submit it again.",
  );
}

const RENEW = `
UPDATE lanes l SET ready_at = now() + make_interval(secs => $3) WHERE id = $1 AND fence = $2
RETURNING (SELECT cancel_requested FROM runs WHERE id = l.head_run_id) AS "cancelRequested"`;

interface LeaseWatcher {
  /** Another worker has the lane, or a whole lease has passed without a renewal, so that one may have. */
  onLost(): void;
  /** A renewal also reads the cancel flag, in case its notice was missed. */
  onCancelRequested(): void;
}

/** Keeps a claim's lease alive, whatever the turn is waiting on, until it is released. */
export class Lease {
  readonly #sql: Sql;
  readonly #claim: Claim;
  readonly #seconds: number;
  readonly #watcher: LeaseWatcher;
  readonly #renewal: NodeJS.Timeout;
  readonly #deadline: NodeJS.Timeout;
  #held = true;

  constructor(sql: Sql, claim: Claim, seconds: number, watcher: LeaseWatcher) {
    this.#sql = sql;
    this.#claim = claim;
    this.#seconds = seconds;
    this.#watcher = watcher;
    this.#renewal = setInterval(() => void this.renew(), (seconds * 1000) / 3);
    this.#deadline = setTimeout(() => this.#lose(), seconds * 1000);
  }

  get held(): boolean {
    return this.#held;
  }

  async renew(): Promise<void> {
    const { laneId, fence } = this.#claim;
    // A renewal that fails is tried again at the next tick, until the deadline.
    const rows = await this.#sql
      .query<{ cancelRequested: boolean }>(RENEW, [laneId, fence, this.#seconds])
      .catch(() => undefined);
    if (!rows || !this.#held) return;
    if (!rows[0]) return this.#lose();
    this.#deadline.refresh();
    if (rows[0].cancelRequested) this.#watcher.onCancelRequested();
  }

  release(): void {
    this.#held = false;
    clearInterval(this.#renewal);
    clearTimeout(this.#deadline);
  }

  #lose(): void {
    this.release();
    this.#watcher.onLost();
  }
}
