import type { Duplex } from "node:stream";
import { type AttachCall, type AttachOptions, attachToComputer } from "../agents/attach.js";
import { PostgresDb } from "../agents/postgres-db.js";
import type { Runner, RunnerOptions } from "../agents/runner.js";
import { TurnholdError, toFailure } from "../core/errors.js";
import { parse } from "../core/parse.js";
import { Periodic } from "../core/periodic.js";
import { type QueueOptions, type QueueSettings, queueSettingsSchema } from "../core/queue-settings.js";
import type { Session } from "../core/session.js";
import { CheckFailed, type Dependency } from "../queue/dependency.js";
import type { Queue } from "../queue/queue.js";
import { componentName, withoutNulls } from "../queue/records.js";
import { deleteSessions, type SessionFilter } from "../sessions/delete.js";
import { dropEnvironments } from "../sessions/environments.js";
import { Catalog, type Listings } from "./catalog.js";
import { rebuiltRunner } from "./factory/session.js";
import type { ComponentSource } from "./source.js";

export interface ServiceOptions extends Listings {
  /** Default: the components' own. */
  db?: PostgresDb | undefined;
  sources?: readonly ComponentSource[] | undefined;
  /** Replace those of the same name on `db`. */
  queue?: QueueOptions | undefined;
}

const IDLE_CHECK_SECONDS = 60;

/** One queue serves all the components, so they have to agree on the database. */
function sharedDb(given: PostgresDb | undefined, runners: Runner[]): PostgresDb {
  if (given !== undefined && !(given instanceof PostgresDb))
    throw new TurnholdError("invalid_settings", "AgentServer: db must be a PostgresDb.");
  // Asking a sandboxed agent for a database that nobody gave it is what throws `database_required`.
  const db = given ?? runners.find(({ givenDb }) => givenDb)?.givenDb ?? runners.map((runner) => runner.db)[0];
  if (db) return db;
  throw new TurnholdError("database_required", "AgentServer has no database. Add db: new PostgresDb({ url }).");
}

/** Agents that share an engine or an image share its problem too. */
function distinct(errors: unknown[]): TurnholdError[] {
  const failures = new Map(errors.map((error) => toFailure(error)).map((failure) => [failure.message, failure]));
  return [...failures.values()].map(({ code, message }) => new TurnholdError(code, message));
}

/** A replica's components and its worker: all of a server but the HTTP. */
export class Service {
  readonly db: PostgresDb;
  readonly settings: QueueSettings;
  readonly catalog: Catalog;
  /** The agents that are defined in code, whether they are served or only a team's or a workflow's. */
  readonly agents: ReadonlyMap<string, Runner>;
  /** Set by `turnhold serve` before it starts, for the other commands to read. */
  command: { flags: Record<string, unknown>; defaultAgent?: string | undefined } | undefined;
  readonly #runners: Runner[];
  #queue: Queue | undefined;
  #idleExpiry: Periodic | undefined;
  #drained = false;

  constructor({ db, sources = [], queue, ...listings }: ServiceOptions) {
    this.catalog = new Catalog(listings, sources, () => this.db);
    const { runners, defined } = this.catalog;
    this.#runners = [...new Set([...runners, ...runners.flatMap(({ family }) => family)])];
    this.db = sharedDb(db ?? this.catalog.sources.find((source) => source.db)?.db, this.#runners);
    const overrides = { ...this.db.queueSettings, ...withoutNulls<QueueOptions>(queue ?? {}) };
    this.settings = parse(queueSettingsSchema, overrides, "invalid_settings", "AgentServer: queue");
    for (const runner of runners) runner.share(this.db);
    for (const source of this.catalog.sources) source.attach?.(this.db, defined);
    const agents = new Map<string, Runner>();
    for (const runner of this.#runners) {
      const { type, id } = runner.component;
      if (type === "agent" && !agents.has(id)) agents.set(id, runner);
    }
    this.agents = agents;
  }

  get #maintained(): Pick<RunnerOptions, "check" | "watch" | "tidy">[] {
    return [...this.#runners.map(({ options }) => options), ...this.catalog.sources];
  }

  /** The engines and stores that it was configured with, and whether each is up. Empty until it has started. */
  get dependencies(): { dependency: Dependency; up: boolean }[] {
    const outages = this.#queue?.outages;
    return outages?.declared.map((dependency) => ({ dependency, up: !outages.among([dependency]) })) ?? [];
  }

  async queue(): Promise<Queue> {
    // Opened each time, which is what refuses a closed database.
    this.#queue = (await this.db.runtime(this.#queue ? undefined : this.settings)).queue;
    return this.#queue;
  }

  /** What stands in the way of serving, each with its remedy. */
  async problems({ database = true }: { database?: boolean } = {}): Promise<TurnholdError[]> {
    return distinct(await this.#check(database));
  }

  async #check(database: boolean): Promise<unknown[]> {
    const checks = await Promise.allSettled([
      database && this.db.open(),
      ...this.#runners.map((runner) => runner.ownCheck()),
      ...this.#maintained.map((it) => it.check?.()),
    ]);
    return checks.flatMap((check) => (check.status === "rejected" ? [check.reason] : []));
  }

  /** An outage does not keep a server from starting: it serves what it can, and the rest when that is over. */
  async #isOutage(failures: unknown[], mayRepeat = true): Promise<boolean> {
    if (!failures.every((failure) => failure instanceof CheckFailed)) return false;
    const { outages } = await this.queue();
    const suspects = failures.flatMap(({ dependencies }) => dependencies);
    const found = await Promise.all(suspects.map((it) => outages.verify(it)));
    if (found.includes("broken")) return false;
    // What answers now may have been coming up during the check, or may fail the check for another reason.
    return !found.includes("up") || (mayRepeat && this.#isOutage(await this.#check(true), false));
  }

  async start(): Promise<void> {
    const failures = await this.#check(true);
    const problems = (await this.#isOutage(failures)) ? [] : distinct(failures);
    if (problems[0]) throw new TurnholdError(problems[0].code, problems.map(({ message }) => message).join("\n"));
    const queue = await this.queue();
    const runtime = await this.db.runtime();
    await Promise.all(this.#maintained.map((it) => it.watch?.()));
    if (this.#drained) return;
    const { served, defined, sources } = this.catalog;
    queue.worker.serve(served);

    const idleSeconds = this.settings.sessionIdleSeconds;
    if (idleSeconds === 0 || this.#idleExpiry) return;
    const which = { components: defined.map(componentName), servedBy: sources.flatMap(({ servedBy }) => servedBy) };
    const expiry = new Periodic("delete idle sessions", Math.min(IDLE_CHECK_SECONDS, idleSeconds), () =>
      deleteSessions(queue.db, { ...which, idleSeconds }),
    );
    this.#idleExpiry = expiry;
    runtime.onClose(() => expiry.stop());
  }

  /** Claims no more, gives running turns `stopTimeoutSeconds`, and leaves none of them as RUNNING. */
  async drain(): Promise<void> {
    this.#drained = true;
    await Promise.all([
      this.#queue?.worker.drain(this.settings.stopTimeoutSeconds, this.catalog.served),
      this.#idleExpiry?.stop(),
    ]);
  }

  /** A stream to the computer of a session whose caller has been let in. See {@link attachToComputer}. */
  attach(
    session: Pick<Session, "sessionId" | "userId" | "componentType" | "componentId">,
    call: AttachCall,
    options: AttachOptions,
  ): Promise<Duplex | undefined> {
    const { sessionId, userId, componentType, componentId = "" } = session;
    const runner = async (): Promise<Runner> => {
      const standing = componentType === "agent" ? this.agents.get(componentId) : undefined;
      const found = standing ?? (await rebuiltRunner(this, sessionId));
      if (found) return found;
      throw new TurnholdError(
        "invalid_request",
        "This needs the session's agent to have a sandbox and be served here.",
      );
    };
    return attachToComputer(this.db, { sessionId, userId, runner }, call, options);
  }

  /** With their computers, runs, events and checkpoints. Resolves with how many there were. */
  async deleteSessions(which: Pick<SessionFilter, "sessionIds" | "userId">): Promise<number> {
    if (!which.sessionIds && which.userId === undefined) {
      throw new TurnholdError("invalid_request", "Name the sessions to delete, or their user.");
    }
    return this.#tidyAfter(await deleteSessions(await this.db.open(), which));
  }

  /** With a `userId`, only if it is that user's own. False if there was none. */
  async dropEnvironment(environmentId: string, userId: string | undefined): Promise<boolean> {
    return (await this.#tidyAfter(await dropEnvironments(await this.db.open(), { environmentId, userId }))) > 0;
  }

  async #tidyAfter(deleted: number): Promise<number> {
    if (deleted > 0) for (const it of this.#maintained) await it.tidy?.();
    return deleted;
  }
}
