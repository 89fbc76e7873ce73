import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { hasCode, TurnholdError } from "../core/errors.js";
import { leaseLost } from "../queue/lease.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

// As parts of the lease's notice, which is 3.5 s unless the whole lease is shorter.
const CHECK_EVERY = 0.2;
/** With this much left, there is one last check. */
const LAST_CHECK_AT = 0.34;
const LAST_CHECK_WAIT = 0.11;

const ENGINE_TIMEOUT_MS = 10_000;

function couldNotFreeze(): TurnholdError {
  return new TurnholdError(
    "computer_lost",
    "The database was out of reach, and the computer could not be frozen and resumed for that time, so it was removed. All that was committed is safe.",
  );
}

/**
 * Keeps a turn's computer from acting whenever another replica could soon take the run over: it closes the tunnels and
 * freezes the computer. Calls to the guest wait meanwhile, and fail if the lease is lost.
 */
export class HoldGuard {
  readonly #turn: SandboxTurn;
  readonly #noticeMs: number;
  readonly #stop = new AbortController();
  readonly #running: Promise<void>;

  constructor(turn: SandboxTurn) {
    this.#turn = turn;
    this.#noticeMs = turn.attempt.lease.noticeSeconds * 1000;
    this.#running = this.#run();
  }

  /** Await it after the last call to the guest, since it may leave the computer frozen, and before keeping that warm. */
  stop(): Promise<void> {
    this.#stop.abort("stopped");
    return this.#running;
  }

  /** One loop does all, so that a resume never overtakes its pause. Never rejects. */
  async #run(): Promise<void> {
    const { attempt, computer } = this.#turn;
    try {
      for (;;) {
        await this.#untilInDoubt();
        computer.gateway.suspend();
        await this.#freezeUntilConfirmed();
        computer.gateway.resume();
      }
    } catch (error) {
      if (this.#stop.signal.aborted) return computer.gateway.resume();
      // A computer that had gone already is not why the turn ends.
      if (!hasCode(error, "computer_lost")) attempt.abort(couldNotFreeze());
      // Whatever waits for the guest ends with this. The turn's release removes it again, and reports a failure.
      void computer.handle.destroy({ signal: AbortSignal.timeout(ENGINE_TIMEOUT_MS) }).catch(() => {});
    }
  }

  /** How long the last check can wait. */
  get #spareMs(): number {
    return this.#turn.attempt.lease.sureForMs - this.#noticeMs * LAST_CHECK_AT;
  }

  async #untilInDoubt(): Promise<void> {
    do {
      while (this.#spareMs > 0) {
        await this.#sleep(Math.min(this.#noticeMs * CHECK_EVERY, this.#spareMs));
        if (this.#spareMs > 0) void this.#turn.attempt.lease.check();
      }
    } while (await this.#passesLastCheck());
  }

  /** It is this process that may have stalled, and not the database, so time that has merely passed proves nothing. */
  async #passesLastCheck(): Promise<boolean> {
    const waitMs = this.#noticeMs * LAST_CHECK_WAIT;
    for (let tries = 0; tries < 2; tries++) {
      const askedAt = performance.now();
      void this.#turn.attempt.lease.check();
      await this.#sleep(waitMs);
      // Timers run before the answers that came meanwhile are read.
      await setImmediate();
      if (this.#spareMs > 0) return true;
      if (performance.now() - askedAt < 2 * waitMs) break;
    }
    return false;
  }

  /** Rejects if the computer has to go. */
  async #freezeUntilConfirmed(): Promise<void> {
    const { attempt, computer } = this.#turn;
    const { handle, provider } = computer;
    const { lease } = attempt;
    this.#stop.signal.throwIfAborted();
    // A renewal is what finds out that the lease has gone to another.
    void lease.renew();
    const isFrozen = await handle.pause({ signal: AbortSignal.timeout(ENGINE_TIMEOUT_MS) });
    if (!isFrozen && provider.hasNetwork) throw new Error("Nothing else keeps it off its network.");
    while (this.#spareMs <= 0) {
      if (!lease.held) throw leaseLost();
      void lease.check();
      await this.#sleep(this.#noticeMs * LAST_CHECK_WAIT);
    }
    this.#stop.signal.throwIfAborted();
    if (isFrozen) await handle.resume({ signal: AbortSignal.timeout(ENGINE_TIMEOUT_MS) });
  }

  #sleep(ms: number): Promise<void> {
    return sleep(Math.ceil(ms), undefined, { signal: this.#stop.signal });
  }
}
