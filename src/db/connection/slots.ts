import { TurnholdError } from "../../core/errors.js";
import { Tally } from "../../core/tally.js";
import { currentRequester } from "./requester.js";

/** Who wants a connection: the work of running turns (claims, events, checkpoints, commits), or anything else. */
export type Use = "turn" | "other";

const TURNS_SHARE = 1 / 4;
/** Of the rest, what no single user can take. */
const OTHER_USERS_SHARE = 1 / 4;

const without = (size: number, share: number): number => Math.max(size - Math.ceil(size * share), 1);

interface Taker {
  use: Use;
  user: string | undefined;
}

interface Line extends Taker {
  waiters: Set<() => void>;
}

/**
 * Decides who gets a pool's next connection. A share is kept for turns, so no number of slow reads holds one up,
 * and no user gets all of the rest. Each statement of each user waits in a line of its own and the lines are served in
 * rotation, so a flood of one delays the others by one place, however long it is.
 */
export class ConnectionSlots {
  readonly #size: number;
  readonly #maxOther: number;
  readonly #maxPerUser: number;
  readonly #waitMs: number;
  readonly #takenBy = new Tally();
  readonly #taken = { turn: 0, other: 0 };
  /** In the order in which they are served. */
  readonly #lines = new Map<string, Line>();

  constructor(size: number, waitMs: number) {
    this.#size = size;
    this.#maxOther = without(size, TURNS_SHARE);
    this.#maxPerUser = without(this.#maxOther, OTHER_USERS_SHARE);
    this.#waitMs = waitMs;
  }

  get hasWaiters(): boolean {
    return this.#lines.size > 0;
  }

  /** Resolves with the function that gives the slot back. */
  async take(use: Use, statement: string): Promise<() => void> {
    const taker = { use, user: use === "turn" ? undefined : currentRequester() };
    if (this.#hasRoom(taker)) this.#count(taker, 1);
    else await this.#wait(taker, statement);
    return () => this.#release(taker);
  }

  #wait(taker: Taker, statement: string): Promise<void> {
    const key = [taker.use, taker.user, statement].join("\n");
    const line = this.#lines.get(key) ?? { ...taker, waiters: new Set() };
    this.#lines.set(key, line);
    return new Promise<void>((resolve, reject) => {
      const admit = (): void => {
        clearTimeout(timer);
        resolve();
      };
      const timer = setTimeout(() => {
        line.waiters.delete(admit);
        if (line.waiters.size === 0) this.#lines.delete(key);
        reject(this.#busy());
      }, this.#waitMs);
      line.waiters.add(admit);
    });
  }

  #release(taker: Taker): void {
    this.#count(taker, -1);
    for (const [key, line] of this.#lines) {
      const [admit] = line.waiters;
      if (!admit || !this.#hasRoom(line)) continue;
      line.waiters.delete(admit);
      this.#lines.delete(key);
      if (line.waiters.size > 0) this.#lines.set(key, line);
      this.#count(line, 1);
      admit();
      return;
    }
  }

  #count({ use, user }: Taker, change: 1 | -1): void {
    this.#taken[use] += change;
    if (user !== undefined) this.#takenBy.add(user, change);
  }

  #hasRoom({ use, user }: Taker): boolean {
    if (user !== undefined && this.#takenBy.of(user) === this.#maxPerUser) return false;
    const { turn, other } = this.#taken;
    return turn + other < this.#size && (use === "turn" || other < this.#maxOther);
  }

  #busy(): TurnholdError {
    return new TurnholdError(
      "database_unavailable",
      `No database connection came free in ${this.#waitMs / 1000} s. Try again. ` +
        `If it lasts, check that Postgres is answering, or raise poolSize from ${this.#size}.`,
    );
  }
}
