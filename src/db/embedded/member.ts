import { randomBytes } from "node:crypto";
import { closeSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { systemCodeOf, TurnholdError } from "../../core/errors.js";
import { holdLifeline, isHeld, UNFINISHED } from "./lifeline.js";
import { until, type WaitingWork } from "./waiting.js";

const ARRIVAL_MS = 3_600_000;

/**
 * One user of a cluster, known to the others by its lifeline.
 *
 * The lock is a folder that holds one entry, named after its owner. A member takes it by renaming a folder of its own
 * over it, which the kernel allows only while it is empty. Anyone may remove a dead owner's entry: since names are
 * never reused, that cannot break the lock of a live one.
 */
export class Member {
  readonly #id = `${process.pid}-${randomBytes(6).toString("hex")}`;
  readonly #members: string;
  readonly #claims: string;
  readonly #lock: string;
  readonly #lifeline: number;

  constructor(home: string) {
    this.#members = join(home, "members");
    this.#claims = join(home, "claims");
    this.#lock = join(home, "lock");
    for (const folder of [this.#members, this.#claims, this.#lock]) mkdirSync(folder, { recursive: true });
    this.#lifeline = holdLifeline(join(this.#members, this.#id));
  }

  get holdsLock(): boolean {
    return existsSync(join(this.#lock, this.#id));
  }

  /** Whether the cluster's folder was deleted under this member. */
  get erased(): boolean {
    return !existsSync(join(this.#members, this.#id));
  }

  *lock(timeoutMs: number): WaitingWork {
    if (this.holdsLock) return;
    mkdirSync(join(this.#claims, this.#id, this.#id), { recursive: true });
    if (yield* until(() => this.#tryLock(), timeoutMs)) return;
    const pid = readdirSync(this.#lock)[0]?.split("-")[0];
    throw new TurnholdError(
      "database_unavailable",
      `Process ${pid} has held ${this.#lock} for ${timeoutMs / 1000} s. If it is suspended, resume it or end it.`,
    );
  }

  #tryLock(): boolean {
    for (const owner of readdirSync(this.#lock)) if (!this.#isAlive(owner)) remove(this.#lock, owner);
    try {
      renameSync(join(this.#claims, this.#id), this.#lock);
      return true;
    } catch (error) {
      if (systemCodeOf(error) === "ENOTEMPTY" || systemCodeOf(error) === "EEXIST") return false;
      throw error;
    }
  }

  unlock(): void {
    remove(this.#lock, this.#id);
  }

  /** Clears away the dead, and tells whether no other member lives. */
  isLast(): boolean {
    const others = readdirSync(this.#members).filter((id) => id !== this.#id && !this.#isArriving(id));
    const dead = others.filter((id) => !this.#isAlive(id));
    for (const id of dead) this.#forget(id);
    return dead.length === others.length;
  }

  /** Gives up the lock and the membership in one step, so that two who leave at once cannot each count on the other. */
  resign(): void {
    this.#forget(this.#id);
    this.unlock();
    closeSync(this.#lifeline);
  }

  /** Its lifeline is made but not yet held. One that stays so was left by a process killed at that moment. */
  #isArriving(id: string): boolean {
    if (!id.endsWith(UNFINISHED)) return false;
    const made = statSync(join(this.#members, id), { throwIfNoEntry: false })?.mtimeMs ?? Date.now();
    return Date.now() - made < ARRIVAL_MS;
  }

  #isAlive(id: string): boolean {
    return isHeld(join(this.#members, id));
  }

  #forget(id: string): void {
    remove(this.#claims, id);
    remove(this.#members, id);
  }
}

function remove(folder: string, name: string): void {
  rmSync(join(folder, name), { recursive: true, force: true });
}
