import type { Approval } from "../../core/run.js";
import type { RequestedCall, ToolOutcome, ToolSpec } from "../../core/turn.js";
import type { Attempt } from "../../queue/attempt.js";
import { approvalText, denial, needsApproval } from "../../turn/approval-rule.js";
import type { CallOutcome, ModelToolCall, PlacedFile } from "./exchange.js";
import type { ModelSetup } from "./options.js";

/** What goes with a call. */
export interface CallCircumstances {
  /** Names the call within its run. */
  key: string;
  /** Those of the messages that the model had read when it made the call. */
  files: PlacedFile[];
  approvalNote?: string | undefined;
}

/** A tool whose calls are runs of their own. They are safe to ask for again, and may pause. */
export interface Delegation {
  spec: ToolSpec;
  instructions: string;
  maxPerRun: number;
  recipientOf(call: RequestedCall): unknown;
  /** Undefined while the run that `key` names waits for an approval. */
  delegate(attempt: Attempt, call: RequestedCall, circumstances: CallCircumstances): Promise<ToolOutcome | undefined>;
}

/** Either all the outcomes, or the calls that wait for an answer: none, if only a delegation does. */
export type CallResults = { outcomes: CallOutcome[] } | { waiting: RequestedCall[] };

type Verdict = ToolOutcome | "make" | "wait";

const MALFORMED: ToolOutcome = { result: "The arguments were not a JSON object. Make the call again.", isError: true };

const INTERRUPTED: ToolOutcome = {
  result: "This call was interrupted, and may or may not have taken effect. Find out which before you repeat it.",
  isError: true,
};

const EXCESS: ToolOutcome = {
  result: "This run may delegate no more tasks (maxDelegations). Answer with what you have.",
  isError: true,
};

export function requestOf({ id, name, args }: ModelToolCall): RequestedCall {
  return { id, name, args };
}

/** Makes a run's tool calls, each at most once however often the run is paused or tried again. */
export class ToolCallRunner {
  readonly #attempt: Attempt;
  readonly #setup: ModelSetup;
  readonly #delegation: Delegation | undefined;
  #delegations = 0;
  #marked: Promise<void> | undefined;

  constructor(attempt: Attempt, setup: ModelSetup, delegation: Delegation | undefined) {
    this.#attempt = attempt;
    this.#setup = setup;
    this.#delegation = delegation;
  }

  /** Makes, all at once, those of one reply's calls that need not wait. */
  async settle(calls: ModelToolCall[], step: number, files: PlacedFile[]): Promise<CallResults> {
    const attempt = this.#attempt;
    const keyed = calls.map((call, at) => ({ call, key: `${step}.${at}` }));
    // Every rule is asked first, so that one which fails leaves no call half made.
    const verdicts = await Promise.all(keyed.map(({ call, key }) => this.#judge(call, key)));
    const latest = new Map<unknown, Promise<CallOutcome | undefined>>();
    const making = keyed.map(({ call, key }, at) => {
      const conclude = (): Promise<CallOutcome | undefined> => this.#conclude(call, { key, files }, verdicts[at]);
      if (!this.#delegates(call)) return conclude();
      // One recipient's tasks go in the order given, and those after one that waits wait with it.
      const recipient = this.#delegation?.recipientOf(call);
      const concluding = latest.get(recipient)?.then((before) => before && conclude()) ?? conclude();
      latest.set(recipient, concluding);
      return concluding;
    });
    try {
      const outcomes = await Promise.all(making);
      if (outcomes.every((outcome) => outcome !== undefined)) return { outcomes };
      return { waiting: calls.filter((_, at) => verdicts[at] === "wait").map(requestOf) };
    } catch (error) {
      attempt.abort(error as Error);
      await Promise.allSettled(making);
      throw error;
    }
  }

  /** What waits and what was answered are stored: a later attempt may have other answers, or another rule. */
  async #judge(call: ModelToolCall, key: string): Promise<Verdict> {
    const { journal, claim, context } = this.#attempt;
    // Counted before anything is awaited, so that every attempt counts in the same order.
    const isExcess = this.#delegates(call) && ++this.#delegations > (this.#delegation?.maxPerRun ?? 0);
    const known = await journal.get<Verdict>(`call ${key}`);
    if (known && known !== "wait") return known;
    if (call.malformed) return MALFORMED;
    if (isExcess) return EXCESS;
    if (known === "wait") {
      const answer = claim.answers?.find(({ callId }) => callId === call.id);
      if (!answer) return "wait";
      const { callId, approved, note } = answer;
      if (approved && approvalText(answer)) await journal.put(`approval ${key}`, { callId, approved, note });
      return journal.put(`call ${key}`, answer.approved ? "make" : { result: denial(answer), isError: true });
    }
    const { requireApproval, tools } = this.#setup;
    if (await needsApproval(requestOf(call), requireApproval, tools, context))
      return journal.put(`call ${key}`, "wait");
    return this.#delegates(call) ? journal.put(`call ${key}`, "make") : "make";
  }

  async #conclude(
    call: ModelToolCall,
    { key, files }: CallCircumstances,
    verdict: Verdict = "wait",
  ): Promise<CallOutcome | undefined> {
    if (verdict === "wait") return undefined;
    const { journal, report } = this.#attempt;
    const approval = await journal.get<Approval>(`approval ${key}`);
    const circumstances = { key, files, approvalNote: approval?.note };
    const outcome = verdict === "make" ? await this.#make(requestOf(call), circumstances) : verdict;
    if (!outcome) return undefined;
    if (verdict === "make") await journal.put(`call ${key}`, outcome);
    await report.emit({ type: "toolCompleted", id: call.id, ...outcome });
    return { ...outcome, note: approval && approvalText(approval) };
  }

  #delegates({ name }: RequestedCall): boolean {
    return name === this.#delegation?.spec.name;
  }

  async #make(call: RequestedCall, circumstances: CallCircumstances): Promise<ToolOutcome | undefined> {
    const { key, approvalNote } = circumstances;
    const attempt = this.#attempt;
    const { tools } = this.#setup;
    if (this.#delegates(call)) return this.#delegation?.delegate(attempt, call, circumstances);
    if (tools.touchesOutside(call)) {
      this.#marked ??= attempt.markTouchedOutside();
      await this.#marked;
      // What the next attempt finds, if this one ends before the true outcome replaces it.
      await attempt.journal.put(`call ${key}`, INTERRUPTED);
    }
    // A copy, so that a tool which changes its arguments does not change the history.
    return tools.run(structuredClone(call), attempt.context, approvalNote);
  }
}
