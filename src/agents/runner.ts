import { TurnholdError } from "../core/errors.js";
import { asUuid } from "../core/ids.js";
import type { ComponentType, Run } from "../core/run.js";
import type { Operation } from "../core/workspace.js";
import { PostgresDb } from "../db/postgres-db.js";
import type { Executor } from "../queue/executor.js";
import { Queue } from "../queue/queue.js";
import { type ComponentKey, componentName, readRun } from "../queue/records.js";
import { type RunHead, readRunHead } from "../queue/run-heads.js";
import { deleteSessions, type SessionFilter } from "../sessions/delete.js";
import { compileOutputSchema, type OutputCheck } from "../turn/output-check.js";
import type { AgentSettings } from "./agent-options.js";
import { executorOf } from "./executor.js";
import type { Intake } from "./inputs/workspace-option.js";
import { type Origin, prepareOperation, prepareRun } from "./submission.js";
import type { Workplace } from "./workplace.js";

export interface OperationOptions {
  userId?: string | undefined;
  idempotencyKey?: string | undefined;
  signal?: AbortSignal | undefined;
  /** Refuses with `session_not_found` rather than create the session. */
  requireSession?: boolean | undefined;
  /** Whether to see the run to its end here, or only to store it. */
  wait: boolean;
}

/** For components on the host that were given no database. */
let embedded: PostgresDb | undefined;

/** A component as the queue and the server see it. It is kept off the component, so that no subclass can collide with it. */
export class Runner {
  readonly component: ComponentKey;
  readonly settings: AgentSettings;
  workplace: Workplace;
  /** The component's own, or its parent's or its server's. */
  givenDb: PostgresDb | undefined;
  /** For a component that a source has built: what its runs are stamped with. */
  origin: Origin | undefined;
  /** For a member that its server does not list: the key under which that server takes its uploads and rewinds. */
  operationsServedBy: string | undefined;
  #ownCheck: Promise<OutputCheck> | undefined;

  constructor(id: string, settings: AgentSettings, workplace: Workplace, type: ComponentType = "agent") {
    this.component = { type, id };
    this.settings = settings;
    this.workplace = workplace;
    this.givenDb = settings.db;
  }

  /** Itself, its members and theirs, each once. */
  get family(): Runner[] {
    return [...new Set([this, ...(this.workplace.members ?? []).flatMap((member) => runnerOf(member).family)])];
  }

  get db(): PostgresDb {
    const given = this.givenDb ?? this.family.find(({ givenDb }) => givenDb)?.givenDb;
    if (given) return given;
    const sandboxed = this.family.find(({ workplace }) => workplace.sandboxed);
    if (sandboxed) {
      throw new TurnholdError(
        "database_required",
        `Agent "${sandboxed.component.id}" has a sandbox but no database to commit its turns to. Add db: new PostgresDb({ url }).`,
      );
    }
    embedded ??= new PostgresDb();
    return embedded;
  }

  /** Gives it and its members the database of their parent or their server. */
  share(db: PostgresDb): void {
    const { family } = this;
    const stray = family.find(({ givenDb }) => givenDb && givenDb !== db)?.component;
    if (stray) {
      const remedy = "Give a server, a team or a workflow and all that it runs the same one.";
      throw new TurnholdError("invalid_settings", `The ${stray.type} "${stray.id}" has a db of its own. ${remedy}`);
    }
    for (const runner of family) runner.givenDb = db;
  }

  /** The same component under the id that a source was asked for. The original is left as it is, since it may be shared. */
  as(id: string, origin?: Origin): Runner {
    const view = new Runner(id, this.settings, this.workplace, this.component.type);
    view.givenDb = this.givenDb;
    view.origin = origin;
    view.#ownCheck = this.#ownCheck;
    return view;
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
    return prepareRun(this, { message, options, remote }, async ({ queue, submission }) => {
      const { run, created } = await queue.submit(submission);
      // A server reads the rest of an earlier run only as it sends it.
      return { run: created || remote ? run : await queue.read(run.runId), created };
    });
  }

  /** Queues an upload or a rewind as a run of the session. `sent` is what a retry must repeat; default: the operation. */
  async operate(
    sessionId: string,
    what: { input: string; operation: Operation; sent?: unknown },
    { wait, ...options }: OperationOptions,
  ): Promise<Run> {
    this.intake(what.operation.kind === "upload" ? "An upload" : "A rewind");
    const stored = await prepareOperation(
      this,
      what,
      { ...options, sessionId },
      async ({ queue, submission, signal }) =>
        wait
          ? queue.start(submission, this.executor(), signal)
          : queue.submit({ ...submission, servedBy: submission.servedBy ?? this.operationsServedBy }),
    );
    return "run" in stored ? stored.run : stored.finished;
  }

  async find(runId: unknown): Promise<Run | undefined> {
    const queue = await Queue.of(this.db);
    const head = await findRunHead(queue, this.component, runId);
    return head && readRun(queue.db, head.runId);
  }

  async deleteSessions(which: Pick<SessionFilter, "sessionIds" | "userId">): Promise<number> {
    const components = [componentName(this.component)];
    const deleted = await deleteSessions(await this.db.open(), { ...which, components });
    if (deleted === 0) return 0;
    this.share(this.db);
    for (const { workplace } of this.family) await workplace.tidy?.();
    return deleted;
  }

  executor(runCheck?: OutputCheck): Executor {
    return executorOf(this, runCheck);
  }

  /** The component's own `outputSchema`, compiled. */
  ownCheck(): Promise<OutputCheck> | undefined {
    const { outputSchema } = this.settings;
    this.#ownCheck ??= outputSchema && compileOutputSchema(outputSchema);
    return this.#ownCheck;
  }
}

/** Another component's run is as good as none. */
export async function findRunHead(
  { db }: Queue,
  { type, id }: ComponentKey,
  runId: unknown,
): Promise<RunHead | undefined> {
  const guid = asUuid(runId);
  const run = guid === undefined ? undefined : await readRunHead(db, guid);
  return run?.componentType === type && run.componentId === id ? run : undefined;
}

const runners = new WeakMap<object, Runner>();

export function attachRunner(component: object, runner: Runner): Runner {
  runners.set(component, runner);
  return runner;
}

export const isComponent = (value: unknown): boolean => runners.has(Object(value));

export function runnerOf(component: unknown): Runner {
  const runner = runners.get(Object(component));
  if (runner) return runner;
  throw new TurnholdError(
    "invalid_settings",
    "Expected an agent, a team or a workflow, such as new ClaudeAgent(), of this copy of turnhold.",
  );
}
