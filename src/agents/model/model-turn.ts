import { TurnholdError } from "../../core/errors.js";
import { collectBeforeCopying } from "../../core/garbage.js";
import { ModelOutage, type OutagePolicy } from "../../core/model-outage.js";
import type { RequestedCall, Usage } from "../../core/turn.js";
import { addUsage, NO_USAGE } from "../../core/usage.js";
import { bytesIn } from "../../queue/attachments.js";
import type { Attempt } from "../../queue/attempt.js";
import { commit } from "../../turn/commit.js";
import type { TurnAnswer } from "../../turn/external-turn.js";
import { acceptAnswer, type OutputCheck } from "../../turn/output-check.js";
import { isMedia } from "../inputs/attachments.js";
import { ask, type ModelAnswer } from "./ask.js";
import { type Delegation, requestOf, ToolCallRunner } from "./calls.js";
import { callsIn, type Exchange, encodeExchange, type ModelReply, textIn } from "./exchange.js";
import { type RunExchange, readHistory, shownIn, withContents } from "./history.js";
import { chooseModel, type LanguageModel } from "./language-model.js";
import { isText, type ShownExchange, toMessages } from "./messages.js";
import type { ModelSetup } from "./options.js";

/** What a pause saves. The steps themselves are in the run's journal. */
interface Saved {
  /** The run has reported this many of the model's replies. */
  reported: number;
}

/** An attachment's bytes, and as base64: alone, twice in a text of two bytes a character, and twice in fetch's body. */
const COPIES = 10;

const MARKDOWN = "Format your answers in Markdown.";

/** One attempt at a run of a model agent or a team. It goes through what earlier attempts did, without doing it again. */
export class ModelTurn {
  readonly #attempt: Attempt;
  readonly #output: OutputCheck | undefined;
  readonly #setup: ModelSetup;
  readonly #delegation: Delegation | undefined;
  readonly #current: Exchange;
  #history: RunExchange[] = [];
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
    const { history, base } = this.#setup;
    const maxMediaBytes = base.attachments.maxBytes - bytesIn(this.#current.attachments);
    this.#history = await readHistory(db, claim.sessionId, { ...history, maxMediaBytes });
  }

  async #converse(): Promise<TurnAnswer | { waiting: RequestedCall[] }> {
    const attempt = this.#attempt;
    const { steps } = this.#current;
    const model = await chooseModel(this.#setup.model, attempt.context);
    const calls = new ToolCallRunner(attempt, this.#setup, this.#delegation);
    const reported = (attempt.claim.saved as Saved | null)?.reported ?? 0;
    for (;;) {
      const isNews = steps.length >= reported;
      const { reply, output } =
        (await this.#replay(isNews)) ??
        (await this.#withConversation((conversation) => this.#ask(model, conversation)));
      const asked = callsIn(reply);
      for (const call of isNews ? asked : []) await attempt.report.emit({ type: "toolStarted", ...requestOf(call) });
      const settled = await calls.settle(asked, steps.length);
      if ("waiting" in settled) return settled;
      steps.push({ ...reply, ...settled });
      if (asked.length === 0) return { content: textIn(reply), output, model: model.modelId };
    }
  }

  /** The reply that an earlier attempt was given at this step. A retry has to report it again, and a pause does not. */
  async #replay(isNews: boolean): Promise<ModelAnswer | undefined> {
    const attempt = this.#attempt;
    const stored = await attempt.journal.get<ModelAnswer>(`reply ${this.#current.steps.length}`);
    if (!stored) return undefined;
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

  /** Attachments are in memory only while the model is asked, and not while a tool or a member works. */
  async #withConversation(ask: (conversation: ShownExchange[]) => Promise<ModelAnswer>): Promise<ModelAnswer> {
    const { db, claim, memory } = this.#attempt;
    const current = { exchange: this.#current, runId: claim.runId, shown: this.#current.attachments.map(() => true) };
    const conversation = [...this.#history, current];
    const bytes = bytesIn(conversation.flatMap(shownIn));
    const release = await memory.hold(COPIES * bytes);
    try {
      const shown = await withContents(db, conversation);
      await collectBeforeCopying(bytes);
      return await ask(shown);
    } finally {
      // The room is free only once the copies are gone, and whoever comes next may copy too little to see to that.
      void collectBeforeCopying(bytes).finally(release);
    }
  }

  #refuseUnreadable({ attachments, contents }: ShownExchange): void {
    const unreadable = attachments.find((file, at) => !isMedia(file) && !isText(contents[at] as Uint8Array));
    if (!unreadable) return;
    throw new TurnholdError(
      "invalid_request",
      `A model cannot read the attachment "${unreadable.name}". Send a PNG, JPEG, GIF, WEBP, PDF or UTF-8 text, or give it to an agent with a sandbox.`,
    );
  }

  async #ask(model: LanguageModel, conversation: ShownExchange[]): Promise<ModelAnswer> {
    // A leader can hand on what it cannot read.
    if (!this.#delegation) this.#refuseUnreadable(conversation.at(-1) as ShownExchange);
    const { signal, journal } = this.#attempt;
    const { tools, instructions, markdown, maxSteps } = this.#setup;
    const { steps } = this.#current;
    const told = [instructions, this.#delegation?.instructions, ...tools.instructions, markdown && MARKDOWN];
    const request = {
      ...this.#setup,
      model,
      retries: this.#setup.modelRetries ?? this.#outageOf(model),
      instructions: told.filter(Boolean).join("\n\n") || undefined,
      messages: toMessages(conversation, model.provider),
      specs: this.#delegation ? [this.#delegation.spec, ...tools.specs] : tools.specs,
      outputSchema: this.#attempt.claim.request.outputSchema,
      signal,
    };
    const answered = await ask(request, this.#gap, this.#attempt.report.emit);
    // The final answer is not kept, so that a retry after `output_invalid` gets another.
    if (callsIn(answered.reply).length === 0) return answered;
    if (steps.length + 1 >= maxSteps) {
      throw new TurnholdError(
        "limit_reached",
        `The model still called tools in reply ${maxSteps}, the last that maxSteps allows. Raise it, or split the task.`,
      );
    }
    this.#nameCalls(answered.reply);
    await journal.put(`reply ${steps.length}`, { reply: answered.reply, usage: answered.usage });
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
