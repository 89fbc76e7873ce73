import { hasCode, type TurnholdError, warn } from "../core/errors.js";
import type { Database } from "../db/database.js";
import type { AwakeComputer } from "./awake-computer.js";
import { lockLane, markAsleep } from "./awake-records.js";
import { lastNeededAt } from "./awake-timing.js";
import { ENDINGS } from "./endings.js";
import type { WarmTerms } from "./records.js";
import { freeze, type SessionComputer } from "./session-computer.js";

export interface SleepSurroundings {
  /** Out of the awake computers. */
  take(sessionId: string): Promise<unknown>;
  keepFrozen(computer: SessionComputer, terms: WarmTerms): void;
  /** Never rejects. */
  destroy(computer: SessionComputer, why: TurnholdError): Promise<void>;
}

/** The ways in which a computer ceases to be awake, other than that a run takes it. */
export class Sleep {
  readonly #db: Database;
  readonly #around: SleepSurroundings;

  constructor(db: Database, around: SleepSurroundings) {
    this.#db = db;
    this.#around = around;
  }

  /** Stops it, commits its edits, and freezes it. With an `ending` it is removed instead. Never rejects. */
  async begin(awake: AwakeComputer, how: { ending?: TurnholdError; isLastTry?: boolean } = {}): Promise<void> {
    const { computer } = awake;
    try {
      await awake.setStopped(true);
      await awake.save();
    } catch (error) {
      return this.failed(awake, error, how.isLastTry || (how.ending && hasCode(error, "checkpoint_too_large")));
    }
    const { awakeSeconds, warm } = computer.betweenRuns;
    // From its last real use, or heartbeats would keep it warm for ever.
    const asleepFor = (performance.now() - lastNeededAt(computer.streams, awake.busyAt)) / 1000 - awakeSeconds;
    const seconds = warm.maxWarmComputers === 0 ? 0 : warm.warmSeconds - Math.max(0, asleepFor);
    const terms = { computerId: computer.handle.id, seconds, memoryBytes: awake.memoryBytes };
    if (how.ending || seconds <= 0) return this.remove(awake, how.ending ?? ENDINGS.idle());
    await this.#around.take(computer.sessionId);
    const mark = (): Promise<boolean> =>
      this.#db.transaction(async (tx) => {
        await lockLane(tx, computer.sessionId);
        return markAsleep(tx, { ...terms, checkpointId: computer.checkpoint?.id });
      });
    if ((await freeze(computer)) && (await mark().catch(() => false))) this.#around.keepFrozen(computer, terms);
    else await this.#around.destroy(computer, ENDINGS.idle());
  }

  /** The computer stays awake with its edits, for another try, for as long as there is any hope. */
  async failed(awake: AwakeComputer, error: unknown, isLastTry = false): Promise<void> {
    if (hasCode(error, "computer_lost", "out_of_memory")) return this.remove(awake, ENDINGS.lost());
    if (hasCode(error, "session_moved_on", "session_not_found")) return this.remove(awake, ENDINGS.outdated());
    const staysAwake = !isLastTry && !awake.hasFailedTooLong && !hasCode(error, "guest_misbehaved");
    if (
      staysAwake &&
      (await awake.setStopped(false).then(
        () => true,
        () => false,
      ))
    )
      return;
    warn(`Could not commit the edits of session ${awake.computer.sessionId}`, error);
    await this.remove(awake, ENDINGS.unsaved(error));
  }

  async remove({ computer }: AwakeComputer, why: TurnholdError): Promise<void> {
    await this.#around.take(computer.sessionId);
    await this.#around.destroy(computer, why);
  }
}
