import { derivedId } from "../core/derived-id.js";
import { persistenceFailed, TurnholdError, warn } from "../core/errors.js";
import type { EventBody, RunMetadata } from "../core/run.js";
import type { UnfinishedStep } from "../core/step.js";
import type { EmitTurnEvent, Usage } from "../core/turn.js";
import { addUsage } from "../core/usage.js";
import type { Database } from "../db/database.js";
import type { Claim } from "./claim.js";
import { appendEvents, countMarks, type EncodedEvent } from "./event-log.js";
import { EventWriter } from "./event-writer.js";
import { type Lease, leaseLost } from "./lease.js";
import { RunProgress } from "./progress.js";
import { EMPTY_RESULT, type PauseRequest, type RunResult } from "./records.js";
import { type AttemptPolicy, DEFAULT_POLICY, despiteOutage, NO_RETRIES } from "./retry.js";
import { keptOf } from "./savepoint.js";
import { StepTimings } from "./steps.js";
import { storeToolCall } from "./tool-calls.js";

// Made once: the default reason is a new exception, and taking its stack is a large part of an instant run.
const CLOSED = new DOMException("The attempt has ended.", "AbortError");

const MAX_AGENT_WARNINGS = 100;

/** What an attempt tells of itself: its events as they come, and their sum for the run's row. */
export class Report {
  modelRetries = 0;
  policy: AttemptPolicy = DEFAULT_POLICY;
  preparedEnvironment: RunMetadata["preparedEnvironment"];
  readonly progress: RunProgress;
  readonly events: EventWriter;
  readonly steps: StepTimings;
  /** A workflow's steps that are under way, by id. They stay on the run if it stops there, and so outlast its events. */
  readonly openSteps = new Map<string, UnfinishedStep>();
  /** A call waits for its answer in a live harness. */
  awaitsAnswer: boolean;
  readonly #db: Database;
  readonly #claim: Claim;
  readonly #lease: Lease;
  readonly #onBroken: (error: TurnholdError) => void;
  readonly #warnings: Set<string>;
  readonly #answeredAs = new Map<string, string>();
  readonly #closed = new AbortController();
  #toldTokens = 0;
  #broken = false;
  #marks: Promise<Map<string, number>> | undefined;

  constructor(db: Database, claim: Claim, lease: Lease, onBroken: (error: TurnholdError) => void) {
    this.#db = db;
    this.#claim = claim;
    this.#lease = lease;
    this.#onBroken = onBroken;
    this.steps = new StepTimings(claim);
    this.awaitsAnswer = claim.result?.pendingApprovals !== undefined;
    const kept = keptOf(claim);
    this.preparedEnvironment = kept.metadata.preparedEnvironment;
    this.#warnings = new Set(kept.metadata.warnings);
    this.progress = new RunProgress(claim.takeover && claim.saved === null ? (claim.result ?? undefined) : kept);
    this.events = new EventWriter(claim.eventCount, (index, batch) => this.#store(index, batch));
  }

  /** Aborts once the attempt is being committed or settled. */
  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  /** The run's tokens so far, over all its attempts. */
  get usage(): Usage {
    return addUsage((this.#claim.result ?? EMPTY_RESULT).usage, this.progress.usage);
  }

  readonly emit: EmitTurnEvent = async (reported) => {
    // Only `Steering` knows what was sent.
    if (this.closed.aborted || reported.type === "steerRead") return;
    if (reported.type === "warning") {
      return this.warn(this.#warnings.size < MAX_AGENT_WARNINGS ? reported.message : "More warnings were left out.");
    }
    const events = this.progress.record(reported, this.policy.maxToolOutputBytes);
    await Promise.all([...events, ...this.#newUsage()].map((event) => this.events.write(this.#withApproval(event))));
    if (events[0]?.type === "ToolCallCompleted")
      await this.progress.putAway(events[0].tool.id, (call) => storeToolCall(this.#db, this.#claim.runId, call));
  };

  addUsage(usage: Usage): void {
    this.progress.usage = addUsage(this.progress.usage, usage);
    for (const event of this.#newUsage()) void this.announce(event);
  }

  /** A run that only answers is not made to store what its last event is about to say. */
  #newUsage(): EventBody[] {
    const { inputTokens, outputTokens } = this.progress.usage;
    if (this.progress.callCount === 0 || inputTokens + outputTokens === this.#toldTokens) return [];
    this.#toldTokens = inputTokens + outputTokens;
    return [{ type: "UsageUpdated", usage: this.usage }];
  }

  /** For a failure that the next attempt would only meet again. */
  forgoRetries(): void {
    this.policy = { ...this.policy, retries: NO_RETRIES };
  }

  /** A call that was made anew after a loss has used the answer to an earlier one. */
  noteAnswered(callId: string, answeredId: string): void {
    this.#answeredAs.set(callId, answeredId);
  }

  #withApproval(event: EventBody): EventBody {
    if (event.type !== "ToolCallCompleted") return event;
    const id = this.#answeredAs.get(event.tool.id) ?? event.tool.id;
    const approval = this.progress.approvals.findLast(({ callId }) => callId === id);
    return approval ? { ...event, approval } : event;
  }

  /** Stores an event that is the host's own, not the agent's. */
  async announce(event: EventBody, mark?: string): Promise<void> {
    if (event.type === "ModelRetrying") this.modelRetries++;
    if (!this.closed.aborted) await this.events.write(event, mark);
  }

  /** The same, unless an earlier attempt has stored one by this key. */
  async announceOnce(event: EventBody, key: string): Promise<void> {
    const mark = derivedId(key);
    if ((await this.marked(mark)) === 0) await this.announce(event, mark);
  }

  /** How many events earlier attempts stored with this mark. */
  async marked(mark: string): Promise<number> {
    if (this.#claim.attempt === 1) return 0;
    this.#marks ??= countMarks(this.#db, this.#claim.runId);
    return (await this.#marks).get(mark) ?? 0;
  }

  /** Takes no more events, and resolves once the others are stored. */
  close(): Promise<void> {
    this.#closed.abort(CLOSED);
    return this.events.drain();
  }

  /** What the run has come to. Without an answer, its content is the text that it has streamed. */
  result(answer: Partial<RunResult> = {}): RunResult {
    const metadata: RunMetadata = { ...answer.metadata, timings: this.steps.timings };
    if (this.#warnings.size > 0) metadata.warnings = [...this.#warnings];
    if (this.preparedEnvironment) metadata.preparedEnvironment = this.preparedEnvironment;
    const { tools, approvals, todos, plan, steersRead } = this.progress;
    return {
      content: this.progress.text,
      ...answer,
      tools,
      approvals: approvals.length > 0 ? approvals : undefined,
      ...{ todos, plan, steersRead: steersRead.size > 0 ? Object.fromEntries(steersRead) : undefined },
      ...(this.openSteps.size > 0 && { unfinishedSteps: [...this.openSteps.values()] }),
      usage: this.usage,
      metadata,
    };
  }

  /** What a pause stores. */
  pausedAt(questions: PauseRequest): { event: EventBody; carried: RunResult } {
    const event: EventBody = { type: "RunPaused", content: this.progress.text, tools: questions.pendingApprovals };
    return { event, carried: { ...this.result(), ...questions } };
  }

  /** Adds to the run's `metadata.warnings`. */
  warn(warning: string): void {
    this.#warnings.add(warning);
  }

  /** Whether the run can do without a write that failed. If so, its metadata says that it did. */
  tolerate(what: string, error: unknown): boolean {
    if (this.policy.strictPersistence || error instanceof TurnholdError) return false;
    const warning = `Could not store ${what}`;
    if (!this.#warnings.has(warning)) warn(`${warning} (run ${this.#claim.runId})`, error);
    this.#warnings.add(warning);
    return true;
  }

  async #store(firstIndex: number, batch: EncodedEvent[]): Promise<boolean> {
    if (this.#broken || !this.#lease.held) return false;
    try {
      const append = (): Promise<boolean> => appendEvents(this.#db, this.#claim, firstIndex, batch);
      if (await despiteOutage(append, () => this.#lease.held)) return true;
      throw leaseLost();
    } catch (error) {
      // Marked events are counted, so one that is dropped would have a later attempt repeat another.
      this.#broken = batch.some(({ mark }) => mark) || !this.tolerate("the run's events", error);
      if (this.#broken) this.#onBroken(persistenceFailed("the run's events", error));
      return false;
    }
  }
}
