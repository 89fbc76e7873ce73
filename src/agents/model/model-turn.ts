import { TurnholdError } from "../../core/errors.js";
import { ModelOutage, type OutagePolicy } from "../../core/model-outage.js";
import type { RequestedCall, Usage } from "../../core/turn.js";
import { addUsage, NO_USAGE } from "../../core/usage.js";
import type { Attempt } from "../../queue/attempt.js";
import type { StoredSteer } from "../../queue/steers.js";
import { commit } from "../../turn/commit.js";
import type { TurnAnswer } from "../../turn/external-turn.js";
import { acceptAnswer, type OutputCheck } from "../../turn/output-check.js";
import { ask, type ModelAnswer } from "./ask.js";
import { type Delegation, requestOf, ToolCallRunner } from "./calls.js";
import { checkReadable, withContents, withinLimit } from "./conversation.js";
import {
  callsIn,
  type Exchange,
  encodeExchange,
  filesIn,
  type ModelReply,
  type ModelSteer,
  type ModelStep,
  textIn,
} from "./exchange.js";
import { type RunExchange, readHistory } from "./history.js";
import { chooseModel, type LanguageModel } from "./language-model.js";
import { type ShownExchange, toMessages } from "./messages.js";
import type { ModelSetup } from "./options.js";
import { TokenLimit } from "./token-limit.js";

/** What a pause saves. The steps themselves are in the run's journal. */
interface Saved {
  /** The run has reported this many of the model's replies. */
  reported: number;
}

/** A reply, with the messages that the model was given for it. The journal has both or neither. */
interface StepReply extends ModelAnswer {
  steers?: ModelSteer[] | undefined;
}

const MARKDOWN = "Format your answers in Markdown.";

/** One attempt at a run of a model agent or a team. It goes through what earlier attempts did, without doing it again. */
export class ModelTurn {
  readonly #attempt: Attempt;
  readonly #output: OutputCheck | undefined;
  readonly #setup: ModelSetup;
  readonly #delegation: Delegation | undefined;
  readonly #current: Exchange;
  readonly #tokenLimit: TokenLimit;
  #history: RunExchange[] = [];
  #hasReasoned = false;
  #replayedUsage: Usage = NO_USAGE;

  constructor(
    attempt: Attempt,
    output: OutputCheck | undefined,
    setup: ModelSetup,
    delegation: Delegation | undefined,
  ) {
    this.#attempt = attempt;
    this.#output = output;
    this.#setup = setup;
    this.#delegation = delegation;
    this.#tokenLimit = new TokenLimit(attempt);
    const { input: prompt, attachments = [] } = attempt.claim.request;
    this.#current = { prompt, attachments, steps: [] };
  }

  async run(): Promise<void> {
    const attempt = this.#attempt;
    await attempt.step("history", () => this.#load());
    const end = await attempt.step("model", () => this.#converse());
    if ("waiting" in end) {
      const saved: Saved = { reported: this.#current.steps.length + 1 };
      await commit(attempt, { pendingApprovals: end.waiting, saved });
      return;
    }
    const result = await acceptAnswer(end, this.#output);
    await commit(attempt, { result }, { exchange: encodeExchange(this.#current) });
  }

  async #load(): Promise<void> {
    const { db, claim } = this.#attempt;
    if (claim.checkpointId || claim.nativeId) {
      throw new TurnholdError(
        "native_state_missing",
        `The conversation of session "${claim.sessionId}" is a harness's, which a model cannot go on with. Use another session id.`,
      );
    }
    this.#history = await readHistory(db, claim.sessionId, this.#setup.history);
  }

  async #converse(): Promise<TurnAnswer | { waiting: RequestedCall[] }> {
    const attempt = this.#attempt;
    const { steps } = this.#current;
    const model = await chooseModel(this.#setup.model, attempt.context);
    const calls = new ToolCallRunner(attempt, this.#setup, this.#delegation);
    const reported = (attempt.claim.saved as Saved | null)?.reported ?? 0;
    let late: StoredSteer[] = [];
    for (;;) {
      const isNews = steps.length >= reported;
      const replayed = await this.#replay(isNews);
      const answered = replayed ?? (await this.#next(model, late));
      const { reply, output, steers } = answered;
      const asked = callsIn(reply);
      // Past its last reply, the run leaves a message unread, and that becomes the session's next run.
      const mayEnd = asked.length === 0 && !replayed;
      late = mayEnd && steps.length + 1 < this.#setup.maxSteps ? await attempt.steering.close() : [];
      const ends = mayEnd && late.length === 0;
      // The final answer is not kept, so that a retry after `output_invalid` gets another.
      if (!replayed && !ends) await attempt.journal.put(`reply ${steps.length}`, { ...answered, output: undefined });
      for (const call of isNews ? asked : []) await attempt.report.emit({ type: "toolStarted", ...requestOf(call) });
      const settled = await calls.settle(asked, steps.length, filesIn(this.#withSteers(steers)));
      if ("waiting" in settled) return settled;
      steps.push({ ...reply, ...settled, steers });
      if (ends) return { content: textIn(reply), output, model: model.modelId };
    }
  }

  /** The reply that an earlier attempt was given at this step. A retry has to report it again, and a pause does not. */
  async #replay(isNews: boolean): Promise<StepReply | undefined> {
    const attempt = this.#attempt;
    const stored = await attempt.journal.get<StepReply>(`reply ${this.#current.steps.length}`);
    if (!stored) return undefined;
    await this.#markRead(stored.steers);
    for (const part of stored.reply.parts) {
      if (part.type !== "reasoning" || !part.text) continue;
      if (isNews) await this.#reportReasoning(part.text, true);
      this.#hasReasoned = true;
    }
    const text = textIn(stored.reply);
    if (isNews && text) await attempt.report.emit({ type: "text", text: this.#gap + text });
    // A replica that died has left no count of its tokens but this.
    this.#replayedUsage = addUsage(this.#replayedUsage, stored.usage);
    const uncounted = { ...NO_USAGE };
    for (const kind of Object.keys(uncounted) as (keyof Usage)[])
      uncounted[kind] = Math.max(0, this.#replayedUsage[kind] - attempt.report.usage[kind]);
    attempt.report.addUsage(uncounted);
    return stored;
  }

  /** Asks for the next reply, with the messages that have come. `late` are those that were taken after an answer. */
  async #next(model: LanguageModel, late: StoredSteer[]): Promise<StepReply> {
    const attempt = this.#attempt;
    const taken = [...late, ...(await attempt.steering.take())].map(
      ({ steerId, message, attachments = [], firstPosition }) => ({ steerId, message, attachments, firstPosition }),
    );
    const steers = taken.length > 0 ? taken : undefined;
    const { maxBytes } = this.#setup.base.attachments;
    const conversation = withinLimit(this.#history, this.#withSteers(steers), attempt.claim.runId, maxBytes);
    const ask = async (shown: ShownExchange[]): Promise<ModelAnswer> => {
      // A leader can hand on what it cannot read.
      if (!this.#delegation) checkReadable(attempt, shown.at(-1) as ShownExchange);
      await this.#markRead(steers);
      return this.#ask(model, shown);
    };
    return { ...(await this.#tokenLimit.within(() => withContents(attempt, conversation, ask))), steers };
  }

  /** The run so far, and the messages that have no reply yet. */
  #withSteers(steers: ModelSteer[] | undefined): Exchange {
    const unanswered: ModelStep = { provider: "", parts: [], outcomes: [], steers };
    return { ...this.#current, steps: [...this.#current.steps, unanswered] };
  }

  async #markRead(steers: ModelSteer[] = []): Promise<void> {
    for (const { attachments, ...steer } of steers)
      await this.#attempt.steering.markRead({ ...steer, ...(attachments.length > 0 && { attachments }) });
  }

  readonly #reportReasoning = (text: string, beginsBlock: boolean): Promise<void> => {
    const gap = beginsBlock && this.#hasReasoned ? "\n\n" : "";
    this.#hasReasoned = true;
    return this.#attempt.report.emit({ type: "reasoning", text: gap + text });
  };

  async #ask(model: LanguageModel, conversation: ShownExchange[]): Promise<ModelAnswer> {
    const { signal, claim, report } = this.#attempt;
    const { tools, instructions, markdown, maxSteps } = this.#setup;
    const own = [instructions, this.#delegation?.instructions, ...tools.instructions, markdown && MARKDOWN];
    const request = {
      ...this.#setup,
      model,
      retries: this.#setup.modelRetries ?? this.#outageOf(model),
      instructions: [...own, claim.request.choices?.instructions].filter(Boolean).join("\n\n") || undefined,
      messages: toMessages(conversation, model.provider),
      specs: this.#delegation ? [this.#delegation.spec, ...tools.specs] : tools.specs,
      outputSchema: claim.request.outputSchema,
      signal,
      onReasoning: this.#reportReasoning,
    };
    const answered = await ask(request, this.#gap, report.emit);
    if (callsIn(answered.reply).length === 0) return answered;
    if (this.#current.steps.length + 1 >= maxSteps) {
      throw new TurnholdError(
        "limit_reached",
        `The model still called tools in reply ${maxSteps}, the last that maxSteps allows. Raise it, or split the task.`,
      );
    }
    this.#nameCalls(answered.reply);
    return answered;
  }

  #outageOf({ provider }: LanguageModel): ModelOutage {
    const { report } = this.#attempt;
    const { model, modelOutageSeconds: seconds, knownOrigins } = this.#setup;
    const policy: OutagePolicy = {
      seconds,
      // The SDK does not tell a model's address, and a function may give each run another.
      knownOrigins: typeof model === "function" ? new Set() : knownOrigins,
      hasUsedTokens: report.usage.inputTokens + report.usage.outputTokens > 0,
      onRetry: (notice) => report.announce({ type: "ModelRetrying", ...notice }),
    };
    return new ModelOutage(policy, provider);
  }

  /** Some providers number each reply's calls from 0, and an approval must never fit a second call. */
  #nameCalls(reply: ModelReply): void {
    const earlier = [...this.#history.map(({ exchange }) => exchange), this.#current].flatMap(({ steps }) =>
      steps.flatMap(callsIn),
    );
    const answered = this.#attempt.report.progress.approvals.map(({ callId }) => callId);
    const taken = new Set(["", ...earlier.map(({ id }) => id), ...answered]);
    for (const call of callsIn(reply)) {
      if (taken.has(call.id)) call.id = `call_${crypto.randomUUID().replaceAll("-", "")}`;
      taken.add(call.id);
    }
  }

  /** Starts a reply's text on a paragraph of its own, where a fence or a heading has to be. */
  get #gap(): string {
    return this.#current.steps.some(textIn) ? "\n\n" : "";
  }
}
