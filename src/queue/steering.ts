import { EventEmitter, once } from "node:events";
import type { Steer } from "../core/run.js";
import type { Database } from "../db/database.js";
import type { Claim } from "./claim.js";
import { type Lease, leaseLost } from "./lease.js";
import { type SteersRead, shownSteer } from "./records.js";
import type { Report } from "./report.js";
import { despiteOutage } from "./retry.js";
import { readSteers, type StoredSteer } from "./steers.js";

// It need not outlast a crash of Postgres: a steer that comes after all becomes a run when this one ends.
const CLOSE = `
UPDATE runs SET steers_closed_in = CASE WHEN steer_count <= $3 THEN attempt END WHERE id = $1 AND attempt = $2
RETURNING steer_count AS count, set_config('synchronous_commit', 'off', true)`;

/** Hands an attempt the messages that are sent to its run, each once. Call `take` and `close` one at a time. */
export class Steering {
  readonly #db: Database;
  readonly #claim: Claim;
  readonly #lease: Lease;
  readonly #report: Report;
  readonly #notices = new EventEmitter();
  readonly #taken = new Map<string, StoredSteer>();
  #latestNumber = 0;
  #hasNews: boolean;
  #hasLooked = false;

  constructor(db: Database, claim: Claim, lease: Lease, report: Report) {
    this.#db = db;
    this.#claim = claim;
    this.#lease = lease;
    this.#report = report;
    this.#hasNews = claim.steerCount > 0;
  }

  /** The run may have a new one. `count` is the number of its latest, where that is known. */
  notify(count = Number.POSITIVE_INFINITY): void {
    if (count <= this.#latestNumber) return;
    this.#hasNews = true;
    this.#notices.emit("steer");
  }

  async untilNews(signal: AbortSignal): Promise<void> {
    if (!this.#hasNews) await once(this.#notices, "steer", { signal });
  }

  /** Those that this attempt has not had, and that the run has not read. */
  async take(): Promise<StoredSteer[]> {
    // The claim has just said that there are none.
    const isKnown = !this.#hasLooked && !this.#hasNews;
    this.#hasLooked = true;
    this.#hasNews = false;
    if (isKnown) return [];
    const all = await this.#query(() => readSteers(this.#db, this.#claim.runId, this.#latestNumber));
    this.#latestNumber = all.at(-1)?.number ?? this.#latestNumber;
    const unread = all.filter(({ steerId }) => !this.#report.progress.steersRead.has(steerId));
    for (const steer of unread) this.#taken.set(steer.steerId, steer);
    return unread;
  }

  /** The same, but if there are none, later ones become runs of their own. */
  async close(): Promise<StoredSteer[]> {
    const { runId, attempt } = this.#claim;
    for (;;) {
      const [run] = await this.#query(() =>
        this.#db.query<{ count: number }>(CLOSE, [runId, attempt, this.#latestNumber]),
      );
      if (!run) throw leaseLost();
      if (run.count <= this.#latestNumber) return [];
      this.#hasNews = true;
      const unread = await this.take();
      this.#latestNumber = Math.max(this.#latestNumber, run.count);
      if (unread.length > 0) return unread;
    }
  }

  /** Stores `RunSteered`, unless the run has read it already. */
  async markRead(steer: Steer): Promise<void> {
    const { progress } = this.#report;
    if (progress.steersRead.has(steer.steerId)) return;
    progress.steersRead.set(steer.steerId, progress.callCount);
    await this.#report.announce({ type: "RunSteered", steer: shownSteer(steer, progress.callCount) });
  }

  /** The same for an id that a harness gives, which may be any. */
  async markReadById(steerId: string): Promise<void> {
    const steer = this.#taken.get(steerId);
    if (steer) await this.markRead(steer);
  }

  /**
   * What a conversation has read, given which of this attempt's steers its transcript holds. A harness that is stopped
   * may have told of one that it had not written, or written one that it had not told of.
   */
  readIn(heldIds: readonly string[]): SteersRead {
    for (const steerId of heldIds) void this.markReadById(steerId);
    const isHeld = (steerId: string): boolean => !this.#taken.has(steerId) || heldIds.includes(steerId);
    return Object.fromEntries([...this.#report.progress.steersRead].filter(([steerId]) => isHeld(steerId)));
  }

  /** Makes that the run's own account, for a turn that ends unfinished. */
  settleOn(heldIds: readonly string[]): void {
    this.#report.progress.steersRead = new Map(Object.entries(this.readIn(heldIds)));
  }

  #query<Result>(work: () => Promise<Result>): Promise<Result> {
    return despiteOutage(work, () => this.#lease.held);
  }
}
