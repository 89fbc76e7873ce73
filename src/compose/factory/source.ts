import { z } from "zod";
import { componentOptionsSchema } from "../../agents/agent-options.js";
import { type Component, isComponent, runnerOf } from "../../agents/component.js";
import { checkInfrastructure, watchInfrastructure } from "../../agents/infrastructure.js";
import type { PostgresDb } from "../../agents/postgres-db.js";
import type { Origin, Runner } from "../../agents/runner.js";
import { storeSchema } from "../../checkpoint/options.js";
import { abortable } from "../../core/abort.js";
import { hasCode, TurnholdError, warn } from "../../core/errors.js";
import { idSchema } from "../../core/ids.js";
import { functionSchema } from "../../core/parse.js";
import type { ComponentType } from "../../core/run.js";
import type { FactoryInput } from "../../queue/records.js";
import { sandboxSchema } from "../../sandbox/sandbox.js";
import { readFactoryInput } from "../../sessions/records.js";
import type { ComponentInfo } from "../../wire/discovery.js";
import type { Claimed, ComponentRequest, ComponentSource, Servable } from "../source.js";
import type { FactoryContext } from "./context.js";

export const factoryOptionsSchema = z.strictObject({
  id: idSchema,
  ...componentOptionsSchema.pick({ name: true, description: true, db: true }).shape,
  inputSchema: z.custom<z.ZodType>((value) => value instanceof z.ZodType, "must be a schema of zod 4").optional(),
  factory: functionSchema<(context: FactoryContext<unknown>) => unknown>(),
  sandboxes: z.array(sandboxSchema).default([]),
  checkpointStores: z.array(storeSchema).default([]),
});

type FactorySettings = z.output<typeof factoryOptionsSchema>;

/** What a factory's run is stamped with. The input is as it was sent, since what a schema makes of it need not be JSON. */
interface Scope {
  source: "factory";
  input: Record<string, unknown>;
  trusted: FactoryContext["trusted"];
}

type Call = Pick<Claimed, "userId" | "sessionId" | "signal"> & { request?: Request };

/** One factory, as a server sees it. */
export class FactorySource implements ComponentSource {
  readonly servedBy: readonly [string];
  readonly #settings: FactorySettings;
  readonly #info: ComponentInfo;
  #db: PostgresDb | undefined;
  #standing: readonly Runner[] = [];

  constructor(type: ComponentType, settings: FactorySettings) {
    const { id, name = id, description, inputSchema, sandboxes } = settings;
    this.servedBy = [`factory:${type}/${id}`];
    this.#settings = settings;
    this.#db = settings.db;
    this.#info = {
      ...{ type, id, name, description, framework: "factory", sandboxed: sandboxes.length > 0, isFactory: true },
      factoryInputSchema: inputSchema && z.toJSONSchema(inputSchema, { io: "input", unrepresentable: "any" }),
    };
  }

  get db(): PostgresDb | undefined {
    return this.#settings.db;
  }

  attach(db: PostgresDb, defined: readonly Servable[]): void {
    if ((this.#settings.db ?? db) !== db) {
      const message = `The factory "${this.#info.id}" has a db of its own. Give it the same one as the server.`;
      throw new TurnholdError("invalid_settings", message);
    }
    this.#db = db;
    this.#standing = defined.filter(isComponent).flatMap((component) => runnerOf(component).family);
  }

  async list(type: ComponentType): Promise<ComponentInfo[]> {
    return type === this.#info.type ? [this.#info] : [];
  }

  async describe(type: ComponentType, id: string): Promise<ComponentInfo | undefined> {
    return (await this.list(type)).find((info) => info.id === id);
  }

  async open(
    type: ComponentType,
    id: string,
    opening: ComponentRequest,
  ): Promise<(Origin & { component: Component }) | undefined> {
    if (!(await this.describe(type, id))) return undefined;
    const { request, userId, sessionId, factoryInput: given, claims = {}, scopes = [], admin } = opening;
    if (opening.version !== undefined) {
      throw new TurnholdError("invalid_request", 'The field "version" is refused: a factory has none. Leave it out.');
    }
    const input = given ?? (await this.#inputOf({ sessionId, userId })) ?? {};
    const scope: Scope = { source: "factory", input, trusted: { claims, scopes, admin } };
    const component = await this.#build(scope, { userId, sessionId, request, signal: new AbortController().signal });
    const factoryInput = { value: input, isGiven: given !== undefined };
    // Not the session's input, which may have changed by the time of a retry.
    return { component, servedBy: this.servedBy[0], scope, factoryInput, sent: { factoryInput: given ?? {} } };
  }

  /** An earlier run's scope, with the input that its session has now. */
  async currentScope(run: Pick<Claimed, "scope" | "sessionId" | "userId">): Promise<unknown> {
    const scope = run.scope as Scope;
    return { ...scope, input: (await this.#inputOf(run)) ?? scope.input } satisfies Scope;
  }

  resolve(run: Claimed): Promise<Component> {
    return this.#build(run.scope as Scope, run);
  }

  async check(): Promise<void> {
    if (this.#db) await checkInfrastructure(this.#db, this.#settings);
  }

  async watch(): Promise<void> {
    const { sandboxes, checkpointStores } = this.#settings;
    if (this.#db)
      await watchInfrastructure(this.#db, { sandboxes, checkpointStores: [undefined, ...checkpointStores] });
  }

  async #inputOf({ sessionId, userId }: Pick<Claimed, "sessionId" | "userId">): Promise<FactoryInput | undefined> {
    const { type, id } = this.#info;
    return this.#db && readFactoryInput(await this.#db.open(), { sessionId, userId, type, id });
  }

  async #build(scope: Scope, { userId, sessionId, request, signal }: Call): Promise<Component> {
    // A copy through JSON, so that the first call sees what the later ones will, and can change nothing that is stored.
    const { input: sent, trusted }: Scope = JSON.parse(JSON.stringify(scope));
    let misuse: TurnholdError | undefined;
    const readRequest = (): Request => {
      if (request) return request;
      misuse = this.#failure(
        "read ctx.request on the worker, where there is none. Take what it needs from ctx.input or ctx.trusted.claims, " +
          "which are stored with the run, or read ctx.request only if ctx.replayed is false",
      );
      throw misuse;
    };
    const build = async (): Promise<unknown> => {
      const context = { userId, sessionId, input: await this.#parse(sent), trusted, replayed: !request };
      // Not enumerable, so that logging or copying the context is not a read.
      Object.defineProperty(context, "request", { get: readRequest });
      return this.#settings.factory(context as FactoryContext<unknown>);
    };
    const built = await abortable(build(), signal).catch((error: unknown) => {
      signal.throwIfAborted();
      throw misuse ?? this.#explain(error);
    });
    // A factory that caught the error has built something else than was accepted.
    if (misuse) throw misuse;
    return this.#checked(built);
  }

  async #parse(input: Scope["input"]): Promise<unknown> {
    const parsed = await this.#settings.inputSchema?.safeParseAsync(input);
    if (!parsed) return input;
    if (parsed.success) return parsed.data;
    const problems = parsed.error.issues
      .slice(0, 5)
      .map(({ path, message }) => `${["factory_input", ...path.map(String)].join(".")}: ${message}`);
    throw new TurnholdError("invalid_request", problems.join("; ").slice(0, 2000));
  }

  #explain(error: unknown): TurnholdError {
    if (hasCode(error, "permission_denied", "invalid_request")) return error;
    // What the application threw may hold anything, so only its operator reads it.
    warn(`The factory "${this.#info.id}" failed`, error);
    return this.#failure("threw an error. The server's standard error has it", error);
  }

  #checked(built: unknown): Component {
    const { type } = this.#info;
    if (!isComponent(built) || runnerOf(built).component.type !== type) {
      throw this.#failure(`returned no ${type}. Return one that was constructed with this copy of turnhold`);
    }
    for (const runner of runnerOf(built).family) {
      const { id } = runner.component;
      if (runner.givenDb && runner.givenDb !== this.#db) {
        throw this.#failure(`gave "${id}" another db than the server's. Leave db out`);
      }
      // The hook is called long after the run, for all of an id's sessions, so it would be shown other users' commits.
      if (runner.options.sandbox?.hasCommitHook && (runner === runnerOf(built) || !this.#standing.includes(runner))) {
        throw this.#failure(`gave "${id}" an onCommitted, which only an agent among the server's own can have`);
      }
    }
    return built as Component;
  }

  #failure(what: string, cause?: unknown): TurnholdError {
    return new TurnholdError("factory_failed", `The factory "${this.#info.id}" ${what}.`, { cause });
  }
}
