import { TurnholdError } from "../core/errors.js";
import type { Usage } from "../core/turn.js";

export interface BudgetOptions {
  /** Input, cached or not, and output together. */
  maxTokens: number;
  /** What earlier parts of the same run used. */
  spent: number;
  /** Called at most once. The relay has by then stopped forwarding. */
  onExceeded(error: TurnholdError): void;
}

/** The most tokens that a request can take. */
export interface Demand {
  /** Infinite where the request's size says nothing of it. */
  input: number;
  output: number;
  /** Whether the request can be rewritten to ask for less output. */
  adjustable: boolean;
}

/**
 * How a request ended: with the provider's final count, before any model worked on it, with a failure at the provider
 * that bounds its output, or none of these.
 */
export type RequestCost = "counted" | "free" | { mostOutput: number } | "unknown";

/** One request's part of the budget. */
export interface Grant {
  output: number;
  count(increase: Usage): void;
  settle(outcome: RequestCost): void;
}

/** The least that both APIs accept: Anthropic's smallest thinking budget, and one token more. */
const MIN_OUTPUT_TOKENS = 1025;

/**
 * A turn's tokens. Requests run together only if the worst case of all of them fits. One that might not fit runs alone,
 * with its output cut to what is left, so only one request can ever cross the limit.
 */
export class Budget {
  /** Set once the limit has been crossed. */
  exceeded: TurnholdError | undefined;
  readonly #options: BudgetOptions;
  /** For each request in flight, the most that it may still add. */
  readonly #open = new Set<{ input: number; output: number }>();
  /** In order of arrival. Each says whether it has stopped waiting. */
  readonly #waiting = new Set<() => boolean>();
  #counted: number;
  /** Charged for requests that ended without a count. */
  #presumed = 0;
  #closed = false;

  constructor(options: BudgetOptions) {
    this.#options = options;
    this.#counted = options.spent;
  }

  /** Waits for the request's turn. Rejects with `limit_reached` if nothing is left by then. */
  admit(demand: Demand, signal: AbortSignal): Promise<Grant> {
    return new Promise((resolve, reject) => {
      const attempt = (): boolean => {
        if (signal.aborted) reject(signal.reason);
        else if (this.#left <= 0) reject(this.#exceed());
        else if (this.#open.size === 0 || this.#fits(demand)) resolve(this.#grant(demand));
        else return false;
        signal.removeEventListener("abort", leave);
        return true;
      };
      const leave = (): void => {
        this.#waiting.delete(attempt);
        reject(signal.reason);
        this.#advance();
      };
      this.#waiting.add(attempt);
      signal.addEventListener("abort", leave);
      this.#advance();
    });
  }

  /** The turn is over. The requests that end with it no longer decide anything. */
  close(): void {
    this.#closed = true;
  }

  get #left(): number {
    return this.#options.maxTokens - this.#counted - this.#presumed;
  }

  #fits(demand: Demand): boolean {
    return [...this.#open, demand].reduce((sum, { input, output }) => sum + input + output, 0) <= this.#left;
  }

  #grant({ input, output: wanted, adjustable }: Demand): Grant {
    const output = adjustable ? Math.min(wanted, Math.max(this.#left, MIN_OUTPUT_TOKENS)) : wanted;
    const toCome = { input, output };
    this.#open.add(toCome);
    return {
      output,
      count: ({ inputTokens, outputTokens }) => {
        this.#counted += inputTokens + outputTokens;
        // Input is reported whole, unless the provider's own tools go on adding to it.
        if (inputTokens > 0 && Number.isFinite(input)) toCome.input = 0;
        toCome.output = Math.max(0, toCome.output - outputTokens);
        this.#advance();
      },
      settle: (outcome) => {
        if (!this.#open.delete(toCome)) return;
        if (outcome === "unknown") this.#presumed += toCome.input + toCome.output;
        if (typeof outcome === "object") this.#presumed += toCome.input + Math.min(toCome.output, outcome.mostOutput);
        this.#advance();
      },
    };
  }

  #advance(): void {
    if (this.#closed) return;
    if (this.#left < 0) this.#exceed();
    for (const attempt of this.#waiting) {
      if (!attempt()) return;
      this.#waiting.delete(attempt);
    }
  }

  #exceed(): TurnholdError {
    if (this.exceeded) return this.exceeded;
    const cut = this.#presumed > 0 ? ", and requests that ended without a count may have used the rest" : "";
    const used = `${this.#counted} were counted${cut}`;
    this.exceeded = new TurnholdError(
      "limit_reached",
      `The turn reached its maxTokens of ${this.#options.maxTokens}: ${used}. Raise it, or ask for less in one turn.`,
    );
    this.#options.onExceeded(this.exceeded);
    return this.exceeded;
  }
}
