import { ByteBudget, type HoldBytes, type MemoryHolder, type Release } from "../../core/byte-budget.js";
import { TurnholdError } from "../../core/errors.js";
import { Tally } from "../../core/tally.js";
import type { Caller } from "../access/caller.js";
import type { HttpSettings } from "../options.js";
import { HttpError } from "./responses.js";

type AllowanceLimits = Pick<HttpSettings, "requestMemoryBytes" | "maxRequestsPerUser" | "maxBodyBytes">;

/** The bodies that one user, and that all users, may have waiting on disk, in units of `maxBodyBytes`. */
const [BODIES_PER_USER, BODIES] = [4, 32];

/** An admin, or the holder of the security key, is the operator's own program, which may act for many users. */
export const userOf = ({ admin, userId }: Caller): string | undefined => (admin ? undefined : userId);

/** All who call a route that needs no credentials share one user's part. No user has this id. */
export const STRANGERS = "";

/** What a replica lets its requests hold at once. */
export class Allowances {
  readonly memory: ByteBudget;
  readonly disk: ByteBudget;
  readonly #maxPerUser: number;
  readonly #open = new Tally();

  constructor({ requestMemoryBytes, maxRequestsPerUser, maxBodyBytes }: AllowanceLimits) {
    this.memory = new ByteBudget(() => requestMemoryBytes, 1 / 2);
    this.disk = new ByteBudget(() => BODIES * maxBodyBytes, BODIES_PER_USER / BODIES);
    this.#maxPerUser = maxRequestsPerUser;
  }

  /** Counts one more of a user's open requests, or refuses it. */
  count(user: string): Release {
    const open = this.#open.of(user);
    if (open >= this.#maxPerUser) {
      const message = `You have ${open} requests and streams open, which is the most. Close some, and try again.`;
      throw new TurnholdError("server_busy", message);
    }
    this.#open.add(user, 1);
    return () => this.#open.add(user, -1);
  }
}

/** A client that neither sends nor reads for this long has gone. */
const GONE_MS = 300_000;

const ended = (): HttpError => new HttpError(499, "The request has ended.");

/** What one request or socket holds of its replica's budgets. */
export class Allowance implements MemoryHolder {
  user: string | undefined;
  refusable = true;
  readonly #all: Allowances;
  readonly #held = new Set<Release>();
  #uncount: Release | undefined;
  #stall: { since: number; end(): void; timer: NodeJS.Timeout } | undefined;
  #isClosed = false;

  constructor(all: Allowances, user?: string) {
    this.#all = all;
    this.user = user;
  }

  /** From now on it is one of this user's open requests. Throws a 429 if they have too many. */
  belongsTo(user: string | undefined): void {
    if (user === undefined || this.#uncount || this.#isClosed) return;
    this.#uncount = this.#all.count(user);
    this.user = user;
  }

  /**
   * Waits for room in memory. Call it before loading anything large, with what that will really take: about five
   * times the size of stored JSON. What is not released earlier is released when the answer has been sent.
   */
  readonly hold: HoldBytes = (bytes) => this.#holdIn(this.#all.memory, bytes);

  holdDisk(bytes: number): Promise<Release> {
    return this.#holdIn(this.#all.disk, bytes);
  }

  /** Exchanges all that it holds for bytes that are already in memory. */
  keepOnly(bytes: number): void {
    const before = [...this.#held];
    if (bytes > 0) this.#keep(this.#all.memory.charge(this, bytes));
    for (const release of before) release();
  }

  get holdsAny(): boolean {
    return this.#held.size > 0;
  }

  get stalledMs(): number {
    return this.#stall ? performance.now() - this.#stall.since : 0;
  }

  /** The next move is the client's, until `clientMoved`. `end` breaks the connection, should that be needed. */
  awaitClient(end: () => void): void {
    this.clientMoved();
    if (this.#isClosed) return;
    this.#stall = { since: performance.now(), end, timer: setTimeout(() => this.drop(), GONE_MS).unref() };
  }

  clientMoved(): void {
    clearTimeout(this.#stall?.timer);
    this.#stall = undefined;
  }

  drop(): void {
    this.#stall?.end();
    this.close();
  }

  /** Safe to repeat. */
  readonly close = (): void => {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.clientMoved();
    for (const budget of [this.#all.memory, this.#all.disk]) budget.withdraw(this, ended);
    this.keepOnly(0);
    this.#uncount?.();
  };

  async #holdIn(budget: ByteBudget, bytes: number): Promise<Release> {
    if (this.#isClosed) throw ended();
    return this.#keep(await budget.hold(this, bytes));
  }

  #keep(held: Release): Release {
    const release = (): void => {
      this.#held.delete(release);
      held();
    };
    if (this.#isClosed) held();
    else this.#held.add(release);
    return release;
  }
}
