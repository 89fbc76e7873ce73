import { z } from "zod";
import { TurnholdError } from "../core/errors.js";
import { idSchema } from "../core/ids.js";
import { parse } from "../core/parse.js";
import type { QuestionAnswers } from "../core/questions.js";
import type { SteerReceipt } from "../core/run.js";
import { type Approval, type ComponentType, isNoneOf, type Run, type RunEvent } from "../core/run.js";
import { findAttachment, readAttachment } from "../queue/attachments.js";
import { readAllEvents } from "../queue/event-log.js";
import { findJob } from "../queue/jobs.js";
import type { Queue } from "../queue/queue.js";
import { type RunHead, readRun, runNotFound } from "../queue/records.js";
import type { AwaitedRun } from "../queue/run-waiters.js";
import type { OutputCheck } from "../turn/output-check.js";
import { type AgentSettings, approvalsSchema, type ResumeOptions, type RunOptions } from "./agent-options.js";
import type { RetryOptions } from "./retry.js";
import { submitRetry } from "./retry.js";
import { type ListRunsOptions, pageOfRuns, type RunPage } from "./run-pages.js";
import { findRunHead, Runner, type RunnerOptions } from "./runner.js";
import { type SteerOptions, submitSteer } from "./steer.js";
import { prepareRun, submitRun } from "./submission.js";

/** A run that this process waits on. */
interface StartedRun {
  queue: Queue;
  awaited: AwaitedRun;
  check?: OutputCheck | undefined;
}

const resumeSchema = z.strictObject({
  lastEventIndex: z.int().min(-1).optional(),
  signal: z.instanceof(AbortSignal).optional(),
});

function idFrom(type: ComponentType, name: string | undefined): string {
  const id = name
    ?.toLowerCase()
    .match(/[\p{L}\p{M}\p{N}]+/gu)
    ?.join("-")
    .slice(0, 100);
  if (!id)
    throw new TurnholdError("invalid_settings", `The ${type} needs an id, or a name with letters to make one from.`);
  return id;
}

/**
 * An agent, a team or a workflow: something that has sessions, and runs that go through the queue.
 *
 * @example
 * const ask = async (component: Component) => (await component.run("What is left to do?")).content;
 */
export abstract class Component<Output = unknown, Type extends ComponentType = ComponentType> {
  readonly type: Type;
  readonly id: string;
  readonly name: string;
  readonly description: string | undefined;
  readonly #runner: Runner;

  /** @internal */
  protected constructor(type: Type, settings: AgentSettings, options: RunnerOptions) {
    this.type = type;
    this.id = settings.id ?? idFrom(type, settings.name);
    this.name = settings.name ?? this.id;
    this.description = settings.description;
    this.#runner = new Runner(this.id, settings, options, type);
  }

  /** @internal Undefined for anything else, such as a component of another copy of turnhold. */
  static findRunner(value: unknown): Runner | undefined {
    return value instanceof Component && #runner in value ? value.#runner : undefined;
  }

  /** Runs one turn. Resolves with the run once it has ended or paused, and throws only if it could not be submitted or stored. */
  async run<RunOutput = Output>(message: string, options?: RunOptions<RunOutput>): Promise<Run<RunOutput>> {
    const { awaited, check } = await this.#start(message, options);
    return this.#present(await awaited.finished, check) as Promise<Run<RunOutput>>;
  }

  /** Runs one turn, and yields its events. Leaving the loop early does not stop the run: `cancel` or `signal` does. */
  async *stream<RunOutput = Output>(
    message: string,
    options?: RunOptions<RunOutput>,
  ): AsyncGenerator<RunEvent<RunOutput>> {
    yield* this.#follow(await this.#start(message, options)) as AsyncGenerator<RunEvent<RunOutput>>;
  }

  /**
   * Answers each of a paused run's `pendingApprovals`, from any process, and resolves as `run` does.
   *
   * @example
   * const [call] = paused.pendingApprovals;
   * const run = await coder.continue(paused.runId, [{ callId: call.id, approved: true }]);
   */
  async continue(
    runId: string,
    approvals: readonly (Approval | QuestionAnswers)[],
    options?: { signal?: AbortSignal },
  ): Promise<Run<Output>> {
    const { awaited, check } = await this.#continue(runId, approvals, options?.signal);
    return this.#present(await awaited.finished, check) as Promise<Run<Output>>;
  }

  /** The same, but yields the run's events from `RunContinued` on. */
  async *continueStream(
    runId: string,
    approvals: readonly (Approval | QuestionAnswers)[],
    options?: { signal?: AbortSignal },
  ): AsyncGenerator<RunEvent<Output>> {
    const continued = await this.#continue(runId, approvals, options?.signal);
    yield* this.#follow(continued, continued.afterIndex) as AsyncGenerator<RunEvent<Output>>;
  }

  /**
   * Stores a run, and resolves at once. A server that serves it runs it, or else the first caller of `resume`.
   *
   * @example
   * const { runId } = await coder.submit("Upgrade the linter", { sessionId, userId, idempotencyKey: request.id });
   */
  async submit(message: string, options?: Omit<RunOptions, "signal">): Promise<Run> {
    return this.#present((await submitRun(this.#runner, message, options)).run);
  }

  /**
   * Yields a run's events after `lastEventIndex`, or all of them, and then follows it to its end, whichever process has
   * it. A run that nobody has taken is run here. As in `getRun`, `output` is the answer's JSON.
   */
  async *resume(runId: string, options: ResumeOptions = {}): AsyncGenerator<RunEvent> {
    const { lastEventIndex, signal } = parse(resumeSchema, options, "invalid_request", "The options of resume");
    const { queue, run } = await this.#require(runId);
    const left = new AbortController();
    const leaveOn = signal ? AbortSignal.any([signal, left.signal]) : left.signal;
    const { failed } = queue.attend(run, this.#runner, { owned: false, leaveOn });
    try {
      yield* queue.watch.follow(run, { afterIndex: lastEventIndex, signal: AbortSignal.any([failed, leaveOn]) });
    } finally {
      left.abort();
    }
  }

  /**
   * Sends a message to an open run, whichever process has it, and resolves once that is stored. The model reads it at
   * its next step. One that comes too late becomes the session's next run, which `resume` follows.
   *
   * @example
   * const { steered, runId } = await coder.steer(run.runId, "Use pnpm, not npm");
   */
  async steer(runId: string, message: string, options?: SteerOptions): Promise<SteerReceipt> {
    const receipt = await submitSteer(this.#runner, runId, message, options);
    if (!receipt.steered) {
      const { queue, run } = await this.#require(receipt.runId);
      queue.attend(run, this.#runner, { owned: false, defers: true });
    }
    return receipt;
  }

  /** Cancels a run, whichever process has it, and resolves with it once it is final. One that had ended is unchanged. */
  async cancel(runId: string): Promise<Run> {
    const { queue, run } = await this.#require(runId);
    return this.#present(await queue.cancel(run.runId, this.#runner));
  }

  /**
   * Stops a run, whichever process has it, and resolves with it once it is final. A turn in a sandbox commits what it
   * has done, and completes with `stopReason: "interrupted"`. A run that has nothing to commit is cancelled.
   */
  async interrupt(runId: string): Promise<Run> {
    const { queue, run } = await this.#require(runId);
    return this.#present(await queue.interrupt(run.runId, this.#runner));
  }

  /**
   * Goes on from a failed or cancelled run's draft in a new run, and resolves as `run` does. Without a draft, that
   * begins from the start. A run has one retry: asking again gives the same one.
   *
   * @example
   * if (run.error?.code === "turn_timeout") run = await coder.retry(run.runId);
   */
  async retry(runId: string, options?: RetryOptions): Promise<Run<Output>> {
    const { awaited, check } = await this.#retry(runId, options);
    return this.#present(await awaited.finished, check) as Promise<Run<Output>>;
  }

  /** The same, but yields the new run's events. */
  async *retryStream(runId: string, options?: RetryOptions): AsyncGenerator<RunEvent<Output>> {
    yield* this.#follow(await this.#retry(runId, options)) as AsyncGenerator<RunEvent<Output>>;
  }

  /** One of its runs as it stands now. Its `output` is the answer's JSON, before any transform of a schema. */
  async getRun(runId: string): Promise<Run | undefined> {
    const queue = await this.#runner.db.queue();
    const head = await findRunHead(queue, this.#runner.component, runId);
    const run = head && (await readRun(queue.db, head.runId));
    return run && this.#present(run);
  }

  /**
   * One of a run's `attachments`, as it was sent. It is kept for as long as the session, whatever became of the run.
   *
   * @example
   * const log = await (await coder.getAttachment(run.runId, "build.log")).text();
   */
  async getAttachment(runId: string, name: string): Promise<File> {
    const { queue, run } = await this.#require(runId);
    const found = await findAttachment(queue.db, run.runId, parse(z.string(), name, "invalid_request", "The name"));
    return new File([await readAttachment(queue.db, found, found.sizeBytes)], name, { type: found.mediaType });
  }

  /** A page of a session's runs, each as `getRun` gives it: by default the newest 20. */
  async listRuns(sessionId: string, options: ListRunsOptions = {}): Promise<RunPage> {
    const page = await pageOfRuns(await this.#runner.db.open(), this.#runner.component, sessionId, options);
    for (const run of page.runs) await this.#present(run);
    return page;
  }

  /**
   * Deletes one of its sessions, or all that a user has with it, with their computers, runs, events,
   * checkpoints and child sessions. A running turn is stopped. Resolves with how many sessions there were.
   */
  async deleteSessions(which: { sessionId: string } | { userId: string }): Promise<number> {
    const one = z.strictObject({ sessionId: idSchema }).transform(({ sessionId }) => ({ sessionIds: [sessionId] }));
    const schema = z.union([one, z.strictObject({ userId: idSchema })], "give a sessionId, or a userId");
    return this.#runner.deleteSessions(parse(schema, which, "invalid_request", "deleteSessions"));
  }

  #start(message: unknown, options: unknown): Promise<StartedRun> {
    return prepareRun(this.#runner, { message, options }, async ({ queue, submission, check, signal }) => ({
      queue,
      check,
      awaited: await queue.start(submission, this.#runner.checkingWith(check), signal),
    }));
  }

  async #continue(
    runId: string,
    approvals: unknown,
    signal?: AbortSignal,
  ): Promise<StartedRun & { afterIndex: number }> {
    const { queue, run } = await this.#require(runId);
    const answers = parse(approvalsSchema, approvals, "invalid_request", "The approvals");
    const check = await this.#ownCheckIfAsked(queue, run.runId);
    signal?.throwIfAborted();
    const index = await queue.continue(run.runId, answers);
    const awaited = queue.attend(run, this.#runner, { owned: true, cancelOn: signal });
    return { queue, awaited, check, afterIndex: index - 1 };
  }

  async #retry(runId: string, options: RetryOptions | undefined): Promise<StartedRun> {
    const { queue, run: failed } = await this.#require(runId);
    const { run, created } = await submitRetry(this.#runner, failed.runId, options);
    const awaited = queue.attend(run, this.#runner, { owned: created, cancelOn: options?.signal });
    return { queue, awaited, check: await this.#ownCheckIfAsked(queue, run.runId) };
  }

  /** A run may have been given a schema of its own, of which only the JSON is left. */
  async #ownCheckIfAsked(queue: Queue, runId: string): Promise<OutputCheck | undefined> {
    const check = await this.#runner.ownCheck();
    const asked = check && (await findJob(queue.db, runId))?.request.outputSchema;
    return JSON.stringify(check?.jsonSchema) === JSON.stringify(asked) ? check : undefined;
  }

  async *#follow({ queue, awaited, check }: StartedRun, afterIndex?: number): AsyncGenerator<RunEvent> {
    for await (const event of queue.watch.follow(awaited, { afterIndex, signal: awaited.failed })) {
      if (event.type === "RunCompleted" && check && !event.stopReason) event.output = await check.parse(event.output);
      if (event.type === "RunPaused") awaited.disown();
      yield event;
    }
  }

  async #require(runId: string): Promise<{ queue: Queue; run: RunHead }> {
    const queue = await this.#runner.db.queue();
    const run = await findRunHead(queue, this.#runner.component, runId);
    if (!run) throw runNotFound(runId);
    return { queue, run };
  }

  /** What is stored is JSON. The schema's own parsing, which may give a Date or a class, is for the caller alone. */
  async #present(run: Run, check?: OutputCheck): Promise<Run> {
    const { storeEvents, eventsToSkip } = this.#runner.settings;
    if (check && run.status === "COMPLETED" && !run.stopReason) run.output = await check.parse(run.output);
    if (storeEvents) run.events = await readAllEvents(await this.#runner.db.open(), run, isNoneOf(eventsToSkip));
    return run;
  }
}

/** @internal */
export const isComponent = (value: unknown): boolean => Component.findRunner(value) !== undefined;

/** @internal */
export function runnerOf(component: unknown): Runner {
  const runner = Component.findRunner(component);
  if (runner) return runner;
  throw new TurnholdError(
    "invalid_settings",
    "Expected an agent, a team or a workflow, such as new ClaudeAgent(), of this copy of turnhold.",
  );
}
