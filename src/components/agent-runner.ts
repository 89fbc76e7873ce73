import { randomUUID } from "node:crypto";
import { z } from "zod";
import { PostgresDb } from "../db/postgres-db.js";
import { TurnholdError } from "../protocol/errors.js";
import { parse } from "../protocol/parse.js";
import type { Run } from "../protocol/run.js";
import type { Operation } from "../protocol/workspace.js";
import type { Attempt } from "../runs/attempt.js";
import { type Doomed, deleteSessions } from "../runs/delete-sessions.js";
import type { Executor } from "../runs/executor.js";
import { type Attended, Queue } from "../runs/queue.js";
import { type ComponentKey, componentName, readRun } from "../runs/records.js";
import { currentTrace } from "../runs/steps.js";
import type { Submission } from "../runs/submit.js";
import { findTicket } from "../runs/tickets.js";
import { discardUploads, uploadIdsOf } from "../runs/uploads.js";
import { type AgentSettings, approvalsSchema, runOptionsSchema } from "./agent-options.js";
import { type Expectation, expectationOf } from "./expectation.js";
import { compileOutputSchema, type OutputCheck } from "./output-schema.js";
import { CallOrder, parseRun, takeTurn } from "./submission.js";
import type { Intake } from "./workspace-option.js";

/** Where and how an agent's turns are carried out. */
export interface Workplace {
  framework: string;
  model?: string | undefined;
  modelProvider?: string;
  sandboxed: boolean;
  /** Present if its sessions have a workspace. */
  intake?: Intake;
  execute(attempt: Attempt, expectation: Expectation): Promise<void>;
  /** Rejects with what would make every turn fail. */
  check?(): Promise<void>;
  /** Begins the upkeep that a server does whether or not it has had a turn. */
  watch?(): Promise<void>;
  /** Removes what deleted sessions have left. */
  tidy?(): Promise<void>;
}

/** A run that this process waits on. */
export interface Started {
  queue: Queue;
  attended: Attended;
  check?: OutputCheck | undefined;
}

export interface OperationOptions {
  userId?: string | undefined;
  idempotencyKey?: string | undefined;
  signal?: AbortSignal | undefined;
  /** Whether to see the run to its end here, or only to store it. */
  wait: boolean;
}

const MAX_RETRY_DELAY_SECONDS = 3600;

/** For agents on the host that were given no database. */
let embedded: PostgresDb | undefined;

/** An agent as the queue and the server see it. It is kept off the agent, so that no subclass can collide with it. */
export class AgentRunner {
  readonly component: ComponentKey;
  readonly settings: AgentSettings;
  workplace: Workplace;
  /** The agent's own, or its server's. */
  givenDb: PostgresDb | undefined;
  readonly #order = new CallOrder();
  #ownCheck: Promise<OutputCheck> | undefined;

  constructor(id: string, settings: AgentSettings, workplace: Workplace) {
    this.component = { type: "agent", id };
    this.settings = settings;
    this.workplace = workplace;
    this.givenDb = settings.db;
  }

  get db(): PostgresDb {
    if (this.givenDb) return this.givenDb;
    if (this.workplace.sandboxed) {
      throw new TurnholdError(
        "database_required",
        `Agent "${this.component.id}" has a sandbox but no database to commit its turns to. Add db: new PostgresDb({ url }).`,
      );
    }
    embedded ??= new PostgresDb();
    return embedded;
  }

  intake(what: string): Intake {
    if (this.workplace.intake) return this.workplace.intake;
    throw new TurnholdError(
      "invalid_request",
      `${what} needs an agent with a sandbox, and "${this.component.id}" has none.`,
    );
  }

  /** Stores a run for any worker to take. `remote`: the caller came over HTTP. */
  submit(message: unknown, options: unknown, remote = false): Promise<{ run: Run; created: boolean }> {
    return this.#prepare(message, options, remote, (queue, submission) => queue.submit(submission));
  }

  /** Queues an upload or a rewind as a run of the session. `sent` is what a retry must repeat; default: the operation. */
  async operate(
    sessionId: string,
    { input, operation, sent = operation }: { input: string; operation: Operation; sent?: unknown },
    { wait, ...options }: OperationOptions,
  ): Promise<Run> {
    this.intake(operation.kind === "upload" ? "An upload" : "A rewind");
    const { userId, idempotencyKey, signal } = parse(
      runOptionsSchema,
      { ...options, sessionId },
      "invalid_request",
      "The options",
    );
    const request = { input, operation, idempotencyKey, trace: currentTrace() };
    const submission = { ...this.#queued, runId: randomUUID(), sessionId, userId, request, sent: [sessionId, sent] };
    const stored = await this.#order.keep(sessionId, async () => {
      const queue = await Queue.of(this.db);
      signal?.throwIfAborted();
      return wait ? queue.start(submission, this.executor(), signal) : queue.submit(submission);
    });
    return "run" in stored ? stored.run : stored.finished;
  }

  /** Answers a paused run, and sees it to its end or its next pause. */
  async continue(run: Run, approvals: unknown, signal?: AbortSignal): Promise<Started & { afterIndex: number }> {
    const answers = parse(approvalsSchema, approvals, "invalid_request", "The approvals");
    const [queue, check] = await Promise.all([Queue.of(this.db), this.ownCheck()]);
    signal?.throwIfAborted();
    const index = await queue.continue(run.runId, answers);
    const attended = queue.attend(run, this.executor(), { owned: true, cancelOn: signal });
    const own =
      JSON.stringify(check?.jsonSchema) ===
      JSON.stringify((await findTicket(queue.db, run.runId))?.request.outputSchema);
    return { queue, attended, check: own ? check : undefined, afterIndex: index - 1 };
  }

  /** Stores a run, and sees it to its end. */
  start(message: unknown, options: unknown): Promise<Started> {
    return this.#prepare(message, options, false, async (queue, submission, { check, signal }) => ({
      queue,
      check,
      attended: await queue.start(submission, this.executor(check), signal),
    }));
  }

  async find(runId: unknown): Promise<Run | undefined> {
    const { db } = await Queue.of(this.db);
    const id = z.guid().safeParse(runId).data?.toLowerCase();
    const run = id === undefined ? undefined : await readRun(db, id);
    return run?.agentId === this.component.id ? run : undefined;
  }

  async deleteSessions(which: Pick<Doomed, "sessionIds" | "userId">): Promise<number> {
    const deleted = await deleteSessions(await this.db.open(), {
      ...which,
      components: [componentName(this.component)],
    });
    if (deleted > 0) await this.workplace.tidy?.();
    return deleted;
  }

  /** The agent's own `outputSchema`, compiled. */
  ownCheck(): Promise<OutputCheck> | undefined {
    const { outputSchema } = this.settings;
    this.#ownCheck ??= outputSchema && compileOutputSchema(outputSchema);
    return this.#ownCheck;
  }

  executor(runCheck?: OutputCheck): Executor {
    const {
      strictPersistence,
      maxToolOutputBytes,
      retries: count,
      delayBetweenRetries,
      exponentialBackoff,
    } = this.settings;
    const delaySeconds = (retry: number): number =>
      exponentialBackoff
        ? Math.min(delayBetweenRetries * 2 ** (retry - 1), MAX_RETRY_DELAY_SECONDS)
        : delayBetweenRetries;
    return {
      component: this.component,
      contained: this.workplace.sandboxed,
      policy: {
        strictPersistence,
        maxToolOutputBytes,
        retries: count === undefined ? undefined : { count, delaySeconds },
      },
      execute: async (attempt) => {
        const known = [runCheck, await this.ownCheck()];
        await this.workplace.execute(attempt, await expectationOf(attempt.claim.request.outputSchema, known));
      },
    };
  }

  get #queued(): Pick<Submission, "component" | "serial" | "keepsEvents"> {
    return { component: this.component, serial: true, keepsEvents: this.settings.storeEvents };
  }

  async #prepare<Result>(
    message: unknown,
    options: unknown,
    remote: boolean,
    store: (
      queue: Queue,
      submission: Submission,
      run: { check?: OutputCheck; signal?: AbortSignal },
    ) => Promise<Result>,
  ): Promise<Result> {
    const { component, settings } = this;
    const run = parseRun(message, options, settings.maxMessageBytes);
    const { userId, idempotencyKey, signal, sessionId = randomUUID() } = run;
    const intake = (): Intake => this.intake("A workspace");
    const recipient = { agentId: component.id, sessionId, attachments: settings.attachments, intake, remote };
    const trace = currentTrace();
    return this.#order.keep(sessionId, async () => {
      const check = await (run.outputSchema ? compileOutputSchema(run.outputSchema) : this.ownCheck());
      const queue = await Queue.of(this.db);
      const turn = await takeTurn(queue.db, run, recipient);
      try {
        signal?.throwIfAborted();
        const outputSchema = check?.jsonSchema;
        const request = { ...turn.request, outputSchema, idempotencyKey, trace };
        // Not the agent's own schema, which a retry does not send.
        const sent = { ...turn.sent, outputSchema: run.outputSchema && outputSchema };
        return await store(queue, { ...this.#queued, ...turn, sessionId, userId, request, sent }, { check, signal });
      } finally {
        await discardUploads(queue.db, uploadIdsOf(turn.request));
      }
    });
  }
}

const runners = new WeakMap<object, AgentRunner>();

export function attachRunner(agent: object, runner: AgentRunner): AgentRunner {
  runners.set(agent, runner);
  return runner;
}

export function runnerOf(agent: unknown): AgentRunner {
  const runner = runners.get(Object(agent));
  if (runner) return runner;
  throw new TurnholdError(
    "invalid_settings",
    "agents: each must be an agent, such as new ClaudeAgent(), of this copy of turnhold.",
  );
}
