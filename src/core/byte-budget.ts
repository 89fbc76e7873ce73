import { TurnholdError } from "./errors.js";
import { Tally } from "./tally.js";

/** A request, a socket or a turn, as a budget sees it. */
export interface MemoryHolder {
  /** Whose share it draws on. Absent for the operator's own callers, who may use the whole budget. */
  readonly user: string | undefined;
  /** How long its client has been sending or reading nothing, while the server waits for that. */
  readonly stalledMs: number;
  /** False once its status has been sent. */
  readonly refusable: boolean;
  /** The holder that it works for, which frees nothing before this one has ended. */
  readonly parent?: MemoryHolder | undefined;
  /** Whether it waits for something else that the budget's waiters may have, such as a worker's slots. */
  isHeldUp?(): boolean;
  /** Ends it, and with that all that it holds. */
  drop(): void;
}

/** Work that has no client, and so waits for as long as it is wanted. */
export function backgroundHolder(
  user: string | undefined,
  links?: Pick<MemoryHolder, "parent" | "isHeldUp">,
): MemoryHolder {
  return { user, stalledMs: 0, refusable: false, drop() {}, ...links };
}

const withAncestors = (holder: MemoryHolder | undefined): MemoryHolder[] =>
  holder ? [holder, ...withAncestors(holder.parent)] : [];

export type Release = () => void;

/** Waits until there is room for so many bytes. */
export type HoldBytes = (bytes: number) => Promise<Release>;

interface Hold {
  holder: MemoryHolder;
  user: string | undefined;
  bytes: number;
}

interface Waiter extends Hold {
  since: number;
  resolve(release: Release): void;
  reject(error: unknown): void;
}

export interface BudgetTimes {
  /** A client that has been silent for this long is not about to free anything. */
  stalledMs: number;
  /** After this long, it makes way for a request that needs its room. */
  dropMs: number;
  /** The longest that a request waits for room. */
  waitMs: number;
}

const TIMES: BudgetTimes = { stalledMs: 1000, dropMs: 10_000, waitMs: 60_000 };

const sum = (holds: Hold[]): number => holds.reduce((total, { bytes }) => total + bytes, 0);

/** Shares out a number of bytes among requests or turns, so that no user can have them all. Those that do not fit wait. */
export class ByteBudget {
  /** Another budget, for {@link holdWhole}. Its holders must never wait for this one's. */
  lender: ByteBudget | undefined;
  readonly #total: () => number;
  readonly #userPart: number;
  readonly #times: BudgetTimes;
  readonly #holds = new Set<Hold>();
  readonly #waiters = new Set<Waiter>();
  readonly #ofUser = new Tally<string | undefined>();
  #held = 0;
  #review: NodeJS.Timeout | undefined;

  constructor(total: () => number, userPart: number, times = TIMES) {
    this.#total = total;
    this.#userPart = userPart;
    this.#times = times;
  }

  /** Resolves once there is room. Rejects with `server_busy` if there will be none soon. */
  hold(holder: MemoryHolder, bytes: number): Promise<Release> {
    const hold = this.#holdOf(holder, bytes);
    if (this.#fits(hold)) return Promise.resolve(this.#grant(hold));
    return new Promise((resolve, reject) => {
      this.#waiters.add({ ...hold, since: performance.now(), resolve, reject });
      this.#review ??= setInterval(() => this.#reviewWaiters(), this.#times.stalledMs / 4);
    });
  }

  /** The same, until the signal ends all of the holder's waits. */
  async holdFor(holder: MemoryHolder, bytes: number, signal: AbortSignal): Promise<Release> {
    if (bytes === 0) return () => {};
    signal.throwIfAborted();
    const leave = (): void => this.withdraw(holder, () => signal.reason);
    signal.addEventListener("abort", leave);
    return this.hold(holder, bytes).finally(() => signal.removeEventListener("abort", leave));
  }

  /** The same, but what a user needs beyond the largest hold is borrowed, so that it does not go uncounted. */
  async holdWhole(holder: MemoryHolder, bytes: number, signal: AbortSignal): Promise<Release> {
    const release = await this.holdFor(holder, bytes, signal);
    if (!this.lender || holder.user === undefined) return release;
    const excess = Math.max(0, bytes - this.#holdOf(holder, bytes).bytes);
    const repay = await this.lender.holdFor(holder, excess, signal).catch((error: unknown) => {
      release();
      throw error;
    });
    return () => {
      repay();
      release();
    };
  }

  /** Counts bytes that are already in use, whether they fit or not. */
  charge(holder: MemoryHolder, bytes: number): Release {
    return this.#grant(this.#holdOf(holder, bytes));
  }

  /** Fails whatever the holder still waits for. */
  withdraw(holder: MemoryHolder, reason: () => Error): void {
    for (const waiter of this.#waiters) if (waiter.holder === holder) this.#refuse(waiter, reason());
  }

  #shareOf(user: string | undefined): number {
    return this.#total() * (user === undefined ? 1 : this.#userPart);
  }

  /** The largest holds count as two thirds of the share: they go one at a time, and small ones go on beside them. */
  #holdOf(holder: MemoryHolder, bytes: number): Hold {
    const { user } = holder;
    return { holder, user, bytes: Math.ceil(Math.min(bytes, (this.#shareOf(user) * 2) / 3)) };
  }

  #fitsShare({ user, bytes }: Hold): boolean {
    return this.#ofUser.of(user) + bytes <= this.#shareOf(user);
  }

  #fits(hold: Hold): boolean {
    return this.#held + hold.bytes <= this.#total() && this.#fitsShare(hold);
  }

  #count({ user, bytes }: Hold, sign: 1 | -1): void {
    this.#ofUser.add(user, sign * bytes);
    this.#held += sign * bytes;
  }

  #grant(hold: Hold): Release {
    this.#holds.add(hold);
    this.#count(hold, 1);
    return () => {
      if (!this.#holds.delete(hold)) return;
      this.#count(hold, -1);
      for (const waiter of this.#waiters) if (this.#fits(waiter)) this.#admit(waiter);
    };
  }

  #admit(waiter: Waiter): void {
    this.#waiters.delete(waiter);
    waiter.resolve(this.#grant(waiter));
  }

  #refuse(waiter: Waiter, reason: unknown): void {
    this.#waiters.delete(waiter);
    waiter.reject(reason);
  }

  #reviewWaiters(): void {
    const waiting = new Set([...this.#waiters].flatMap(({ holder }) => withAncestors(holder)));
    const held = new Map<MemoryHolder, number>();
    for (const { holder, bytes } of this.#holds) held.set(holder, (held.get(holder) ?? 0) + bytes);
    const heldBy = ({ holder }: Waiter): number =>
      withAncestors(holder).reduce((total, each) => total + (held.get(each) ?? 0), 0);
    // Whoever holds most comes first, so that the same one is let past the limit until it ends, and not each in turn.
    for (const waiter of [...this.#waiters].sort((a, b) => heldBy(b) - heldBy(a))) {
      for (const { holder } of this.#inTheWayOf(waiter)) {
        if (holder.stalledMs >= this.#times.dropMs && this.#waiters.has(waiter)) holder.drop();
      }
      if (this.#waiters.has(waiter)) this.#decide(waiter, waiting);
    }
    if (this.#waiters.size > 0) return;
    clearInterval(this.#review);
    this.#review = undefined;
  }

  #inTheWayOf(waiter: Waiter): Hold[] {
    const holds = [...this.#holds];
    return this.#fitsShare(waiter) ? holds : holds.filter(({ user }) => user === waiter.user);
  }

  #decide(waiter: Waiter, waiting: Set<MemoryHolder>): void {
    const { holder, user, bytes, since } = waiter;
    const inTheWay = this.#inTheWayOf(waiter);
    // Each holds some and waits for more, so one must be let past the limit.
    const own = withAncestors(holder);
    const isDeadlocked =
      inTheWay.some((hold) => own.includes(hold.holder) || hold.holder.isHeldUp?.()) &&
      inTheWay.every((hold) => waiting.has(hold.holder) || hold.holder.isHeldUp?.());
    if (isDeadlocked) {
      waiting.delete(holder);
      this.#admit(waiter);
    } else if (holder.refusable) {
      const isOwnFault = !this.#fitsShare(waiter);
      const stalled = sum(inTheWay.filter((hold) => hold.holder.stalledMs >= this.#times.stalledMs));
      const isHopeless = isOwnFault && stalled + bytes > this.#shareOf(user);
      if (isHopeless || performance.now() - since >= this.#times.waitMs) this.#refuse(waiter, noRoom(isOwnFault));
    }
  }
}

function noRoom(isOwnFault: boolean): TurnholdError {
  const message = isOwnFault
    ? "Too many of your large requests and downloads are under way. Let them finish or close them, and try again."
    : "This replica is busy with large requests. Try again.";
  return new TurnholdError("server_busy", message);
}
