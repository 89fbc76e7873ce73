import type { Usage } from "../../core/turn.js";
import { Budget } from "../../gateway/budget.js";
import type { Attempt } from "../../queue/attempt.js";
import { readRunOutline } from "../../queue/records.js";
import { childrenOf } from "../../sessions/run-list.js";
import type { ModelAnswer } from "./ask.js";

/** The SDK tells nothing of a request's size before it is sent. */
const ANY_SIZE = { input: Number.POSITIVE_INFINITY, output: Number.POSITIVE_INFINITY, adjustable: false };

const tokensIn = ({ inputTokens, outputTokens }: Usage): number => inputTokens + outputTokens;

/** Holds a run to the `maxTokens` that it chose, if it did. A team's members count as their runs end. */
export class TokenLimit {
  readonly #attempt: Attempt;
  readonly #childTokens = new Map<string, number>();

  constructor(attempt: Attempt) {
    this.#attempt = attempt;
  }

  /** Throws `limit_reached` in place of a request if nothing is left, and after one that passed the limit. */
  async within(ask: () => Promise<ModelAnswer>): Promise<ModelAnswer> {
    const { claim, report, signal } = this.#attempt;
    const maxTokens = claim.request.choices?.maxTokens;
    if (maxTokens === undefined) return ask();
    const spent = tokensIn(report.usage) + (await this.#spentByChildren());
    const budget = new Budget({ maxTokens, spent, onExceeded() {} });
    const grant = await budget.admit(ANY_SIZE, signal);
    const answered = await ask();
    grant.count(answered.usage);
    if (budget.exceeded) throw budget.exceeded;
    return answered;
  }

  /** Between two replies they have all ended, so each is read once. */
  async #spentByChildren(): Promise<number> {
    const { db, claim } = this.#attempt;
    for (const { id } of claim.componentType === "team" ? await childrenOf(db, claim.runId) : []) {
      const child = this.#childTokens.has(id) ? undefined : await readRunOutline(db, id);
      if (child) this.#childTokens.set(id, tokensIn(child.usage));
    }
    return [...this.#childTokens.values()].reduce((sum, tokens) => sum + tokens, 0);
  }
}
