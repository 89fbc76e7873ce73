import { abortable } from "../../core/abort.js";
import { messageOf, TurnholdError } from "../../core/errors.js";
import type { StepInfo, StepResult } from "../../core/step.js";
import type { Sql } from "../../db/sql.js";
import type { Attempt } from "../../queue/attempt.js";
import { clearTouchedOutside } from "../../queue/journal.js";
import { contextAt, type Position } from "./position.js";
import type { FromContext, StepContext } from "./steps.js";

/** How long a function that was told to stop may take over it, before its session goes on without it. */
const STOP_GRACE_MS = 5_000;

export function stepFailed({ id }: StepInfo, problem: string, cause?: unknown): TurnholdError {
  return new TurnholdError("step_failed", `Step "${id}" failed: ${problem}`, { cause });
}

/** One attempt's calls of the user's functions, and whether a lost attempt could have left one half done. */
export class FunctionCalls {
  /** Also aborts when a step beside this one has failed. */
  readonly signal: AbortSignal;
  readonly #attempt: Attempt;
  readonly #halt = new AbortController();
  readonly #running = new Set<Promise<unknown>>();
  /** The steps that may have had effects and are not stored yet. */
  readonly #unstored = new Set<string>();
  #storing: Promise<unknown> = Promise.resolve();

  constructor(attempt: Attempt) {
    this.#attempt = attempt;
    this.signal = AbortSignal.any([attempt.signal, this.#halt.signal]);
  }

  async evaluate<Value>(step: StepInfo, at: Position, given: FromContext<Value>): Promise<Value> {
    this.signal.throwIfAborted();
    if (typeof given !== "function") return given;
    const call = given as (context: StepContext) => Value | Promise<Value>;
    const running = (async () => call(contextAt(this.#attempt, at, this.signal)))();
    const forget = (): boolean => this.#running.delete(running);
    this.#running.add(running);
    running.then(forget, forget);
    return abortable(running, this.signal).catch((error: unknown) => {
      this.signal.throwIfAborted();
      throw stepFailed(step, messageOf(error), error);
    });
  }

  /** Until the step is stored, a lost attempt is not run again unasked. */
  async beforeEffects({ id }: StepInfo): Promise<void> {
    this.#unstored.add(id);
    await this.#attempt.markTouchedOutside();
  }

  /** One at a time, so that the last step with effects knows that it is the last. */
  store(result: StepResult): Promise<StepResult> {
    const { journal, claim } = this.#attempt;
    const also = async (tx: Sql): Promise<void> => {
      if (this.#unstored.size === 1 && this.#unstored.has(result.id)) await clearTouchedOutside(tx, claim.runId);
    };
    const stored = this.#storing.then(async () => {
      const value = await journal.put(`step ${result.id}`, result, { isStep: true, also });
      this.#unstored.delete(result.id);
      return value;
    });
    this.#storing = stored.catch(() => {});
    return stored;
  }

  async halt(reason: unknown): Promise<void> {
    this.#halt.abort(reason);
    await abortable(Promise.allSettled(this.#running), AbortSignal.timeout(STOP_GRACE_MS)).catch(() => {});
    await this.#storing;
  }
}
