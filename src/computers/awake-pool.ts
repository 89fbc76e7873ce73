import { CallOrder } from "../core/call-order.js";
import { hasCode } from "../core/errors.js";
import { Periodic } from "../core/periodic.js";
import type { QueueSettings } from "../core/queue-settings.js";
import type { Database } from "../db/database.js";
import { AwakeComputer } from "./awake-computer.js";
import {
  awakeLeaseSeconds,
  countAwake,
  lockLane,
  markAwake,
  renewAwake,
  requireRoomOf,
  tooManyAwake,
} from "./awake-records.js";
import { lastNeededAt } from "./awake-timing.js";
import { ENDINGS } from "./endings.js";
import { type SessionComputer, WAKE_TIMEOUT_MS } from "./session-computer.js";
import { Sleep, type SleepSurroundings } from "./sleep.js";

const TICK_MS = 200;
const RENEW_SECONDS = 10;
/** A computer that has been quiet for this long makes room for one that is wanted. */
const YIELDS_AFTER_MS = 5000;

/** Where a computer comes from before it is awake, and goes to afterwards. */
export interface AwakeSurroundings extends Omit<SleepSurroundings, "take"> {
  frozen(sessionId: string): SessionComputer | undefined;
  takeFrozen(sessionId: string): SessionComputer | undefined;
  inBackground(work: Promise<unknown>): void;
}

/** A replica's awake computers, one per session. It wakes them, has their edits committed, and puts them to sleep. */
export class AwakePool {
  /** Whatever moves a session's computer from one state to another takes its turn here. */
  readonly order = new CallOrder();
  readonly #db: Database;
  readonly #settings: QueueSettings;
  readonly #around: AwakeSurroundings;
  readonly #sleep: Sleep;
  readonly #computers = new Map<string, AwakeComputer>();
  /** Wakes and restores that have been admitted, and are not yet among the computers. */
  #arriving = 0;
  #ticks: NodeJS.Timeout | undefined;
  #renewal: Periodic | undefined;
  #isClosed = false;

  constructor(db: Database, settings: QueueSettings, around: AwakeSurroundings) {
    this.#db = db;
    this.#settings = settings;
    this.#around = around;
    this.#sleep = new Sleep(db, { ...around, take: (sessionId) => this.take(sessionId) });
    db.subscribe((notice) => this.#computers.size > 0 && this.#hear(notice));
  }

  get leaseSeconds(): number {
    return awakeLeaseSeconds(this.#settings);
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  /** The session's computer, if its services are running now. */
  running(sessionId: string): SessionComputer | undefined {
    const computer = this.#computers.get(sessionId)?.computer;
    return computer?.isStopped ? undefined : computer;
  }

  /** In its session's turn, for a computer whose row says that it is awake. */
  add(computer: SessionComputer, memoryBytes: number): AwakeComputer {
    if (this.#computers.size === 0) {
      this.#ticks = setInterval(() => this.#tick(), TICK_MS).unref();
      // A script that ends without closing its database must not lose the edits.
      process.once("beforeExit", this.#leaveAll);
    }
    const awake = new AwakeComputer(computer, memoryBytes);
    this.#computers.set(computer.sessionId, awake);
    this.#keepRenewing();
    return awake;
  }

  /** A run's computer is never refused, so beyond a limit the least recently used goes to sleep in its place. */
  async trim({ userId }: SessionComputer): Promise<void> {
    const { maxAwakeComputers, maxAwakePerUser } = this.#settings;
    if (this.#computers.size > maxAwakeComputers) await this.#sleepOldest(undefined, 0);
    if (userId !== undefined && maxAwakePerUser > 0 && (await countAwake(this.#db, userId)) > maxAwakePerUser)
      await this.#sleepOldest(userId, 0);
  }

  /** Carries out a wake or a restore if the limits allow for it, or can be made to. Not in its session's turn. */
  async admit<Result>(sessionId: string, userId: string | undefined, work: () => Promise<Result>): Promise<Result> {
    const isFull = (): boolean => this.#computers.size + this.#arriving >= this.#settings.maxAwakeComputers;
    const inTurn = async (): Promise<Result> => {
      if (this.#computers.has(sessionId)) return work();
      if (isFull()) throw tooManyAwake("maxAwakeComputers", this.#settings);
      this.#arriving++;
      this.#keepRenewing();
      return work().finally(() => this.#arriving--);
    };
    return this.order.keep(sessionId, inTurn).catch(async (error: unknown) => {
      if (!hasCode(error, "server_busy") || !(await this.#sleepOldest(isFull() ? undefined : userId, YIELDS_AFTER_MS)))
        throw error;
      return this.order.keep(sessionId, inTurn);
    });
  }

  /** Resolves once it is awake or gone, or with `leased` if a run has the session, and will see to the computer. */
  async wake(sessionId: string): Promise<"leased" | undefined> {
    // One that is on its way to sleep gets there first.
    const frozen = await this.order.keep(sessionId, async () => this.#around.frozen(sessionId));
    return frozen && this.admit(sessionId, frozen.userId, () => this.#wake(sessionId));
  }

  /** Commits the computer's edits, and then keeps it as it is for a run. False if none here `fits`. */
  reserve(sessionId: string, fits: (computer: SessionComputer) => boolean): Promise<boolean> {
    return this.order.keep(sessionId, async () => {
      const awake = this.#computers.get(sessionId);
      if (!awake || !fits(awake.computer)) return false;
      awake.isReserved = true;
      await awake.save();
      return true;
    });
  }

  /** For a run that has ended, and may not have taken the computer. */
  unreserve(sessionId: string): void {
    const awake = this.#computers.get(sessionId);
    if (!awake?.isReserved) return;
    awake.isReserved = false;
    this.#renewal?.soon();
  }

  /** Commits the session's edits now, if its computer is awake here. */
  save(sessionId: string): Promise<void> {
    return this.order.keep(sessionId, async () => {
      const awake = this.#computers.get(sessionId);
      if (!awake?.isReserved) await awake?.save();
    });
  }

  /** In its session's turn. */
  async take(sessionId: string): Promise<SessionComputer | undefined> {
    const awake = this.#computers.get(sessionId);
    this.#computers.delete(sessionId);
    if (awake && this.#computers.size === 0) {
      clearInterval(this.#ticks);
      process.off("beforeExit", this.#leaveAll);
    }
    await awake?.reachIsOpen;
    return awake?.computer;
  }

  /** Lets go of a computer whose stream has closed. */
  forget(computer: SessionComputer): void {
    const awake = this.#computers.get(computer.sessionId);
    if (awake?.computer === computer) this.#later(awake, () => this.#sleep.remove(awake, ENDINGS.lost()));
  }

  /** Commits every computer's edits, and removes it. None wakes from now on. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.allSettled(this.order.busy.map((sessionId) => this.order.keep(sessionId, async () => {})));
    await Promise.all([this.#leaveAll(), this.#renewal?.stop()]);
  }

  readonly #leaveAll = async (): Promise<void> => {
    const leave = (awake: AwakeComputer): Promise<void> =>
      this.#inTurn(awake, () => this.#sleep.begin(awake, { ending: ENDINGS.stopping(), isLastTry: true }));
    await Promise.all([...this.#computers.values()].map(leave));
  };

  async #wake(sessionId: string): Promise<"leased" | undefined> {
    const computer = this.#around.frozen(sessionId);
    if (!computer) return undefined;
    const held = { computerId: computer.handle.id, checkpointId: computer.checkpoint?.id };
    const outcome = await this.#db.transaction(async (tx) => {
      const lane = await lockLane(tx, sessionId);
      if (lane?.isLeased) return "leased";
      if (!lane || this.#isClosed || !(await markAwake(tx, held, this.leaseSeconds))) return false;
      await requireRoomOf(tx, lane.userId, this.#settings);
      return true;
    });
    if (outcome === "leased") return outcome;
    // Its time may have run out meanwhile.
    if (!this.#around.takeFrozen(sessionId)) return undefined;
    if (!outcome) return void (await this.#around.destroy(computer, ENDINGS.moved()));
    try {
      await computer.handle.wake(computer.hello, AbortSignal.timeout(WAKE_TIMEOUT_MS));
      const awake = this.add(computer, computer.checkpoint?.bytes ?? 0);
      await awake.reachIsOpen;
      await awake.setStopped(false);
    } catch {
      await this.take(sessionId);
      await this.#around.destroy(computer, ENDINGS.idle());
    }
    return undefined;
  }

  #tick(): void {
    const busy = new Set(this.order.busy);
    for (const awake of this.#computers.values()) {
      if (busy.has(awake.computer.sessionId) || !awake.due) continue;
      this.#later(awake, async () => {
        if (awake.due === "save") await awake.save().catch((error: unknown) => this.#sleep.failed(awake, error));
        else if (awake.due && !(await awake.isWorking().catch(() => false)) && awake.due)
          await this.#sleep.begin(awake);
      });
    }
  }

  /** False if there was none that has been quiet for long enough. */
  async #sleepOldest(userId: string | undefined, quietMs: number): Promise<boolean> {
    const usedAt = ({ computer, busyAt }: AwakeComputer): number => lastNeededAt(computer.streams, busyAt);
    const [oldest] = [...this.#computers.values()]
      .filter(({ computer }) => userId === undefined || computer.userId === userId)
      .filter((awake) => !awake.isReserved && !awake.computer.isStopped && performance.now() - usedAt(awake) >= quietMs)
      .sort((a, b) => usedAt(a) - usedAt(b));
    if (oldest) await this.#inTurn(oldest, async () => (oldest.isReserved ? undefined : this.#sleep.begin(oldest)));
    return oldest !== undefined;
  }

  #hear(notice: string | undefined): void {
    const [what, subject] = notice?.split(" ") ?? [];
    if (notice === undefined || notice === "deleted") this.#renewal?.soon();
    if (what !== "finished" && what !== "leave") return;
    for (const awake of this.#computers.values()) {
      const { handle, savepointOf, sessionId } = awake.computer;
      if (savepointOf === subject) this.#renewal?.soon();
      if (handle.id === subject && !this.order.busy.includes(sessionId))
        this.#later(awake, () => this.#sleep.begin(awake, { ending: ENDINGS.moved() }));
    }
  }

  #keepRenewing(): void {
    this.#renewal ??= new Periodic("renew awake computers", RENEW_SECONDS, () => this.#renew());
  }

  /** Also finds those that no longer stand for their session. */
  async #renew(): Promise<void> {
    const before = [...this.#computers.values()].map((awake) => ({ awake, heldId: awake.computer.checkpoint?.id }));
    const busy = this.order.busy;
    const sessionIds = [...this.#computers.keys(), ...busy];
    if (sessionIds.length === 0) return;
    const rows = await renewAwake(this.#db, this.#db.replicaId, sessionIds, this.leaseSeconds);
    const points = new Map(rows.map(({ id, point }) => [id, point ?? undefined]));
    for (const { awake, heldId } of before) {
      const { id } = awake.computer.handle;
      if (points.has(id) && points.get(id) === heldId) continue;
      this.#later(awake, async () => {
        // An edit that was being committed explains the difference.
        if (awake.isReserved || awake.computer.checkpoint?.id !== heldId) return;
        if (!points.has(id)) return this.#sleep.remove(awake, ENDINGS.outdated());
        const ending = awake.computer.savepointOf ? ENDINGS.withdrawn() : ENDINGS.moved();
        await this.#sleep.begin(awake, { ending, isLastTry: true });
      });
    }
  }

  #later(awake: AwakeComputer, work: () => Promise<void>): void {
    this.#around.inBackground(this.#inTurn(awake, work));
  }

  /** Skips the work if the computer is no longer awake by then. */
  #inTurn(awake: AwakeComputer, work: () => Promise<void>): Promise<void> {
    const { sessionId } = awake.computer;
    return this.order.keep(sessionId, async () => (this.#computers.get(sessionId) === awake ? work() : undefined));
  }
}
