import type { TurnholdError } from "../core/errors.js";
import { type ModelFault, mayPass } from "../core/model-fault.js";
import { ModelOutage, type OutagePolicy } from "../core/model-outage.js";
import { DEFAULT_MODEL_RETRIES } from "../harness/live-harness.js";
import type { SubagentId } from "./watcher.js";

const MAX_ASKERS = 256;
const FAILURES_BEFORE_FALLBACK = 3;

/**
 * Decides what one turn's failed requests lead to. The harness's own limit of retries has been raised so that it lasts
 * through an outage, so this also has to stop it repeating what no wait will cure.
 */
export class RelayRetries {
  readonly outage: ModelOutage;
  readonly #giveUp: (error: TurnholdError) => void;
  /** Each conversation's latest failures in a row, of those that cannot pass. */
  readonly #lasting = new Map<SubagentId, { count: number; error: TurnholdError }>();

  readonly #fallsBack: boolean;
  /** Failures that may pass, since the model last answered. */
  #failures = 0;

  constructor(policy: OutagePolicy & { fallsBack?: boolean }, baseUrl: string, giveUp: (error: TurnholdError) => void) {
    this.outage = new ModelOutage(policy, new URL(baseUrl).origin);
    this.#giveUp = giveUp;
    this.#fallsBack = policy.fallsBack ?? false;
  }

  /** Whether the next failure may be kept from the harness. One with a second model has to see some to turn to it. */
  get mayHide(): boolean {
    return !this.#fallsBack || this.#failures >= FAILURES_BEFORE_FALLBACK;
  }

  noteAnswer(asker: SubagentId): void {
    this.outage.end();
    this.#failures = 0;
    this.#lasting.delete(asker);
  }

  /** `target` is the path and model that were asked for. */
  noteFailure(fault: ModelFault, asker: SubagentId, target: string): void {
    const { error, status } = fault;
    if (mayPass(fault)) this.#failures++;
    try {
      if (mayPass(fault)) this.outage.noteFailure(fault, target);
      // Harnesses take a 409, and a 429 for want of credit, for something that will pass.
      else if (status === 409 || error.code === "model_quota_exhausted") this.#giveUp(error);
      // No request is repeated unchanged after a 400, and Claude Code may need several changes.
      else if (status !== 400) this.#count(asker, error);
    } catch (final) {
      this.#giveUp(final as TurnholdError);
    }
  }

  /** The error to answer with in the model's place, once a conversation has asked in vain as often as it would alone. */
  takeRefusal(asker: SubagentId): TurnholdError | undefined {
    const lasting = this.#lasting.get(asker);
    if (!lasting || lasting.count <= DEFAULT_MODEL_RETRIES) return undefined;
    this.#lasting.delete(asker);
    return lasting.error;
  }

  #count(asker: SubagentId, error: TurnholdError): void {
    if (this.#lasting.size >= MAX_ASKERS) this.#lasting.clear();
    this.#lasting.set(asker, { count: (this.#lasting.get(asker)?.count ?? 0) + 1, error });
  }
}
