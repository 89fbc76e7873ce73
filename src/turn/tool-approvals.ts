import { setMaxListeners } from "node:events";
import { isDeepStrictEqual } from "node:util";
import { untilAborted } from "../core/abort.js";
import type { PendingApproval, RunContext, ToolCall } from "../core/run.js";
import type { RequestedCall, ToolOutcome } from "../core/turn.js";
import type { HarnessDefinition } from "../harness/definition.js";
import { HARNESSES } from "../harness/definitions.js";
import { NO_QUESTIONS } from "../harness/instructions.js";
import type { TurnHost, Verdict } from "../harness/turn.js";
import type { Attempt } from "../queue/attempt.js";
import { pauseLive } from "../queue/live-pause.js";
import type { AnsweredCall } from "../queue/records.js";
import type { ApprovalRule } from "./approval-rule.js";
import { answerText, approvalText, denial, needsApproval, pendingOf } from "./approval-rule.js";
import type { HostTools } from "./host-tools.js";
import { CUT_SHORT, replyCallOf } from "./outside.js";
import type { HarnessSetup } from "./sandboxed-agent.js";
import type { SavingTurn } from "./savepoints.js";

const NOT_IN_PLAN = "This call was not made: it could change something, and you are only making a plan.";

const spentKey = ({ callId }: AnsweredCall): string => `spent ${callId}`;

/** @internal Answers one attempt's harness. It trusts nothing that it is told: a host tool is checked here whatever was asked before. */
export class ToolApprovals implements TurnHost {
  readonly #attempt: Attempt;
  /** Its signal also aborts when the attempt ends by itself: a failed turn must leave no call running. */
  readonly #context: RunContext;
  readonly #tools: HostTools;
  readonly #rule: ApprovalRule;
  /** Whether the harness can end its turn at a call, and take it up in another process. */
  readonly #defers: boolean;
  readonly #harness: HarnessDefinition;
  readonly #mayAsk: boolean;
  readonly #sandbox: Pick<SavingTurn, "outside" | "savepoints"> | undefined;
  readonly #answers: AnsweredCall[];
  /** The answer to the call at which an earlier attempt's live harness waited. The model has to make that call anew. */
  #carried: Promise<AnsweredCall | undefined>;
  readonly #made = new Set<string>();
  #pausing: Promise<unknown> = Promise.resolve();

  constructor(
    attempt: Attempt,
    { settings, tools, requireApproval, questions }: HarnessSetup,
    sandbox?: Pick<SavingTurn, "outside" | "savepoints">,
  ) {
    this.#attempt = attempt;
    this.#context = { ...attempt.context, signal: AbortSignal.any([attempt.signal, attempt.report.closed]) };
    // Each open call listens to it.
    setMaxListeners(0, this.#context.signal);
    this.#tools = tools;
    this.#rule = requireApproval;
    this.#harness = HARNESSES[settings.kind];
    this.#mayAsk = questions;
    // Without a checkpoint to come back to, any harness waits alive.
    this.#defers = sandbox !== undefined && this.#harness.pause === "durable";
    this.#sandbox = sandbox;
    const answers = attempt.claim.answers ?? [];
    const waited = attempt.savepoint?.midTurn?.waiting;
    // Once a savepoint lies beyond the deferred call, its answer has been used.
    this.#answers = answers.filter(({ callId }) => !sandbox || callId === attempt.savepoint?.call?.id);
    this.#carried = this.#unlessSpent(answers.find(({ callId }) => callId === waited?.id));
  }

  /** The answer that the model has yet to be told of. Ask before the harness starts. */
  unusedAnswer(): Promise<AnsweredCall | undefined> {
    const [deferred] = this.#answers;
    return deferred?.call.questions ? Promise.resolve(deferred) : this.#carried;
  }

  async decide(call: RequestedCall): Promise<Verdict> {
    // It will not be made again, but answered with what it gave.
    if (this.#sandbox?.outside.hasRecorded(call)) return { type: "allow" };
    await this.#takeCarried(call);
    const asked = pendingOf(this.#harness, call);
    if (!this.#answerTo(call)) {
      if (asked.questions && !this.#mayAsk) return { type: "deny", reason: NO_QUESTIONS };
      if (this.#attempt.isPlanning && this.#tools.changesThings(call)) return { type: "deny", reason: NOT_IN_PLAN };
      if (!asked.questions && !(await needsApproval(call, this.#rule, this.#tools, this.#context)))
        return { type: "allow" };
      if (this.#defers || (asked.questions && this.#sandbox)) return { type: "defer" };
      // A run has one pause at a time, so parallel calls are asked about in turn.
      const pausing = this.#pausing.then(() => (this.#answerTo(call) ? undefined : this.#pause(asked)));
      this.#pausing = pausing;
      await pausing;
    }
    const answer = this.#answerTo(call);
    // An interrupt ends a pause with no answer, and the model must not take that for a no.
    if (!answer) return untilAborted(this.#context.signal);
    this.#sandbox?.savepoints.takeAtNextRequest();
    if (asked.questions) {
      if (!answer.approved) return { type: "deny", reason: answerText(answer, asked.questions) };
      return {
        type: "allow",
        answers: answer.answers,
        note: answer.note && `With the answers, the user said: ${answer.note}`,
      };
    }
    return answer.approved ? this.#allow(call, answer) : { type: "deny", reason: denial(answer) };
  }

  async callTool(call: RequestedCall): Promise<ToolOutcome> {
    const outside = this.#sandbox?.outside;
    const recorded = outside?.takeRecorded(call);
    if (recorded) return recorded;
    const verdict = await this.decide(call);
    if (verdict.type === "deny") return { result: verdict.reason, isError: true };
    if (verdict.type === "defer")
      return { result: "This call needs an approval, and has none. Make it again, alone.", isError: true };
    if (this.#made.has(call.id)) return { result: "This call has already been made.", isError: true };
    this.#made.add(call.id);
    const run = (): Promise<ToolOutcome> => this.#tools.run(call, this.#context, this.#answerTo(call)?.note);
    if (!this.#tools.touchesOutside(call)) return this.#attempt.lease.confirm().then(run);
    if (outside) return outside.record(call, run);
    await this.#attempt.markTouchedOutside();
    return this.#answerTo(call) ? this.#runOnce(call, run) : run();
  }

  async #pause(call: PendingApproval): Promise<void> {
    const wait = (): Promise<AnsweredCall[]> => pauseLive(this.#attempt, [call]);
    this.#answers.push(...(await (this.#sandbox?.savepoints.whilePaused(call, wait) ?? wait())));
  }

  /** One approval is good for one call, whatever is lost after it. */
  async #allow(call: RequestedCall, answer: AnsweredCall): Promise<Verdict> {
    const outside = this.#sandbox?.outside;
    const allowed = { type: "allow", note: approvalText(answer) } as const;
    if (!outside) return allowed;
    if (!this.#defers) await this.#attempt.journal.put(spentKey(answer), true);
    // A harness takes a deferred call up by itself, so it passes no relay. Repeating it is harmless unless it got out.
    else if (!this.#tools.touchesOutside(call) && !this.#made.has(call.id)) {
      if (outside.earlier.some(({ id }) => id === call.id)) return { type: "deny", reason: CUT_SHORT.result };
      await outside.beforeCall(undefined, replyCallOf(call));
    }
    return allowed;
  }

  async #unlessSpent(answer: AnsweredCall | undefined): Promise<AnsweredCall | undefined> {
    return answer && !(await this.#attempt.journal.get(spentKey(answer))) ? answer : undefined;
  }

  /** The first call with its name and arguments gets the carried answer, whatever its id. */
  async #takeCarried(call: RequestedCall): Promise<void> {
    this.#carried = this.#carried.then((answer) => {
      if (!answer || !isSameCall(answer.call, call)) return answer;
      this.#answers.push({ ...answer, call });
      this.#attempt.report.noteAnswered(call.id, answer.callId);
      return undefined;
    });
    await this.#carried;
  }

  /** On the host, a retry goes back to the approved call, but one approval is good for one call. */
  async #runOnce(call: RequestedCall, run: () => Promise<ToolOutcome>): Promise<ToolOutcome> {
    const { journal } = this.#attempt;
    const key = `approved ${call.id}`;
    const known = await journal.get<ToolOutcome>(key);
    if (known) return known;
    await journal.put(key, CUT_SHORT);
    return journal.put(key, await run());
  }

  #answerTo(asked: RequestedCall): AnsweredCall | undefined {
    return this.#answers.find(({ call }) => call.id === asked.id && isSameCall(call, asked));
  }
}

function isSameCall(a: ToolCall, b: RequestedCall): boolean {
  return a.name === b.name && isDeepStrictEqual(a.args, b.args);
}
