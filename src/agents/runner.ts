import type { CheckpointOptions } from "../checkpoint/checkpoints.js";
import { TurnholdError } from "../core/errors.js";
import { asUuid } from "../core/ids.js";
import type { ComponentType } from "../core/run.js";
import type { ServiceDefinitions } from "../core/service.js";
import type { Attempt } from "../queue/attempt.js";
import type { Dependency } from "../queue/dependency.js";
import type { Executor } from "../queue/executor.js";
import type { Queue } from "../queue/queue.js";
import { type ComponentKey, componentName, type RunHead, readRunHead } from "../queue/records.js";
import type { AttemptPolicy } from "../queue/retry.js";
import type { Submission } from "../queue/submit.js";
import { deleteSessions, type SessionFilter } from "../sessions/delete.js";
import { checkFor, compileOutputSchema, type OutputCheck } from "../turn/output-check.js";
import type { SandboxedAgent } from "../turn/sandboxed-agent.js";
import type { ComponentInfo } from "../wire/discovery.js";
import type { AgentSettings } from "./agent-options.js";
import { checkOffer, type SupportedChoices } from "./choices.js";
import type { WorkspaceRules } from "./inputs/workspace-option.js";
import { PostgresDb } from "./postgres-db.js";

/** How a run of a component that is not defined in code finds it again, on any replica. */
export interface Origin {
  servedBy: string;
  /** JSON, which the source is given back when the run is claimed. */
  scope: unknown;
  /** What the caller sent to choose the component. A retry must send the same. */
  sent?: unknown;
  factoryInput?: Submission["factoryInput"];
  /** Added to the run's own. */
  metadata?: Record<string, unknown> | undefined;
  /** The new session that the source was told of, for a caller who named none. */
  sessionId?: string | undefined;
}

/** What sets one kind of component apart: what discovery shows of it, and how its runs are carried out. */
export interface RunnerOptions {
  info: Pick<ComponentInfo, "framework" | "model" | "modelProvider" | "details" | "choices" | "steerable">;
  /** Present if it has a sandbox, and so its sessions a workspace. */
  sandbox?: WorkspaceRules & { checkpoints: CheckpointOptions; hasCommitHook: boolean; services?: ServiceDefinitions };
  /** Present if this process has all that its computers need. */
  inSandbox?(): Promise<SandboxedAgent>;
  supports?: SupportedChoices;
  /** It calls `markTouchedOutside` before anything that cannot be undone. */
  contained: boolean;
  /** False lets `queuePerSession: false` run a session's runs side by side. */
  serial: boolean;
  /** The components that it may run as children. */
  members?: readonly Runner[];
  /** The engine and the store that its own runs use. */
  needs?: readonly Dependency[];
  execute(attempt: Attempt, output: OutputCheck | undefined): Promise<void>;
  /** Rejects with what would make every turn fail. */
  check?(): Promise<void>;
  /** Begins the upkeep that a server does whether or not it has had a turn. */
  watch?(): Promise<void>;
  /** Removes what deleted sessions have left. */
  tidy?(): Promise<void>;
}

const MAX_RETRY_DELAY_SECONDS = 3600;

/** For components on the host that were given no database. */
let embedded: PostgresDb | undefined;

/** A component as the queue and the server see it. It is kept off the component, so that no subclass can collide with it. */
export class Runner implements Executor {
  readonly component: ComponentKey;
  readonly settings: AgentSettings;
  readonly options: RunnerOptions;
  /** The component's own, or its parent's or its server's. */
  givenDb: PostgresDb | undefined;
  /** For a component that a source has built: what its runs are stamped with. */
  origin: Origin | undefined;
  /** For a member that its server does not list: the key under which that server takes its uploads and rewinds. */
  operationsServedBy: string | undefined;
  #ownCheck: Promise<OutputCheck> | undefined;

  constructor(id: string, settings: AgentSettings, options: RunnerOptions, type: ComponentType = "agent") {
    checkOffer(options.info.choices, id, options.supports);
    this.component = { type, id };
    this.settings = settings;
    this.options = options;
    this.givenDb = settings.db;
  }

  get contained(): boolean {
    return this.options.contained;
  }

  /** A member runs in the process that has its parent, so a parent needs all that its members do. */
  get needs(): Dependency[] {
    return this.family.flatMap(({ options }) => options.needs ?? []);
  }

  get policy(): AttemptPolicy {
    const { strictPersistence, maxToolOutputBytes, retries: count, delayBetweenRetries: delaySeconds } = this.settings;
    const maxDelaySeconds = this.settings.exponentialBackoff ? MAX_RETRY_DELAY_SECONDS : delaySeconds;
    const retries = count === undefined ? undefined : { count, delaySeconds, maxDelaySeconds };
    return { strictPersistence, maxToolOutputBytes, retries };
  }

  /** `runCheck` is the schema that a caller in this process gave the run. */
  async execute(attempt: Attempt, runCheck?: OutputCheck): Promise<void> {
    const known = [runCheck, await this.ownCheck()];
    await this.options.execute(attempt, await checkFor(attempt.claim.request.outputSchema, known));
  }

  /** For one run whose caller gave it a schema. */
  checkingWith(runCheck: OutputCheck | undefined): Executor {
    const { component, contained, policy, needs } = this;
    return { component, contained, policy, needs, execute: (attempt) => this.execute(attempt, runCheck) };
  }

  /** Itself, its members and theirs, each once. */
  get family(): Runner[] {
    return [...new Set([this, ...(this.options.members ?? []).flatMap(({ family }) => family)])];
  }

  get db(): PostgresDb {
    const given = this.givenDb ?? this.family.find(({ givenDb }) => givenDb)?.givenDb;
    if (given) return given;
    const sandboxed = this.family.find(({ options }) => options.sandbox);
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
    const view = new Runner(id, this.settings, this.options, this.component.type);
    view.givenDb = this.givenDb;
    view.origin = origin;
    view.#ownCheck = this.#ownCheck;
    return view;
  }

  requireSandbox(what: string): WorkspaceRules {
    if (this.options.sandbox) return this.options.sandbox;
    throw new TurnholdError(
      "invalid_request",
      `${what} needs an agent with a sandbox, and "${this.component.id}" has none.`,
    );
  }

  async deleteSessions(which: Pick<SessionFilter, "sessionIds" | "userId">): Promise<number> {
    const components = [componentName(this.component)];
    const deleted = await deleteSessions(await this.db.open(), { ...which, components });
    if (deleted === 0) return 0;
    this.share(this.db);
    for (const { options } of this.family) await options.tidy?.();
    return deleted;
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
