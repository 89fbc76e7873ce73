import { abortable } from "../core/abort.js";
import { TurnholdError } from "../core/errors.js";
import type { Database } from "../db/database.js";
import type { Claim } from "./claim.js";
import { despiteOutage } from "./retry.js";

export function leaseLost(): TurnholdError {
  return new TurnholdError(
    "lease_lost",
    "The process that ran this turn died, stalled or lost the database, so the turn was not committed. Submit it again.",
  );
}

const renewal = (lane: string): string => `
UPDATE lanes l SET ready_at = now() + make_interval(secs => $3) WHERE id = ${lane} AND fence = $2
RETURNING (SELECT cancel_requested FROM runs WHERE id = l.head_run_id) AS "cancelRequested"`;

const RENEW = renewal("$1");
const RENEW_UNLESS_LOCKED = renewal("(SELECT id FROM lanes WHERE id = $1 FOR NO KEY UPDATE SKIP LOCKED)");

interface Renewed {
  cancelRequested: boolean;
}

const IS_HELD = "SELECT FROM lanes WHERE id = $1 AND fence = $2";

const LEND = `
UPDATE lanes SET lent_fence = CASE WHEN $3 THEN fence END WHERE id = $1 AND fence = $2
RETURNING CASE WHEN $3 THEN pg_notify(current_schema(), 'ready') END`;

interface LeaseWatcher {
  /** Another worker has the lane, or a whole lease has passed without a renewal, so that one may have. */
  onLost(): void;
  /** A renewal also reads the cancel flag, in case its notice was missed. */
  onCancelRequested(): void;
}

/** Keeps a claim's lease alive, whatever the turn is waiting on, until it is released. */
export class Lease {
  readonly #db: Database;
  readonly #claim: Claim;
  readonly #seconds: number;
  readonly #watcher: LeaseWatcher;
  readonly #renewal: NodeJS.Timeout;
  readonly #deadline: NodeJS.Timeout;
  #held = true;
  #lent = false;
  /** Undefined while a write of it is in doubt. */
  #lentAsStored: boolean | undefined = false;
  #lending = Promise.resolve();

  constructor(db: Database, claim: Claim, seconds: number, watcher: LeaseWatcher) {
    this.#db = db;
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
    // A renewal that fails is tried again at the next tick, until the deadline.
    const rows = await this.#extend().catch(() => undefined);
    if (!rows || !this.#held) return;
    if (!rows[0]) return this.#lose();
    this.#deadline.refresh();
    if (this.#lentAsStored === undefined) this.setLent(this.#lent);
    if (rows[0].cancelRequested) this.#watcher.onCancelRequested();
  }

  /** Resolves if no other attempt has been let at the run. It outlasts an outage for as long as the lease does. */
  async confirm(): Promise<void> {
    const { laneId, fence } = this.#claim;
    const rows = await despiteOutage(
      () => this.#db.query(IS_HELD, [laneId, fence]),
      () => this.#held,
    ).catch((error: unknown) => {
      throw this.#held ? error : leaseLost();
    });
    if (this.#held && rows.length === 0) this.#lose();
    if (!this.#held) throw leaseLost();
  }

  /** Tells every replica whether the run counts against its user's limit. A renewal repeats a write that failed. */
  setLent(lent: boolean): void {
    const { laneId, fence } = this.#claim;
    this.#lent = lent;
    const store = async (): Promise<void> => {
      const wanted = this.#lent;
      if (wanted === this.#lentAsStored || !this.#held) return;
      this.#lentAsStored = undefined;
      await this.#db.query(LEND, [laneId, fence, wanted]);
      this.#lentAsStored = wanted;
    };
    this.#lending = this.#lending.then(store).catch(() => {});
  }

  release(): void {
    this.#held = false;
    clearInterval(this.#renewal);
    clearTimeout(this.#deadline);
  }

  /** On the standing connection, which all leases share. If that would mean waiting, on one of the pool's. */
  async #extend(): Promise<Renewed[]> {
    const values = [this.#claim.laneId, this.#claim.fence, this.#seconds];
    const timeout = AbortSignal.timeout(Math.ceil((this.#seconds * 1000) / 6));
    const rows = await abortable(this.#db.standing.query<Renewed>(RENEW_UNLESS_LOCKED, values), timeout).catch(
      () => [],
    );
    return rows.length > 0 || !this.#held ? rows : this.#db.query<Renewed>(RENEW, values);
  }

  #lose(): void {
    this.release();
    this.#watcher.onLost();
  }
}

export const cancelled = (): Error => new DOMException("The run was cancelled.", "AbortError");

/** The fence: gives the locked run, unless another attempt has been let at it since this claim. */
export function requireLease<Locked extends { fence: number }>(run: Locked | undefined, { fence }: Claim): Locked {
  if (run?.fence !== fence) throw leaseLost();
  return run;
}
