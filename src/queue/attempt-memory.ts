import { type ByteBudget, backgroundHolder, type MemoryHolder, type Release } from "../core/byte-budget.js";
import type { RunContext } from "../core/run.js";

/** What a process's attempts share. They are apart so that a commit never waits behind another turn's model. */
export type Budgets = Record<"memory" | "transfers", ByteBudget>;

/** An attempt's way to the memory that its process's turns share. Each method waits for room. */
export class AttemptMemory {
  readonly #budgets: Budgets;
  readonly #context: RunContext;
  readonly #holder: MemoryHolder;

  constructor(budgets: Budgets, context: RunContext, parent: AttemptMemory | undefined, isHeldUp: () => boolean) {
    this.#budgets = budgets;
    this.#context = context;
    this.#holder = backgroundHolder(context.userId, { parent: parent ? parent.#holder : undefined, isHeldUp });
  }

  /** Release it before waiting for a child, or for more. */
  hold(bytes: number, signal = this.#context.signal): Promise<Release> {
    const holder = backgroundHolder(this.#context.userId, { parent: this.#holder });
    return this.#budgets.memory.holdWhole(holder, bytes, signal);
  }

  /** For room that is kept through such waits. */
  keep(bytes: number, signal: AbortSignal): Promise<Release> {
    return this.#budgets.memory.holdFor(this.#holder, bytes, signal);
  }

  /** For moving files into or out of a computer. */
  holdForTransfer(bytes: number, signal: AbortSignal): Promise<Release> {
    return this.#budgets.transfers.holdFor(backgroundHolder(this.#context.userId), bytes, signal);
  }
}
