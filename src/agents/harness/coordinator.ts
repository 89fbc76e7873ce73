import { type CheckpointOptions, Checkpoints } from "../../checkpoint/checkpoints.js";
import { checkDependencies, dependenciesOf } from "../../computers/dependencies.js";
import { Maintenance } from "../../computers/maintenance.js";
import { ComputerPool, type PoolOptions } from "../../computers/pool.js";
import { forgetComputer, retireWarm } from "../../computers/records.js";
import { RetryingStore } from "../../computers/retrying-store.js";
import { pausedOf, type SessionComputer } from "../../computers/session-computer.js";
import { abortable } from "../../core/abort.js";
import { TurnholdError, toFailure, warn } from "../../core/errors.js";
import type { GitIdentity } from "../../core/git-identity.js";
import type { Periodic } from "../../core/periodic.js";
import type { RunContext } from "../../core/run.js";
import { TransientError } from "../../core/transient-error.js";
import type { Operation } from "../../core/workspace.js";
import type { PostgresDb } from "../../db/postgres-db.js";
import type { TurnResult } from "../../harness/turn.js";
import type { Attempt, Completion } from "../../queue/attempt.js";
import { type Dependency, Interrupted, type OutageStage } from "../../queue/dependency.js";
import { type ConversationOptions, converse, type Prompt } from "../../turn/conversation.js";
import { warnOfEviction } from "../../turn/eviction.js";
import { rewindSession } from "../../turn/rewind.js";
import { Transaction, type TransactionOptions } from "../../turn/transaction.js";
import { stageAttachments, writeUploads } from "../../turn/workspace.js";
import { checkUpload } from "../../workspace/sources/upload.js";

/** @internal */
export interface CoordinatorOptions extends PoolOptions, ConversationOptions, TransactionOptions {
  agentId: string;
  checkpoints: CheckpointOptions;
  gitIdentity(context: RunContext): Promise<GitIdentity | undefined>;
}

/** An upload runs none, unless it is the run that has to set the session up. */
function runsCommands({ claim: { request, workspace, checkpointId } }: Attempt): boolean {
  return !request.operation || (checkpointId === null && Boolean((request.workspace ?? workspace)?.setup));
}

const TIDY_TIMEOUT_MS = 30_000;

interface Parts {
  fleet: Maintenance;
  checkpoints: Checkpoints;
  /** The same, for a turn that has begun. */
  retrying: Checkpoints;
  seats: ComputerPool;
  collector: Periodic;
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
  readonly #needs: Dependency[];
  #parts: Parts | undefined;

  /** @internal */
  constructor(db: PostgresDb, options: CoordinatorOptions) {
    this.#db = db;
    this.#options = options;
    this.#needs = dependenciesOf(options.provider, options.checkpoints.store);
  }

  /** @internal One turn, as one transaction. `accept` checks the harness's answer before anything is captured. */
  runTurn(attempt: Attempt, prompt: Prompt, accept: (result: TurnResult) => Promise<Completion>): Promise<void> {
    const { harness, relay } = this.#options;
    return this.#transact(attempt, async (transaction, { limits }) => {
      const { seat } = transaction;
      const deferred = pausedOf(attempt)?.call;
      const stages = !deferred && attempt.claim.request.attachments;
      const attachments = stages
        ? await attempt.step("attach", () => stageAttachments(attempt, seat, limits))
        : undefined;
      if (relay.providerTools || relay.storedObjects) await attempt.markTouchedOutside();
      const { result, memoryBytes, eviction } = await attempt.step("harness", () =>
        converse(attempt, seat, { ...prompt, request: { ...prompt.request, attachments, deferred } }, this.#options),
      );
      warnOfEviction(attempt, eviction);
      const conversation = { harness, harnessVersion: result.harnessVersion, nativeId: result.nativeId };
      if (result.deferred) return transaction.pause(result.deferred, conversation);
      await transaction.commit(await accept(result), { kind: "turn", conversation, memoryBytes });
    });
  }

  /** @internal A run that changes the session without a turn of the harness. */
  async runOperation(attempt: Attempt, operation: Operation): Promise<void> {
    const checkpoints = await this.checkpoints();
    const unstarted = (error: unknown): Promise<never> => this.#interrupt(attempt, "unstarted", error);
    if (operation.kind === "rewind")
      return rewindSession(attempt, checkpoints, operation.checkpointId).catch(unstarted);
    // Before the transaction if the session has its files, so that a conflict does not cost it its warm computer.
    const hasFiles = attempt.claim.checkpointId !== null;
    if (hasFiles) await checkUpload(attempt, checkpoints, operation).catch(unstarted);
    await this.#transact(attempt, async (transaction, { limits }) => {
      const { seat } = transaction;
      if (!hasFiles) await checkUpload(attempt, checkpoints, operation);
      await attempt.step("upload", () => writeUploads(attempt, seat, operation.files, limits));
      await transaction.commit(
        { content: "", metadata: {} },
        { kind: "upload", conversation: seat.checkpoint?.conversation },
      );
    });
  }

  /** @internal */
  async checkpoints(): Promise<Checkpoints> {
    return (await this.#start()).checkpoints;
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
    for (const record of retired.filter(({ engine }) => engine === here.id)) {
      await provider.destroy(record.id);
      await forgetComputer(fleet.db, record);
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
    return fleet.sweep(this.#options.provider);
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
    await checkDependencies([provider], checkpoints.store ? [checkpoints.store] : [], harness);
  }

  /** @internal Begins the sweeps and the collection, without waiting for a first turn. */
  async watch(): Promise<void> {
    const { fleet } = await this.#start();
    const { provider, checkpoints } = this.#options;
    if (checkpoints.store) await fleet.declareStore(checkpoints.store);
    await fleet.declareEngine(provider);
  }

  /** @internal Removes now what deleted sessions have left. What fails is left to the upkeep, which would have done it. */
  async tidy(): Promise<void> {
    const { collector } = await this.#start();
    // Not a collection of its own, which would pass over the packs that the deletion's notice has set the collector to.
    const collected = abortable(collector.next(), AbortSignal.timeout(TIDY_TIMEOUT_MS));
    for (const step of await Promise.allSettled([this.sweepWarm(), collected])) {
      if (step.status === "rejected") warn("Could not yet remove all that a deleted session left", step.reason);
    }
  }

  /** Gives `work` a computer that holds the session, warm or new. Any failure destroys it. */
  async #transact(
    attempt: Attempt,
    work: (transaction: Transaction, checkpoints: Checkpoints) => Promise<void>,
  ): Promise<void> {
    const { fleet, seats, retrying: checkpoints } = await this.#start();
    const gitIdentity = runsCommands(attempt) ? await this.#options.gitIdentity(attempt.context) : undefined;
    const hello = { gitIdentity, homeLimits: checkpoints.captureLimits.home };
    const warm = await attempt.step("resume", () => seats.resume(attempt, hello));
    const start = (): Promise<SessionComputer> => attempt.step("start", () => seats.start(attempt, hello));
    const seat = warm ?? (await start().catch((error: unknown) => this.#interrupt(attempt, "unstarted", error)));
    try {
      if (!warm) for (const dependency of this.#needs) await fleet.outages.noteWorking(dependency);
      const transaction = new Transaction(attempt, seat, warm !== undefined, { seats, checkpoints }, this.#options);
      await transaction.prepareWorkspace();
      if (this.#options.provider.hasNetwork) await attempt.markTouchedOutside();
      await work(transaction, checkpoints);
    } catch (error) {
      await seats.destroy(seat);
      await this.#interrupt(attempt, "lost", error);
    }
  }

  /** Throws what the attempt ends with: `Interrupted` if an outage is the cause of `error`, and otherwise `error`. */
  async #interrupt(attempt: Attempt, stage: OutageStage, error: unknown): Promise<never> {
    const dependency = this.#needs.find((it) => it.couldCause(error));
    if (!dependency || attempt.signal.aborted || !this.#parts) throw error;
    const { outages } = this.#parts.fleet;
    const health = await outages.verify(dependency, attempt.signal);
    const outage = outages.among([dependency]);
    if (outage && stage === "unstarted") throw new Interrupted(outage, stage);
    // The outage may be over already. Or this run alone is the cause, so the attempt has to count.
    if (outage || (health === "up" && error instanceof TransientError))
      throw new Interrupted({ dependency, failure: toFailure(error) }, "lost");
    throw error;
  }

  async #start(): Promise<Parts> {
    const fleet = await Maintenance.of(this.#db);
    if (this.#parts) return this.#parts;
    const checkpoints = new Checkpoints(fleet.db, this.#options.checkpoints);
    const collector = fleet.watchStore(this.#options.checkpoints.store, checkpoints);
    const { store } = this.#options.checkpoints;
    const retrying = store
      ? new Checkpoints(fleet.db, { ...this.#options.checkpoints, store: new RetryingStore(store, fleet.outages) })
      : checkpoints;
    this.#parts = {
      fleet,
      checkpoints,
      retrying,
      collector,
      seats: new ComputerPool(fleet, checkpoints, this.#options),
    };
    return this.#parts;
  }
}
