import { PostgresDb } from "../db/postgres-db.js";
import { TurnholdError, toFailure } from "../protocol/errors.js";
import { parse } from "../protocol/parse.js";
import { type QueueOptions, type QueueSettings, queueSettingsSchema } from "../protocol/queue-settings.js";
import type { Run } from "../protocol/run.js";
import { type Doomed, deleteSessions } from "../runs/delete-sessions.js";
import { Periodic } from "../runs/periodic.js";
import { Queue } from "../runs/queue.js";
import { componentName, withoutNulls } from "../runs/records.js";
import type { RunOptions } from "./agent-options.js";
import { type AgentRunner, type OperationOptions, runnerOf } from "./agent-runner.js";
import type { ExternalAgent } from "./external-agent.js";
import { type FileUpload, uploadFiles } from "./upload.js";

export interface ServiceOptions {
  /** Default: the agents' own. */
  db?: PostgresDb | undefined;
  agents: readonly ExternalAgent[];
  /** Replace those of the same name on `db`. */
  queue?: QueueOptions | undefined;
}

export interface ServedAgent {
  id: string;
  name: string;
  description: string | undefined;
  framework: string;
  model?: string | undefined;
  modelProvider?: string | undefined;
  sandboxed: boolean;
  maxMessageBytes: number;
  submit(message: string, options: Omit<RunOptions, "signal">): Promise<{ run: Run; created: boolean }>;
  upload(sessionId: string, files: FileUpload[], options: OperationOptions): Promise<Run>;
  getRun(runId: string): Promise<Run | undefined>;
}

const IDLE_CHECK_SECONDS = 60;

function served(agent: ExternalAgent, runner: AgentRunner): ServedAgent {
  const { framework, model, modelProvider, sandboxed } = runner.workplace;
  return {
    ...{ id: agent.id, name: agent.name, description: agent.description, framework, model, modelProvider, sandboxed },
    maxMessageBytes: runner.settings.maxMessageBytes,
    submit: (message, options) => runner.submit(message, options, true),
    upload: (sessionId, files, options) => uploadFiles(runner, sessionId, files, options),
    getRun: (runId) => runner.find(runId),
  };
}

function refuse(problem: string): never {
  throw new TurnholdError("invalid_settings", `AgentServer: ${problem}`);
}

/** One queue serves all the agents, so they have to agree on the database. */
function sharedDb(given: PostgresDb | undefined, runners: AgentRunner[]): PostgresDb | undefined {
  if (given !== undefined && !(given instanceof PostgresDb)) refuse("db must be a PostgresDb.");
  const db = given ?? runners.find(({ givenDb }) => givenDb)?.givenDb;
  const stray = runners.find(({ givenDb }) => givenDb && givenDb !== db);
  if (stray)
    refuse(`agent "${stray.component.id}" has a db of its own. Give the server and all its agents the same one.`);
  return db;
}

/** A replica's agents and its worker: all of a server but the HTTP. */
export class Service {
  readonly db: PostgresDb;
  readonly settings: QueueSettings;
  readonly agents: ReadonlyMap<string, ServedAgent>;
  readonly #runners: AgentRunner[];
  #queue: Queue | undefined;
  #idleExpiry: Periodic | undefined;
  #drained = false;

  constructor({ db, agents, queue }: ServiceOptions) {
    if (!Array.isArray(agents) || agents.length === 0) refuse("agents must list at least one agent.");
    this.#runners = agents.map(runnerOf);
    this.agents = new Map(agents.map((agent) => [agent.id, served(agent, runnerOf(agent))]));
    const twice = agents.find(({ id }, index) => agents.findIndex((other) => other.id === id) < index);
    if (twice) refuse(`two agents have the id "${twice.id}". Give each its own.`);

    // Asking a sandboxed agent for a database that nobody gave it is what throws `database_required`.
    this.db = sharedDb(db, this.#runners) ?? (this.#runners.map((runner) => runner.db)[0] as PostgresDb);
    const overrides = { ...this.db.queueSettings, ...withoutNulls<QueueOptions>(queue ?? {}) };
    this.settings = parse(queueSettingsSchema, overrides, "invalid_settings", "AgentServer: queue");
    for (const runner of this.#runners) runner.givenDb = this.db;
  }

  async queue(): Promise<Queue> {
    // Opened each time, which is what refuses a closed database.
    this.#queue = await Queue.of(this.db, this.#queue ? undefined : this.settings);
    return this.#queue;
  }

  /** What stands in the way of serving, each with its remedy. */
  async problems({ database = true }: { database?: boolean } = {}): Promise<TurnholdError[]> {
    const checks = await Promise.allSettled([
      database && this.db.open(),
      ...this.#runners.flatMap((runner) => [runner.ownCheck(), runner.workplace.check?.()]),
    ]);
    const failures = checks.flatMap((check) => (check.status === "rejected" ? [toFailure(check.reason)] : []));
    // Agents that share an engine or an image share its problem too.
    const distinct = new Map(failures.map((failure) => [failure.message, failure]));
    return [...distinct.values()].map(({ code, message }) => new TurnholdError(code, message));
  }

  async start(): Promise<void> {
    const problems = await this.problems();
    if (problems[0]) throw new TurnholdError(problems[0].code, problems.map(({ message }) => message).join("\n"));
    const queue = await this.queue();
    await Promise.all(this.#runners.map(({ workplace }) => workplace.watch?.()));
    if (this.#drained) return;
    queue.worker.serve(this.#runners.map((runner) => runner.executor()));

    const idleSeconds = this.settings.sessionIdleSeconds;
    if (idleSeconds === 0 || this.#idleExpiry) return;
    const components = this.#runners.map(({ component }) => componentName(component));
    const expiry = new Periodic("delete idle sessions", Math.min(IDLE_CHECK_SECONDS, idleSeconds), () =>
      deleteSessions(queue.db, { components, idleSeconds }),
    );
    this.#idleExpiry = expiry;
    this.db.onClose(() => expiry.stop());
  }

  /** Claims no more, gives running turns `stopTimeoutSeconds`, and leaves none of them as RUNNING. */
  async drain(): Promise<void> {
    this.#drained = true;
    const executors = this.#runners.map((runner) => runner.executor());
    await Promise.all([
      this.#queue?.worker.drain(this.settings.stopTimeoutSeconds, executors),
      this.#idleExpiry?.stop(),
    ]);
  }

  /** With their computers, runs, events and checkpoints. Resolves with how many there were. */
  async deleteSessions(which: Pick<Doomed, "sessionIds" | "userId">): Promise<number> {
    if (!which.sessionIds && which.userId === undefined) {
      throw new TurnholdError("invalid_request", "Name the sessions to delete, or their user.");
    }
    const deleted = await deleteSessions(await this.db.open(), which);
    if (deleted > 0) for (const { workplace } of this.#runners) await workplace.tidy?.();
    return deleted;
  }
}
