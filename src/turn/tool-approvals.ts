import { setMaxListeners } from "node:events";
import { isDeepStrictEqual } from "node:util";
import { callUser } from "../core/abort.js";
import type { Approval, RunContext, ToolCall } from "../core/run.js";
import type { RequestedCall, ToolOutcome } from "../core/turn.js";
import type { TurnHost, Verdict } from "../harness/turn.js";
import type { Attempt } from "../queue/attempt.js";
import { pauseLive } from "../queue/live-pause.js";
import type { AnsweredCall } from "../queue/records.js";
import type { HostTools } from "./host-tools.js";

/**
 * The calls that need an approval: all, those of these tools (`*` stands for anything), or those that a function picks.
 *
 * @example
 * const rule: ApprovalRule = ({ name, args }) => name === "Bash" && String(args.command).includes("git push");
 */
export type ApprovalRule =
  boolean | readonly string[] | ((call: ToolCall, context: RunContext) => boolean | Promise<boolean>);

const CUT_SHORT: ToolOutcome = {
  result: "This call was begun in an earlier attempt, and may have taken effect. Find out before you make it again.",
  isError: true,
};

function matches(pattern: string, name: string): boolean {
  const [first = "", ...rest] = pattern.split("*");
  const last = rest.pop();
  if (last === undefined) return name === pattern;
  let at = name.startsWith(first) ? first.length : -1;
  for (const part of rest) at = at < 0 || !name.includes(part, at) ? -1 : name.indexOf(part, at) + part.length;
  return at >= 0 && name.slice(at).endsWith(last);
}

/** @internal What the model is told of a call that was denied. */
export function denial({ note }: Approval): string {
  return `The user denied this call, so it was not made.${note ? ` They said: ${note}` : ""}`;
}

/** @internal Whether a call has to wait for a person. A rule that fails, fails the turn. */
export async function needsApproval(
  call: RequestedCall,
  rule: ApprovalRule,
  tools: HostTools,
  context: RunContext,
): Promise<boolean> {
  const ask = async (): Promise<boolean> => {
    if (typeof rule === "function" ? await rule(structuredClone(call), context) : rule === true) return true;
    return (
      (Array.isArray(rule) && rule.some((pattern) => matches(pattern, call.name))) || tools.needsApproval(call, context)
    );
  };
  return callUser(ask, context.signal, "harness_failed", "The requireApproval rule failed, so the call was not made");
}

/** @internal Answers one attempt's harness. It trusts nothing that it is told: a host tool is checked here whatever was asked before. */
export class ToolApprovals implements TurnHost {
  readonly #attempt: Attempt;
  /** Its signal also aborts when the attempt ends by itself: a failed turn must leave no call running. */
  readonly #context: RunContext;
  readonly #tools: HostTools;
  readonly #rule: ApprovalRule;
  /** Whether the harness can end its turn at a call, and take it up in another process. */
  readonly #defers: boolean;
  readonly #answers: AnsweredCall[];
  readonly #made = new Set<string>();
  #pausing: Promise<unknown> = Promise.resolve();
  #marked: Promise<void> | undefined;

  constructor(
    attempt: Attempt,
    { tools, requireApproval }: { tools: HostTools; requireApproval: ApprovalRule },
    { defers }: { defers: boolean },
  ) {
    this.#attempt = attempt;
    this.#context = { ...attempt.context, signal: AbortSignal.any([attempt.signal, attempt.report.closed]) };
    // Each open call listens to it.
    setMaxListeners(0, this.#context.signal);
    this.#tools = tools;
    this.#rule = requireApproval;
    this.#defers = defers;
    this.#answers = [...(attempt.claim.answers ?? [])];
  }

  async decide(call: RequestedCall): Promise<Verdict> {
    let answer = this.#answerTo(call);
    if (!answer) {
      if (!(await needsApproval(call, this.#rule, this.#tools, this.#context))) return { type: "allow" };
      if (this.#defers) return { type: "defer" };
      // A run has one pause at a time, so parallel calls are asked about in turn.
      const pausing = this.#pausing.then(async () => {
        if (!this.#answerTo(call)) this.#answers.push(...(await pauseLive(this.#attempt, [call])));
      });
      this.#pausing = pausing;
      await pausing;
      answer = this.#answerTo(call);
    }
    return answer?.approved
      ? { type: "allow" }
      : { type: "deny", reason: denial(answer ?? { callId: call.id, approved: false }) };
  }

  async callTool(call: RequestedCall): Promise<ToolOutcome> {
    const verdict = await this.decide(call);
    if (verdict.type === "deny") return { result: verdict.reason, isError: true };
    if (verdict.type === "defer")
      return { result: "This call needs an approval, and has none. Make it again, alone.", isError: true };
    if (this.#made.has(call.id)) return { result: "This call has already been made.", isError: true };
    this.#made.add(call.id);
    if (!this.#tools.touchesOutside(call)) return this.#tools.run(call, this.#context);
    this.#marked ??= this.#attempt.markTouchedOutside();
    await this.#marked;
    return this.#answerTo(call) ? this.#runOnce(call) : this.#tools.run(call, this.#context);
  }

  /** A retry goes back to the approved call, but one approval is good for one call. */
  async #runOnce(call: RequestedCall): Promise<ToolOutcome> {
    const { journal } = this.#attempt;
    const key = `approved ${call.id}`;
    const known = await journal.get<ToolOutcome>(key);
    if (known) return known;
    await journal.put(key, CUT_SHORT);
    return journal.put(key, await this.#tools.run(call, this.#context));
  }

  #answerTo({ id, name, args }: RequestedCall): AnsweredCall | undefined {
    return this.#answers.find(({ call }) => call.id === id && call.name === name && isDeepStrictEqual(call.args, args));
  }
}
