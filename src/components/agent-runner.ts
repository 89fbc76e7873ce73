import { randomUUID } from "node:crypto";
import { z } from "zod";
import { PostgresDb } from "../db/postgres-db.js";
import { TurnholdError } from "../protocol/errors.js";
import type { Run } from "../protocol/run.js";
import type { Attempt } from "../runs/attempt.js";
import { type Doomed, deleteSessions } from "../runs/delete-sessions.js";
import type { Executor } from "../runs/executor.js";
import { type Attended, Queue } from "../runs/queue.js";
import { type ComponentKey, componentName, readRun } from "../runs/records.js";
import { currentTrace } from "../runs/steps.js";
import type { Submission } from "../runs/submit.js";
import type { AgentSettings } from "./agent-options.js";
import { type Expectation, expectationOf } from "./expectation.js";
import { compileOutputSchema, type OutputCheck } from "./output-schema.js";
import { CallOrder, parseRun } from "./submission.js";

/** Where and how an agent's turns are carried out. */
export interface Workplace {
  framework: string;
  model?: string | undefined;
  modelProvider?: string;
  sandboxed: boolean;
  execute(attempt: Attempt, expectation: Expectation): Promise<void>;
  /** Rejects with what would make every turn fail. */
  check?(): Promise<void>;
  /** Begins the upkeep that a server does whether or not it has had a turn. */
  watch?(): Promise<void>;
  /** Removes what deleted sessions have left. */
  tidy?(): Promise<void>;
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

  /** Stores a run for any worker to take. */
  submit(message: unknown, options: unknown): Promise<{ run: Run; created: boolean }> {
    return this.#prepare(message, options, (queue, submission) => queue.submit(submission));
  }

  /** Stores a run, and sees it to its end. */
  start(message: unknown, options: unknown): Promise<{ queue: Queue; attended: Attended; check?: OutputCheck }> {
    return this.#prepare(message, options, async (queue, submission, { check, signal }) => ({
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

  async #prepare<Result>(
    message: unknown,
    options: unknown,
    store: (
      queue: Queue,
      submission: Submission,
      run: { check?: OutputCheck; signal?: AbortSignal },
    ) => Promise<Result>,
  ): Promise<Result> {
    const { component, settings } = this;
    const { input, userId, metadata, idempotencyKey, signal, ...given } = parseRun(
      message,
      options,
      settings.maxMessageBytes,
    );
    const sessionId = given.sessionId ?? randomUUID();
    const trace = currentTrace();
    return this.#order.keep(sessionId, async () => {
      const check = await (given.outputSchema ? compileOutputSchema(given.outputSchema) : this.ownCheck());
      const queue = await Queue.of(this.db);
      signal?.throwIfAborted();
      const outputSchema = check?.jsonSchema;
      const request = { input, metadata, outputSchema, idempotencyKey, trace };
      // Not the session that was made up, nor the agent's own schema: a retry sends neither.
      const sent = { input, metadata, sessionId: given.sessionId, outputSchema: given.outputSchema && outputSchema };
      const submission = { runId: randomUUID(), sessionId, userId, component, request, sent };
      return store(queue, { ...submission, serial: true, keepsEvents: settings.storeEvents }, { check, signal });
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
