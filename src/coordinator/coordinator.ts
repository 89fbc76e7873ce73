import { type Checkpoint, type CheckpointOptions, Checkpoints } from "../checkpoint/checkpoints.js";
import type { PostgresDb } from "../db/postgres-db.js";
import type { Sql } from "../db/sql.js";
import { TurnholdError, warn } from "../protocol/errors.js";
import type { TurnResult } from "../protocol/turn.js";
import type { Attempt, Completion } from "../runs/attempt.js";
import { forgetComputer, retireWarm } from "./computer-records.js";
import { type ConversationOptions, converse, type Prompt } from "./conversation.js";
import { Fleet } from "./fleet.js";
import { type SeatOptions, Seats, writerOf } from "./seats.js";
import { sweep } from "./sweep.js";

/** @internal */
export interface CoordinatorOptions extends SeatOptions, ConversationOptions {
  agentId: string;
  checkpoints: CheckpointOptions;
}

const TIDY_TIMEOUT_MS = 30_000;

interface Parts {
  fleet: Fleet;
  checkpoints: Checkpoints;
  seats: Seats;
}

/**
 * Runs a sandboxed agent's turns, and looks after its computers. An agent builds its own.
 *
 * @example
 * await agent.coordinator.retireComputer("s1"); // the next turn of s1 takes the cold path
 */
export class Coordinator {
  readonly #db: PostgresDb;
  readonly #options: CoordinatorOptions;
  #parts: Parts | undefined;

  /** @internal */
  constructor(db: PostgresDb, options: CoordinatorOptions) {
    this.#db = db;
    this.#options = options;
  }

  /** @internal One turn, as one transaction. `accept` checks the harness's answer before anything is captured. */
  async runTurn(attempt: Attempt, prompt: Prompt, accept: (result: TurnResult) => Promise<Completion>): Promise<void> {
    const { seats, checkpoints } = await this.#start();
    const { provider, harness, relay } = this.#options;
    const { signal } = attempt;

    const warm = await attempt.step("resume", () => seats.resume(attempt));
    const seat = warm ?? (await attempt.step("start", () => seats.start(attempt)));
    try {
      if (provider.hasNetwork || relay.providerTools || relay.storedObjects) await attempt.markTouchedOutside();
      const { result, memoryBytes } = await attempt.step("harness", () =>
        converse(attempt, seat, prompt, this.#options),
      );
      const completion = await accept(result);
      const staged = await attempt.step("capture", () =>
        checkpoints.receive({
          stream: seat.computer.guest.capture({ full: false, ...checkpoints.limits }, signal),
          base: seat.checkpoint,
          conversation: { harness, harnessVersion: result.harnessVersion, nativeId: result.nativeId },
          writer: writerOf(attempt),
          signal,
        }),
      );
      completion.metadata.sandbox = {
        provider: provider.kind,
        resumed: warm !== undefined,
        generation: seat.generation,
        checkpointId: staged.id,
        checkpointBytes: staged.bytes,
        storedBytes: staged.storedBytes,
        skippedFiles: staged.skipped,
        skippedFileCount: staged.skippedCount,
      };
      // The figure is the guest's own. A false one must not push every other computer out.
      const held = Math.min(Math.max(memoryBytes, staged.bytes), provider.maxMemoryBytes);
      const publish = async (tx: Sql): Promise<{ keep: boolean; checkpoint: Checkpoint }> => ({
        keep: await seats.reserve(tx, seat, held),
        checkpoint: await checkpoints.publish(tx, staged),
      });
      const { keep, checkpoint } = await attempt.complete(completion, publish, this.#options.warmSeconds);
      await (keep ? seats.freeze({ ...seat, checkpoint }, held) : seats.destroy(seat));
    } catch (error) {
      await seats.destroy(seat);
      throw error;
    }
  }

  /**
   * Removes the session's warm computer, and says whether it had one. Nothing is lost: the next turn starts from the
   * checkpoint. A computer in mid-turn is left alone, and one on another engine goes with that engine's next sweep.
   */
  async retireComputer(sessionId: string): Promise<boolean> {
    const { fleet } = await this.#start();
    const { provider, agentId } = this.#options;
    const here = await provider.engine();
    const retired = await retireWarm(fleet.db, sessionId, agentId);
    for (const { id } of retired.filter(({ engine }) => engine === here.id)) {
      await provider.destroy(id);
      await forgetComputer(fleet.db, id);
    }
    return retired.length > 0;
  }

  /**
   * Removes the computers on this agent's engine whose warm window has passed or whose process has died, and says how
   * many. This also happens by itself, at first use and every 30 seconds.
   */
  async sweepWarm(): Promise<number> {
    const { fleet } = await this.#start();
    await fleet.settled();
    return sweep(fleet.db, this.#options.provider);
  }

  /** @internal What a server makes sure of before it takes a run. */
  async check(): Promise<void> {
    const { provider, agentId, harness, checkpoints } = this.#options;
    if (checkpoints.store?.shared === false && !this.#db.isEmbedded) {
      throw new TurnholdError(
        "invalid_settings",
        `Agent "${agentId}" keeps checkpoints in ${checkpoints.store.location}, which a replica on another host could not read. ` +
          "Remove the store to keep them in Postgres, or mark it shared: true if every replica sees it.",
      );
    }
    await provider.check(undefined, harness);
  }

  /** @internal Begins the sweeps and the collection, without waiting for a first turn. */
  async watch(): Promise<void> {
    const { fleet } = await this.#start();
    fleet.watchEngine(await this.#options.provider.engine(), this.#options.provider);
  }

  /** @internal Removes now what deleted sessions have left. What fails is left to the upkeep, which would have done it. */
  async tidy(): Promise<void> {
    const { checkpoints } = await this.#start();
    for (const step of await Promise.allSettled([
      this.sweepWarm(),
      checkpoints.collect(AbortSignal.timeout(TIDY_TIMEOUT_MS)),
    ])) {
      if (step.status === "rejected") warn("Could not yet remove all that a deleted session left", step.reason);
    }
  }

  async #start(): Promise<Parts> {
    const fleet = await Fleet.of(this.#db);
    if (this.#parts) return this.#parts;
    const checkpoints = new Checkpoints(fleet.db, this.#options.checkpoints);
    fleet.watchStore(this.#options.checkpoints.store, checkpoints);
    this.#parts = { fleet, checkpoints, seats: new Seats(fleet, checkpoints, this.#options) };
    return this.#parts;
  }
}
