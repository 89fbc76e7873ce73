import { TurnholdError } from "../core/errors.js";
import type { RequestedCall, ToolOutcome } from "../core/turn.js";
import type { TurnHost, Verdict } from "./turn.js";
import type { TurnReport } from "./turn-report.js";

/** The time limit that a harness is given for an answer: 24 days, about the longest that a JavaScript timer holds. */
export const ANSWER_TIMEOUT_SECONDS = 24 * 24 * 3600;

export const OUTSIDE_TURN = "This call was not run: the turn that asked for it is over.";

export interface HostCall extends RequestedCall {
  /** For a subagent's call. It is asked once all that the harness has said is read, since the call can overtake that. */
  parentCallId?(): string | undefined;
}

/**
 * One turn's questions to its host. Each follows its call's `toolStarted` event. When the host fails or the turn has
 * ended, the harness gets no answer at all, so nothing can be taken for a yes.
 */
export class HostCalls implements TurnHost {
  readonly #host: TurnHost | undefined;
  readonly #report: TurnReport;
  readonly #turn: AbortController;
  readonly #unanswered = new Set<string>();
  #ended = false;

  constructor(host: TurnHost | undefined, report: TurnReport, turn: AbortController) {
    this.#host = host;
    this.#report = report;
    this.#turn = turn;
  }

  decide({ parentCallId, ...call }: HostCall): Promise<Verdict> {
    return this.#ask({ ...call, parentCallId }, (host) => host.decide(call));
  }

  callTool({ parentCallId, ...call }: HostCall): Promise<ToolOutcome> {
    return this.#ask({ ...call, parentCallId }, (host) => host.callTool(call));
  }

  /** Returns the ids of the calls for which the harness is left waiting. */
  end(): string[] {
    this.#ended = true;
    return [...this.#unanswered];
  }

  get #isOver(): boolean {
    return this.#ended || this.#turn.signal.aborted;
  }

  async #ask<Answer>(call: HostCall, question: (host: TurnHost) => Promise<Answer>): Promise<Answer> {
    this.#unanswered.add(call.id);
    try {
      if (!this.#host) throw new TurnholdError("internal_error", "A turn with tools or approvals needs a host.");
      await this.#report.caughtUp();
      if (!this.#isOver) await this.#report.toolStarted(call.id, call.name, call.args, call.parentCallId?.());
      const answered = this.#isOver ? undefined : { answer: await question(this.#host) };
      if (answered && !this.#isOver) {
        this.#unanswered.delete(call.id);
        return answered.answer;
      }
    } catch (error) {
      if (!this.#ended) this.#turn.abort(error);
    }
    return new Promise(() => {});
  }
}
