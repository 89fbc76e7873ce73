import { abortable } from "../core/abort.js";
import { TurnholdError } from "../core/errors.js";
import type { Database } from "../db/database.js";
import type { Sql } from "../db/sql.js";
import type { Claim } from "./claim.js";
import { despiteOutage } from "./retry.js";
import { TAKEOVER_SECONDS } from "./takeover.js";

export function leaseLost(): TurnholdError {
  return new TurnholdError(
    "lease_lost",
    "The process that ran this turn died, stalled or lost the database, so the turn was not committed. Submit it again.",
  );
}

const renewal = (lane: string): string => `
UPDATE lanes l SET ready_at = now() + make_interval(secs => $3) WHERE id = ${lane} AND fence = $2
RETURNING (SELECT cancel_requested FROM runs WHERE id = l.head_run_id) AS "cancelRequested",
  (SELECT interrupt_requested FROM runs WHERE id = l.head_run_id) AS "interruptRequested",
  (SELECT steer_count FROM runs WHERE id = l.head_run_id) AS "steerCount"`;

const RENEW = renewal("$1");
const RENEW_UNLESS_LOCKED = renewal("(SELECT id FROM lanes WHERE id = $1 FOR NO KEY UPDATE SKIP LOCKED)");

interface Renewed {
  cancelRequested: boolean;
  interruptRequested: boolean;
  steerCount: number;
}

const IS_HELD = "SELECT FROM lanes WHERE id = $1 AND fence = $2";

/** For each lane, how long it is until a takeover at the soonest, were its lease to be shortened now. */
const TIME_LEFT = `
SELECT l.id, l.fence, least(extract(epoch FROM l.ready_at - clock_timestamp())::float,
  CASE WHEN NOT r.touched_outside THEN ${TAKEOVER_SECONDS} END) AS seconds
FROM lanes l JOIN runs r ON r.id = l.head_run_id WHERE l.id = ANY($1::uuid[])`;

interface TimeLeft {
  id: string;
  fence: number;
  seconds: number;
}

const LEND = `
UPDATE lanes SET lent_fence = CASE WHEN $3 THEN fence END WHERE id = $1 AND fence = $2
RETURNING CASE WHEN $3 THEN pg_notify(current_schema(), 'ready') END`;

interface LeaseWatcher {
  /** Another worker has the lane, or a whole lease has passed without a renewal, so that one may have. */
  onLost(): void;
  /** A renewal also reads these, in case a notice was missed. */
  onCancelRequested(): void;
  onInterruptRequested(): void;
  onSteerCount(count: number): void;
}

/** Keeps a claim's lease alive, whatever the turn is waiting on, until it is released. */
export class Lease {
  /** The least time from a renewal to a takeover. */
  readonly noticeSeconds: number;
  readonly #db: Database;
  readonly #claim: Claim;
  readonly #seconds: number;
  readonly #watcher: LeaseWatcher;
  readonly #renewal: NodeJS.Timeout;
  readonly #deadline: NodeJS.Timeout;
  #held = true;
  /** On the clock of `performance.now()`. */
  #sureUntil: number;
  #renewingEarly: Promise<void> | undefined;
  #lent = false;
  /** Undefined while a write of it is in doubt. */
  #lentAsStored: boolean | undefined = false;
  #lending = Promise.resolve();

  constructor(db: Database, claim: Claim, seconds: number, watcher: LeaseWatcher) {
    this.#db = db;
    this.#claim = claim;
    this.#seconds = seconds;
    this.#watcher = watcher;
    this.noticeSeconds = Math.min(seconds, TAKEOVER_SECONDS);
    this.#sureUntil = performance.now() + this.noticeSeconds * 1000;
    this.#renewal = setInterval(() => void this.renew(), (seconds * 1000) / 3);
    this.#deadline = setTimeout(() => this.#lose(), seconds * 1000);
  }

  get held(): boolean {
    return this.#held;
  }

  /** For how much longer no other worker can have the lane, by what the database last said. */
  get sureForMs(): number {
    return this.#held ? this.#sureUntil - performance.now() : 0;
  }

  renew(): Promise<void> {
    return this.#renewBy(() => this.#extend());
  }

  /** Renews it together with what `tx` writes. */
  async renewIn(tx: Sql): Promise<void> {
    await tx.query(RENEW, this.#renewalValues);
  }

  /** Brings {@link sureForMs} up to date. It only reads, unless the lease has been shortened or cannot be read. Never rejects. */
  async check(): Promise<void> {
    const timeout = AbortSignal.timeout(Math.ceil((this.noticeSeconds * 1000) / 5));
    const needsRenewal = await abortable(this.#readTimeLeft(), timeout).then(
      (seconds) => seconds !== undefined && seconds < this.noticeSeconds,
      () => true,
    );
    if (!needsRenewal || !this.#held) return;
    this.#renewingEarly ??= this.#renewBy(() => this.#db.query<Renewed>(RENEW, this.#renewalValues)).finally(() => {
      this.#renewingEarly = undefined;
    });
    await this.#renewingEarly;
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

  get #renewalValues(): unknown[] {
    return [this.#claim.laneId, this.#claim.fence, this.#seconds];
  }

  async #renewBy(extend: () => Promise<Renewed[]>): Promise<void> {
    const askedAt = performance.now();
    // A renewal that fails is tried again at the next tick, until the deadline.
    const rows = await extend().catch(() => undefined);
    if (!rows || !this.#held) return;
    if (!rows[0]) return this.#lose();
    this.#deadline.refresh();
    this.#sureUntil = Math.max(this.#sureUntil, askedAt + this.noticeSeconds * 1000);
    if (this.#lentAsStored === undefined) this.setLent(this.#lent);
    if (rows[0].cancelRequested) this.#watcher.onCancelRequested();
    else if (rows[0].interruptRequested) this.#watcher.onInterruptRequested();
    else this.#watcher.onSteerCount(rows[0].steerCount);
  }

  /** Undefined if the fence has moved. That loses nothing yet, since the attempt's own commit moves it too. */
  async #readTimeLeft(): Promise<number | undefined> {
    const { laneId, fence } = this.#claim;
    const askedAt = performance.now();
    const lanes = await this.#db.standing.gather<TimeLeft>(TIME_LEFT, laneId);
    const seconds = lanes.find((lane) => lane.id === laneId && lane.fence === fence)?.seconds;
    this.#sureUntil = seconds === undefined ? 0 : Math.max(this.#sureUntil, askedAt + seconds * 1000);
    return seconds;
  }

  /** On the standing connection, which all leases share. If that would mean waiting, on one of the pool's. */
  async #extend(): Promise<Renewed[]> {
    const values = this.#renewalValues;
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
