import type { PostgresDb } from "../../agents/postgres-db.js";
import { hasCode, messageOf, toFailure } from "../../core/errors.js";
import { isFinal, type PendingApproval } from "../../core/run.js";
import type { StepInfo, StepResult } from "../../core/step.js";
import type { Attempt } from "../../queue/attempt.js";
import type { CancelledByDenial } from "../../queue/denials.js";
import { cancelled } from "../../queue/lease.js";
import { StepRoom } from "../../queue/step-room.js";
import { commit } from "../../turn/commit.js";
import { acceptAnswer, type OutputCheck } from "../../turn/output-check.js";
import { stepTypeOf } from "../../wire/steps.js";
import { type ChildRequest, runChild } from "../child.js";
import { FunctionCalls, stepFailed } from "./calls.js";
import type { ParsedStep } from "./parse-steps.js";
import { infoAt, type Position, passedOn, type StepAnswer } from "./position.js";
import type { ApprovalStep, ComponentStep, FromContext, FunctionStep, StepContext } from "./steps.js";

/** A step waits for an answer, and so do all that hold it. */
const WAITS = Symbol("waits");

type OrWaits<Result> = Promise<Result | typeof WAITS>;

/** A result is copied into events and the run, so it is bounded as a run's tool outputs are. */
const MAX_RESULT_CHARACTERS = 16 * 2 ** 20;

/** One attempt's way through a workflow's steps. It passes over what the journal has, and so resumes where the last left. */
export class WorkflowTurn {
  /** Those of the approval steps that it has stopped at. */
  readonly #questions: PendingApproval[] = [];
  /** Those of them whose denial cancels the run. */
  readonly #cancelledByDenialOf: StepResult[] = [];
  readonly #calls: FunctionCalls;
  readonly #room: StepRoom;
  readonly #db: PostgresDb;
  readonly #attempt: Attempt;
  #failed = false;

  constructor(db: PostgresDb, attempt: Attempt) {
    this.#db = db;
    this.#attempt = attempt;
    this.#calls = new FunctionCalls(attempt);
    this.#room = new StepRoom(attempt);
  }

  async run(steps: ParsedStep[], output: OutputCheck | undefined): Promise<void> {
    const attempt = this.#attempt;
    const start: Position = {
      within: undefined,
      previous: { content: attempt.claim.request.input },
      results: new Map(),
    };
    try {
      const answer = await attempt
        .step("steps", () => this.#sequence(steps, start))
        .catch(async (error: unknown) => {
          await this.#calls.halt(error);
          throw error;
        });
      if (answer === WAITS) {
        const saved: CancelledByDenial = { cancelledByDenialOf: this.#cancelledByDenialOf };
        await commit(attempt, { pendingApprovals: this.#questions, saved });
      } else {
        await commit(attempt, { result: output ? await acceptAnswer(answer, output) : { ...answer, metadata: {} } });
      }
    } finally {
      this.#room.release();
    }
  }

  async #sequence(steps: ParsedStep[], from: Position): OrWaits<StepAnswer> {
    const at = { ...from };
    for (const [index, step] of steps.entries()) {
      const result = await this.#step(step, index, at);
      if (result === WAITS) return WAITS;
      at.previous = result;
    }
    return passedOn(at);
  }

  async #step(step: ParsedStep, index: number, at: Position): OrWaits<StepResult> {
    const info = infoAt(at, step.name, step.kind, index);
    const result = await this.#once(info, at, () => this.#perform(step, info, at));
    if (result === WAITS || step.kind !== "approval" || result.approved || step.onDenied === "continue") return result;
    // A denial cancels as it is given, unless the step was one that goes on when it asked, and has been changed since.
    await this.#db.runningQueue.requestCancel(this.#attempt.claim.runId);
    this.#attempt.abort(cancelled());
    throw this.#attempt.signal.reason;
  }

  async #once(info: StepInfo, at: Position, perform: () => OrWaits<StepAnswer>): OrWaits<StepResult> {
    const attempt = this.#attempt;
    this.#calls.signal.throwIfAborted();
    let result = await attempt.journal.get<StepResult>(`step ${info.id}`);
    if (result) {
      const inner = stepTypeOf(info.kind) === "Step" ? [] : await attempt.journal.steps(`${info.id}/`);
      for (const step of inner) this.#remember(at, step);
    } else {
      attempt.report.openSteps.set(info.id, info);
      await attempt.report.announceOnce({ type: "StepStarted", step: info }, `started ${info.id}`);
      const answer = await perform()
        .then<StepAnswer | typeof WAITS>((given) => (given === WAITS ? WAITS : this.#admit(info, given)))
        .catch((error: unknown) => this.#fail(info, error));
      if (answer === WAITS) return WAITS;
      const { runId, sessionId } = attempt.claim;
      result = await this.#calls.store({ ...info, runId, sessionId, ...answer });
      attempt.report.openSteps.delete(info.id);
    }
    await attempt.report.announceOnce({ type: "StepCompleted", step: result }, `completed ${info.id}`);
    this.#remember(at, result);
    return result;
  }

  #remember({ results }: Position, result: StepResult): void {
    if (result.kind !== "iteration") results.set(result.name, result);
    if (result.kind === "loop" && result.met === false)
      this.#attempt.report.warn(`The loop "${result.name}" ran out of rounds before its condition was met.`);
  }

  async #admit(info: StepInfo, answer: StepAnswer): Promise<StepAnswer> {
    const refusal = await this.#room.take(answer.content.length + (JSON.stringify(answer.output)?.length ?? 0));
    if (!refusal) return answer;
    this.#attempt.report.forgoRetries();
    throw stepFailed(info, refusal);
  }

  /** Only the step that failed says so, and not those around or beside it. */
  async #fail(step: StepInfo, error: unknown): Promise<never> {
    if (hasCode(error, "step_failed") && !this.#failed && !this.#calls.signal.aborted) {
      this.#failed = true;
      const failure = toFailure(error);
      this.#attempt.report.openSteps.set(step.id, { ...step, error: failure });
      await this.#attempt.report.announce({ type: "StepError", step, error: failure });
    }
    throw error;
  }

  #perform(step: ParsedStep, info: StepInfo, at: Position): OrWaits<StepAnswer> {
    const inside = { ...at, within: info };
    switch (step.kind) {
      case "function":
        return this.#call(step, info, at);
      case "approval":
        return this.#ask(step, info, at);
      case "sequence":
        return this.#sequence(step.steps, inside);
      case "parallel":
        return this.#parallel(step.steps, inside);
      case "condition":
        return this.#decide(info, at, step.if).then(async (met) => {
          const answer = await this.#sequence(met ? step.steps : step.else, inside);
          return answer === WAITS ? WAITS : { ...answer, met };
        });
      case "loop":
        return this.#loop(step, inside);
      default:
        return this.#delegate(step, info, at);
    }
  }

  #decide(info: StepInfo, at: Position, test: (context: StepContext) => boolean | Promise<boolean>): Promise<boolean> {
    return this.#attempt.journal.once(`decision ${info.id}`, async () =>
      Boolean(await this.#calls.evaluate(info, at, test)),
    );
  }

  async #parallel(steps: ParsedStep[], at: Position): OrWaits<StepAnswer> {
    const branches = steps.map(async (step, index) => {
      const results = new Map(at.results);
      return { result: await this.#step(step, index, { ...at, results }), results } as const;
    });
    const [before, sections] = [new Map(at.results), [] as string[]];
    for (const { result, results } of await Promise.all(branches)) {
      if (result === WAITS) return WAITS;
      for (const [name, latest] of results) if (latest !== before.get(name)) at.results.set(name, latest);
      sections.push(`## ${result.name}\n\n${result.content}`);
    }
    return { content: sections.join("\n\n") };
  }

  async #loop({ steps, until, maxIterations }: ParsedStep & { kind: "loop" }, from: Position): OrWaits<StepAnswer> {
    const at = { ...from };
    let met = false;
    for (let index = 0; index < maxIterations && !met; index++) {
      const within = infoAt(at, String(index + 1), "iteration", index);
      const round = await this.#once(within, at, () => this.#sequence(steps, { ...at, within }));
      if (round === WAITS) return WAITS;
      at.previous = round;
      met = until !== undefined && (await this.#decide(within, { ...at, within }, until));
    }
    return { ...passedOn(at), met: until && met };
  }

  async #call({ run, repeatable }: FunctionStep, info: StepInfo, at: Position): Promise<StepAnswer> {
    if (!repeatable) await this.#calls.beforeEffects(info);
    const value = await this.#calls.evaluate<unknown>(info, at, run);
    if (value === undefined) return passedOn(at);
    const content = typeof value === "string" ? value : asJson(info, value);
    if (content.length > MAX_RESULT_CHARACTERS)
      throw stepFailed(info, "it returned over 16 MiB. Store that elsewhere, and return where.");
    return typeof value === "string" ? { content } : { content, output: value };
  }

  async #ask({ approval, onDenied }: ApprovalStep, step: StepInfo, at: Position): OrWaits<StepAnswer> {
    const { claim, journal } = this.#attempt;
    const message = await journal.once(`question ${step.id}`, () => this.#text(step, at, approval, "approval"));
    const asked = { ...passedOn(at), question: message };
    const answer = claim.answers?.find(({ callId }) => callId === step.id);
    if (answer) return { ...asked, approved: answer.approved, note: answer.note };
    this.#attempt.report.openSteps.set(step.id, { ...step, question: message });
    if (onDenied !== "continue") {
      const { runId, sessionId } = claim;
      this.#cancelledByDenialOf.push({ ...step, runId, sessionId, ...(await this.#admit(step, asked)) });
    }
    await this.#attempt.report.announceOnce({ type: "StepPaused", step, message }, `paused ${step.id}`);
    this.#questions.push({ id: step.id, name: step.name, args: { message }, step });
    return WAITS;
  }

  async #delegate(step: ComponentStep, info: StepInfo, at: Position): OrWaits<StepAnswer> {
    const { run: component, session, outputSchema } = step;
    const isFirst = at.previous.content === this.#attempt.claim.request.input;
    const { input = at.previous.content, files = isFirst ? ({ attachments }) => attachments() : [] } = step;
    const request = async (): Promise<ChildRequest> => ({
      input: await this.#text(info, at, input, "input"),
      files: await this.#calls.evaluate(info, at, files),
      workspace: await this.#calls.evaluate(info, at, step.workspace),
    });
    const call = { key: info.id, step: info, session, outputSchema, request };
    const run = await runChild(this.#db, this.#attempt, component, call).catch((error: unknown) => {
      const wasRefused = hasCode(error, "invalid_request", "source_unavailable", "checkpoint_too_large");
      throw wasRefused ? stepFailed(info, error.message, error) : error;
    });
    if (!isFinal(run.status)) return WAITS;
    const { content, output, runId, sessionId, componentName, usage, error } = run;
    if (run.status === "COMPLETED" && !run.stopReason)
      return { content, output, runId, sessionId, componentName, usage };
    // The child has had its own attempts, and another of the workflow's would only find it as it is.
    this.#attempt.report.forgoRetries();
    const ending = error ? `failed with ${error.code}. ${error.message}` : `was ${run.stopReason ?? "cancelled"}.`;
    throw stepFailed(info, `the run of ${component.type} "${component.id}" ${ending}`);
  }

  async #text(info: StepInfo, at: Position, given: FromContext<string>, field: string): Promise<string> {
    const text: unknown = await this.#calls.evaluate(info, at, given);
    if (typeof text === "string" && /\S/.test(text)) return text;
    throw stepFailed(
      info,
      `its ${field} is ${typeof text === "string" ? "empty" : "not text"}. Give it one that has some.`,
    );
  }
}

function asJson(info: StepInfo, value: unknown): string {
  try {
    const json: string | undefined = JSON.stringify(value);
    if (json === undefined) throw new TypeError(`it is a ${typeof value}`);
    return json;
  } catch (error) {
    throw stepFailed(info, `what it returned cannot be stored (${messageOf(error)}). Return JSON.`);
  }
}
