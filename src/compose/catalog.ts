import { randomUUID } from "node:crypto";
import { type Component, isComponent, runnerOf } from "../agents/component.js";
import { limitsOf } from "../agents/inputs/limits.js";
import type { PostgresDb } from "../agents/postgres-db.js";
import type { Runner } from "../agents/runner.js";
import { TurnholdError } from "../core/errors.js";
import { COMPONENT_TYPES, type ComponentType } from "../core/run.js";
import type { Executor, Resolver } from "../queue/executor.js";
import { componentName } from "../queue/records.js";
import type { ComponentInfo } from "../wire/discovery.js";
import { sourceOf } from "./factory/factory.js";
import type { Asker, ComponentRequest, ComponentSource, Servable } from "./source.js";

export type Listings = { [Type in ComponentType as `${Type}s`]?: readonly Servable<Type>[] | undefined };

function refuse(problem: string): never {
  throw new TurnholdError("invalid_settings", `AgentServer: ${problem}`);
}

export function noSuchComponent(type: ComponentType, id: string): TurnholdError {
  const message = `There is no ${type} with the ${type}_id ${JSON.stringify(id)}. GET /${type}s lists them.`;
  return new TurnholdError("component_not_found", message);
}

/** What discovery shows of a component. */
export function infoOf(runner: Runner): ComponentInfo {
  const { component, settings, options } = runner;
  return {
    ...{ ...component, name: settings.name ?? component.id, description: settings.description },
    ...options.info,
    sandboxed: options.sandbox !== undefined,
    limits: limitsOf(runner),
    eventsToSkip: settings.storeEvents ? settings.eventsToSkip : undefined,
    members: options.members?.map(infoOf),
  };
}

function listed(listings: Listings, type: ComponentType): readonly Servable[] {
  const entries: readonly Servable[] = listings[`${type}s`] ?? [];
  if (!Array.isArray(entries)) refuse(`${type}s must be an array.`);
  for (const [at, entry] of entries.entries()) {
    if (!isComponent(entry) && !sourceOf(entry))
      refuse(
        `${type}s: each must be ${type === "agent" ? "an" : "a"} ${type} or its factory, of this copy of turnhold.`,
      );
    if (entry.type !== type) refuse(`${type}s: "${entry.id}" belongs in ${entry.type}s.`);
    if (entries.findIndex(({ id }) => id === entry.id) < at)
      refuse(`two ${type}s have the id "${entry.id}". Give each its own.`);
  }
  return entries;
}

/** Finds a server's components: those defined in code first, then each source's. */
export class Catalog {
  /** All that the server's lists hold. */
  readonly defined: readonly Servable[];
  readonly runners: readonly Runner[];
  readonly sources: readonly ComponentSource[];
  readonly #byName: ReadonlyMap<string, Runner>;
  /** The members with a workspace that are not listed themselves, by the key of their uploads and rewinds. */
  readonly #members = new Map<string, Runner>();
  readonly #db: () => PostgresDb;

  constructor(listings: Listings, sources: readonly ComponentSource[], db: () => PostgresDb) {
    this.defined = COMPONENT_TYPES.flatMap((type) => listed(listings, type));
    this.runners = this.defined.filter(isComponent).map(runnerOf);
    this.sources = [...this.defined.flatMap((entry) => sourceOf(entry) ?? []), ...sources];
    this.#byName = new Map(this.runners.map((runner) => [componentName(runner.component), runner]));
    this.#db = db;
    for (const member of this.runners.flatMap(({ family }) => family)) {
      const name = componentName(member.component);
      if (!member.options.sandbox || this.#byName.has(name)) continue;
      member.operationsServedBy = `member:${name}`;
      this.#members.set(member.operationsServedBy, member);
    }
    if (this.runners.length + this.sources.length === 0) refuse("agents, teams or workflows must list at least one.");
  }

  async list(type: ComponentType, asker: Asker, ids?: string[]): Promise<ComponentInfo[]> {
    const own = this.runners.filter(({ component }) => component.type === type).map(infoOf);
    const first = new Map<string, ComponentInfo>();
    for (const info of [own, ...(await Promise.all(this.sources.map((it) => it.list(type, asker, ids))))].flat())
      if (!first.has(info.id)) first.set(info.id, info);
    return [...first.values()];
  }

  async describe(type: ComponentType, id: string, asker: Asker): Promise<ComponentInfo | undefined> {
    const runner = this.#byName.get(componentName({ type, id }));
    if (runner) return infoOf(runner);
    for (const source of this.sources) {
      const info = await source.describe(type, id, asker);
      if (info) return info;
    }
    return undefined;
  }

  /** The component to submit a run to. Without a `sessionId`, the run is to begin a new session. */
  async open(
    type: ComponentType,
    id: string,
    asked: Omit<ComponentRequest, "sessionId"> & Partial<ComponentRequest>,
  ): Promise<Runner> {
    const runner = this.#byName.get(componentName({ type, id }));
    if (runner) {
      const field =
        asked.version !== undefined ? "version" : Object.keys(asked.factoryInput ?? {}).length > 0 && "factory_input";
      if (!field) return runner;
      const reason = field === "version" ? "has no versions" : "is no factory";
      throw new TurnholdError(
        "invalid_request",
        `The field "${field}" is refused: this ${type} is defined in code, and ${reason}. Leave it out.`,
      );
    }
    const sessionId = asked.sessionId ?? randomUUID();
    for (const source of this.sources) {
      const opened = await source.open(type, id, { ...asked, sessionId });
      if (!opened) continue;
      const { component, ...origin } = opened;
      return this.#adopt(component).as(id, { ...origin, sessionId });
    }
    throw noSuchComponent(type, id);
  }

  /** What a worker has to serve for all of them. */
  get served(): (Executor | Resolver)[] {
    const resolvers = this.sources.flatMap((source) =>
      source.servedBy.map(
        (servedBy): Resolver => ({
          servedBy,
          resolve: async ({ claim, context: { runId, sessionId, userId, signal } }) => {
            const { componentType: type, componentId: id, request } = claim;
            const component = await source.resolve({
              type,
              id,
              scope: request.scope,
              runId,
              sessionId,
              userId,
              signal,
            });
            return this.#adopt(component).as(id);
          },
        }),
      ),
    );
    const members = [...this.#members].map(
      ([servedBy, member]): Resolver => ({ servedBy, resolve: async () => member }),
    );
    return [...this.runners, ...members, ...resolvers];
  }

  #adopt(component: Component): Runner {
    const runner = runnerOf(component);
    runner.share(this.#db());
    return runner;
  }
}
