import type { Checkpoint, WritingAttempt } from "../checkpoint/checkpoint.js";
import type { CheckpointOptions, Checkpoints } from "../checkpoint/checkpoints.js";
import { TurnholdError } from "../core/errors.js";
import type { Sql } from "../db/sql.js";
import { Gateway } from "../gateway/gateway.js";
import type { HelloCall } from "../guest/protocol/messages.js";
import type { HarnessKind } from "../harness/settings.js";
import type { Attempt } from "../queue/attempt.js";
import { Computer } from "../sandbox/computer.js";
import { computerIdOf, type Provider } from "../sandbox/provider.js";
import { engineDependency } from "./dependencies.js";
import type { Maintenance } from "./maintenance.js";
import { activate, markWarm, nextGeneration, recordComputer, warmMemory } from "./records.js";
import { pausedOf, type SessionComputer } from "./session-computer.js";
import { SMALL_TRANSFER_BYTES, TRANSFER_BYTES } from "./transfer.js";
import type { WarmLimits } from "./warm-pool.js";

export interface PoolOptions extends WarmLimits {
  provider: Provider;
  harness: HarnessKind;
  checkpoints: CheckpointOptions;
  configuration: string;
}

/** A warm computer that takes longer than this to answer is slower than a new one. */
const WAKE_TIMEOUT_MS = 10_000;

export function writerOf({ claim: { runId, attempt, sessionId }, write }: Attempt): WritingAttempt {
  return { runId, attempt, sessionId, write };
}

function conversationElsewhere(sessionId: string, where: string): TurnholdError {
  return new TurnholdError(
    "native_state_missing",
    `The conversation of session "${sessionId}" is ${where}. Continue it there, or use another session id.`,
  );
}

/** Gives each of an agent's turns a computer that holds the session's recovery point, and takes it back. */
export class ComputerPool {
  readonly #fleet: Maintenance;
  readonly #checkpoints: Checkpoints;
  readonly #options: PoolOptions;

  constructor(fleet: Maintenance, checkpoints: Checkpoints, options: PoolOptions) {
    this.#fleet = fleet;
    this.#checkpoints = checkpoints;
    this.#options = options;
  }

  /** The warm path. Undefined if there is no warm computer, or it is out of date, or it does not answer. */
  async resume(attempt: Attempt, hello: HelloCall): Promise<SessionComputer | undefined> {
    const seat = this.#fleet.warm.take(attempt.claim.sessionId);
    if (!seat) return undefined;
    const { computer, checkpoint, configuration } = seat;
    if (checkpoint && configuration === this.#options.configuration && !pausedOf(attempt) && !computer.aging) {
      // Not AbortSignal.timeout: on Node 20, one that only AbortSignal.any holds is collected before it fires.
      const late = new AbortController();
      const timer = setTimeout(() => late.abort(), WAKE_TIMEOUT_MS);
      const signal = AbortSignal.any([attempt.signal, late.signal]);
      const [taken, awake] = await Promise.allSettled([
        attempt.write((tx) => activate(tx, computer.id, checkpoint.id, attempt.claim)),
        computer.wake(hello, signal),
      ]);
      clearTimeout(timer);
      if (taken.status === "fulfilled" && taken.value && awake.status === "fulfilled") return seat;
    }
    await this.destroy(seat);
    return undefined;
  }

  /** The cold path: a new generation, restored from the recovery point, or from where the run paused. */
  async start(attempt: Attempt, hello: HelloCall): Promise<SessionComputer> {
    const { provider, harness, configuration } = this.#options;
    const { db } = this.#fleet;
    const { signal, claim } = attempt;
    const { sessionId, laneId, componentId: agentId } = claim;
    const engine = await provider.engine(signal);
    this.#fleet.watchEngine(engine, provider);
    // A store that cannot be written to must not cost a paid turn.
    await this.#options.checkpoints.store?.check(signal);
    if (claim.nativeId) throw conversationElsewhere(sessionId, "on the host where it ran without a sandbox");

    const identity = await attempt.write(async (tx) => {
      const { generation, retired } = await nextGeneration(tx, sessionId);
      const next = { namespace: db.namespace, agentId, sessionId, generation };
      await recordComputer(tx, { id: computerIdOf(next), generation, engine: engine.id, owner: db.replicaId }, claim);
      return { ...next, retired };
    });
    if (identity.retired > 0) this.#fleet.inBackground(this.#fleet.sweep(provider));

    const id = computerIdOf(identity);
    let computer: Computer | undefined;
    // Verified while the computer starts. None of it reaches the computer before that is done.
    const givenUp = new AbortController();
    const starting = AbortSignal.any([signal, givenUp.signal]);
    const opening = this.#openRecoveryPoint(attempt, starting);
    opening.catch(() => {});
    try {
      computer = await this.#unlessDown(() => Computer.start(provider, identity, starting));
      const { guest } = computer;
      const restore = async (): Promise<Checkpoint | undefined> => {
        const checkpoint = await opening;
        if (!checkpoint) return undefined;
        // Asked first, since a restore reads whole packs ahead.
        const release = await attempt.holdTransfer(
          checkpoint.bytes > SMALL_TRANSFER_BYTES ? TRANSFER_BYTES : 0,
          starting,
        );
        await guest.restore(this.#checkpoints.read(checkpoint, signal), signal).finally(release);
        return checkpoint;
      };
      const [{ gatewayPort }, checkpoint] = await this.#unlessDown(() =>
        Promise.all([guest.hello({ ...hello, harness }, signal), restore()]),
      );
      const gateway = new Gateway(gatewayPort);
      guest.onConnection(gateway.accept);
      return {
        agentId,
        sessionId,
        userId: claim.userId ?? undefined,
        laneId,
        generation: identity.generation,
        computer,
        provider,
        engine,
        gateway,
        gatewayPort,
        configuration,
        checkpoint,
      };
    } catch (error) {
      givenUp.abort();
      await this.#fleet.remove(
        { id, laneId },
        provider,
        (signal) => computer?.destroy({ signal }) ?? provider.destroy(id, signal),
      );
      throw error;
    }
  }

  /** Within the commit. Resolves whether the computer is to be kept. */
  async reserve(tx: Sql, seat: SessionComputer, memoryBytes: number): Promise<boolean> {
    const { warmSeconds, maxWarmComputers } = this.#options;
    return warmSeconds > 0 && maxWarmComputers > 0 && markWarm(tx, seat.computer.id, warmSeconds, memoryBytes);
  }

  /** Freezes a reserved computer for the session's next turn, and makes room for it. Never rejects. */
  async freeze(seat: SessionComputer, memoryBytes: number): Promise<void> {
    const { maxWarmComputers } = this.#options;
    const { warm, db } = this.#fleet;
    // Left running, whatever the agent put in the guest's place could go on changing files after the commit.
    const frozen = await seat.computer.pause({ signal: AbortSignal.timeout(WAKE_TIMEOUT_MS) }).catch(() => false);
    if (!frozen) return this.destroy(seat);
    warm.add(seat, memoryBytes, this.#options);
    this.#fleet.inBackground(warmMemory(db, seat.engine.id).then((held) => warm.trim(seat, maxWarmComputers, held)));
  }

  /** Never rejects. */
  destroy(seat: SessionComputer): Promise<void> {
    return this.#fleet.vacate(seat);
  }

  #unlessDown<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#fleet.outages.unlessDown(engineDependency(this.#options.provider), work);
  }

  /** Refuses a session whose conversation this harness could not continue. */
  async #openRecoveryPoint(attempt: Attempt, signal: AbortSignal): Promise<Checkpoint | undefined> {
    const { sessionId } = attempt.claim;
    const { checkpointId } = pausedOf(attempt) ?? attempt.claim;
    if (!checkpointId) return undefined;
    const checkpoint = await this.#checkpoints.open(checkpointId, writerOf(attempt), signal);
    const { harness = this.#options.harness } = checkpoint.conversation ?? {};
    if (harness !== this.#options.harness) throw conversationElsewhere(sessionId, `with another harness (${harness})`);
    return checkpoint;
  }
}
