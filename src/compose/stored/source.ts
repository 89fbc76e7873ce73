import { type Component, isComponent, runnerOf } from "../../agents/component.js";
import { checkInfrastructure, type Infrastructure, watchInfrastructure } from "../../agents/infrastructure.js";
import type { PostgresDb } from "../../agents/postgres-db.js";
import type { Origin } from "../../agents/runner.js";
import { hasCode, TurnholdError } from "../../core/errors.js";
import type { ComponentType } from "../../core/run.js";
import { HARNESS_KINDS } from "../../harness/definitions.js";
import type { StoredVersion } from "../../wire/components.js";
import type { ComponentInfo } from "../../wire/discovery.js";
import type { Asker, Claimed, ComponentRequest, ComponentSource, Servable } from "../source.js";
import { checkHarnessModels } from "./agents.js";
import { Assembly, type Blueprint, type Members } from "./assembly.js";
import { type Author, may, noSuchVersion, sees } from "./author.js";
import { Editor } from "./editor.js";
import { storedInfo } from "./info.js";
import { CurrentMembers, type Pins, pinnedMembers } from "./members.js";
import { Reader } from "./reader.js";
import { currentComponents, readComponent, readOutlined, readVersion } from "./records.js";
import { isHarnessModel, parseRegistry, type Registered } from "./registry.js";

const STORED = "stored";

/** Discovery's lists have no pages. `GET /components` has, and reaches the rest. */
const MAX_LISTED = 1000;

/** What a stored component's run is stamped with. */
interface Scope {
  source: typeof STORED;
  owner?: string | undefined;
  version: number;
  members: Pins;
  /** A draft's config, since the draft may be changed or deleted while the run waits. */
  draft?: StoredVersion["config"] | undefined;
}

/** The components in the database, as a server with a registry sees them. */
export class StoredSource implements ComponentSource {
  readonly servedBy = [STORED];
  readonly #registry: Registered;
  #owner!: PostgresDb;
  #defined: readonly Servable[] = [];
  /** Members' too: sessions and their files are found by id. */
  #idsInCode = new Set<string>();

  constructor(registry: unknown) {
    this.#registry = parseRegistry(registry);
    checkHarnessModels(this.#registry);
  }

  attach(db: PostgresDb, defined: readonly Servable[]): void {
    this.#owner = db;
    this.#defined = defined;
    const members = defined.filter(isComponent).flatMap((component) => runnerOf(component).family);
    this.#idsInCode = new Set([...defined, ...members.map(({ component }) => component)].map(({ id }) => id));
  }

  /** The names that a config may use, by the field that takes them. */
  names(): Record<string, string[]> {
    const { models, tools, sandboxes, mcpServers, functions, conditions } = this.#registry;
    const modelsOf = (harness?: string): string[] =>
      Object.entries(models).flatMap(([name, it]) =>
        (isHarnessModel(it) ? it.harness : undefined) === harness ? name : [],
      );
    const rest = Object.entries({ tools, sandboxes, mcp_servers: mcpServers, functions, conditions });
    return {
      models: modelsOf(),
      ...Object.fromEntries(HARNESS_KINDS.map((kind) => [`${kind}_models`, modelsOf(kind)])),
      ...Object.fromEntries(rest.map(([kind, entries]) => [kind, Object.keys(entries)])),
    };
  }

  async editor(author: Author): Promise<Editor> {
    return new Editor(await this.#owner.open(), author, {
      maxBytesPerUser: this.#registry.maxBytesPerUser,
      isDefinedInCode: (id) => this.#idsInCode.has(id),
      check: async (tx, component, config) => {
        const members = new CurrentMembers(tx, this.#defined, author, ({ id }) => id === component.id);
        await new Assembly(this.#registry, members).check({ component, config });
      },
    });
  }

  async list(type: ComponentType, { confinedTo, reserve }: Asker, ids?: string[]): Promise<ComponentInfo[]> {
    const current = await currentComponents(await this.#owner.open(), { type, confinedTo, ids }, MAX_LISTED, reserve);
    return current.filter(({ id }) => !this.#idsInCode.has(id)).map((it) => storedInfo(it, it.outline, this.#registry));
  }

  async describe(type: ComponentType, id: string, asker: Asker): Promise<ComponentInfo | undefined> {
    const component = await this.#find(type, id, asker);
    return component && storedInfo(component, component.outline, this.#registry);
  }

  async open(
    type: ComponentType,
    id: string,
    opening: ComponentRequest,
  ): Promise<(Origin & { component: Component }) | undefined> {
    const component = await this.#find(type, id, opening);
    if (!component || component.deletedAt || this.#idsInCode.has(id)) return undefined;
    if (Object.keys(opening.factoryInput ?? {}).length > 0) {
      const message = `The field "factory_input" is refused: this ${type} is stored, and is no factory. Leave it out.`;
      throw new TurnholdError("invalid_request", message);
    }
    const db = await this.#owner.open();
    const { version, stage, config } = await new Reader(db, opening).version(component, opening.version);
    if (stage === "draft" && !may(opening, "components", "write", id)) throw noSuchVersion(id, version);
    // A shared component lends its members to all who may run it. A user's own reaches only what the user still can.
    const members = new CurrentMembers(db, this.#defined, opening, ({ userId }) => userId !== undefined);
    const built = await this.#build({ component, version, config }, members);
    const draft = stage === "draft" ? config : undefined;
    return {
      component: built,
      servedBy: STORED,
      scope: { source: STORED, owner: component.userId, version, members: members.pins, draft } satisfies Scope,
      sent: { version: opening.version },
      metadata: { agno_component_version: version },
    };
  }

  async resolve({ id, scope }: Claimed): Promise<Component> {
    const { version, members, draft } = scope as Scope;
    const db = await this.#owner.open();
    const component = await readComponent(db, id);
    const config = draft ?? (await readVersion(db, id, version))?.config;
    if (!component || !config) throw noSuchVersion(id, version);
    return this.#build({ component, version, config }, pinnedMembers(db, this.#defined, members));
  }

  check(): Promise<void> {
    return checkInfrastructure(this.#owner, this.#infrastructure);
  }

  watch(): Promise<void> {
    return watchInfrastructure(this.#owner, this.#infrastructure);
  }

  get #infrastructure(): Infrastructure {
    const { sandboxes, models } = this.#registry;
    const harnesses = Object.values(models).filter(isHarnessModel);
    return {
      sandboxes: Object.values(sandboxes),
      checkpointStores: [undefined, ...harnesses.map(({ checkpoints }) => checkpoints?.store)],
    };
  }

  async #find(type: ComponentType, id: string, asker: Asker): ReturnType<typeof readOutlined> {
    const component = await readOutlined(await this.#owner.open(), id);
    return component?.type === type && sees(asker, component) ? component : undefined;
  }

  /** It was sound when it was written, so the registry or a member has changed since. */
  async #build(blueprint: Blueprint, members: Members): Promise<Component> {
    try {
      return (await new Assembly(this.#registry, members).build(blueprint)).part;
    } catch (error) {
      if (!hasCode(error, "invalid_request")) throw error;
      const subject = `Version ${blueprint.version} of "${blueprint.component.id}"`;
      const remedy = "Put back what it names, or publish a version without it.";
      throw new TurnholdError("component_conflict", `${subject} can no longer be run: ${error.message} ${remedy}`);
    }
  }
}
