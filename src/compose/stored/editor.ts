import { TurnholdError } from "../../core/errors.js";
import type { Database } from "../../db/database.js";
import type { Sql } from "../../db/sql.js";
import { withoutNulls } from "../../queue/records.js";
import {
  type Guard,
  MAX_VERSION,
  type StoredComponent,
  type StoredVersion,
  type VersionStage,
} from "../../wire/components.js";
import { type Author, owns, seenBy } from "./author.js";
import { checkQuota } from "./quota.js";
import { Reader } from "./reader.js";
import { deleteVersion, insertComponent, latestVersion, lockComponent, saveComponent, saveVersion } from "./records.js";

export interface VersionChanges {
  config?: StoredVersion["config"] | undefined;
  stage?: VersionStage | undefined;
  label?: string | undefined;
  notes?: string | undefined;
  /** If it is published. */
  setCurrent: boolean;
}

export interface EditorRules {
  /** Throws, naming the field, unless the config could be run as this component's. */
  check(tx: Sql, component: StoredComponent, config: StoredVersion["config"]): Promise<void>;
  isDefinedInCode(id: string): boolean;
  maxBytesPerUser: number;
}

function refuse(message: string): never {
  throw new TurnholdError("invalid_request", message);
}

function conflict(message: string): never {
  throw new TurnholdError("component_conflict", message);
}

/** One author's changes to stored components. Each is a transaction under the component's row lock. */
export class Editor {
  readonly #db: Database;
  readonly #author: Author;
  readonly #rules: EditorRules;

  constructor(db: Database, author: Author, rules: EditorRules) {
    this.#db = db;
    this.#author = author;
    this.#rules = rules;
  }

  create(fresh: Parameters<typeof insertComponent>[1], first: VersionChanges): Promise<StoredComponent> {
    this.#refuseShadow(fresh.id);
    if (!first.config && first.stage === "published") refuse("config: there is none to publish. Give one.");
    return this.#db.transaction(async (tx) => {
      const component = await insertComponent(tx, { ...fresh, userId: this.#author.confinedTo ?? fresh.userId });
      if (!component) refuse(`component_id: "${fresh.id}" is taken, perhaps by a deleted component. Choose another.`);
      if (first.config) return (await this.#write(tx, component, { version: 1 }, first)).component;
      await this.#checkQuota(tx, component);
      return component;
    });
  }

  change(
    id: string,
    { currentVersion, ...details }: Partial<StoredComponent["details"]> & { currentVersion?: number | undefined },
    guard: Guard | undefined,
  ): Promise<StoredComponent> {
    return this.#edit(id, guard, async (tx, component) => {
      if (currentVersion !== undefined) {
        const { stage, config } = await new Reader(tx, this.#author).version(component, currentVersion);
        if (stage === "draft") refuse(`Version ${currentVersion} is a draft, and cannot be current. Publish it first.`);
        await this.#rules.check(tx, component, config);
      }
      const given = withoutNulls<object>(details);
      const saved = await saveComponent(tx, {
        ...component,
        details: { ...component.details, ...given },
        currentVersion: currentVersion ?? component.currentVersion,
      });
      if (Object.keys(given).length > 0) await this.#checkQuota(tx, component);
      return saved;
    });
  }

  /** Safe to repeat, as is `restore`. */
  async delete(id: string, guard: Guard | undefined): Promise<void> {
    await this.#edit(id, guard, (tx, component) => saveComponent(tx, { ...component, deletedAt: new Date() }), true);
  }

  restore(id: string, guard: Guard | undefined): Promise<StoredComponent> {
    const restore = async (tx: Sql, component: StoredComponent): Promise<StoredComponent> => {
      this.#refuseShadow(id);
      const restored = await saveComponent(tx, { ...component, deletedAt: undefined });
      if (component.deletedAt) await this.#checkQuota(tx, component);
      return restored;
    };
    return this.#edit(id, guard, restore, true);
  }

  addVersion(id: string, asked: number | undefined, changes: VersionChanges, guard?: Guard): Promise<StoredVersion> {
    return this.#edit(id, guard, async (tx, component) => {
      const { lastVersion } = component;
      const version = asked ?? lastVersion + 1;
      if (version <= lastVersion) {
        conflict(`version: numbers up to ${lastVersion} have been used. Leave it out, or PATCH a draft to change it.`);
      }
      if (version > MAX_VERSION) refuse(`Component "${id}" has used up its version numbers. Create another.`);
      return (await this.#write(tx, component, { version }, changes)).version;
    });
  }

  changeDraft(id: string, version: number, changes: VersionChanges, guard?: Guard): Promise<StoredVersion> {
    return this.#edit(id, guard, async (tx, component) => {
      return (await this.#write(tx, component, await this.#draft(tx, component, version, "changed"), changes)).version;
    });
  }

  deleteDraft(id: string, version: number, guard: Guard | undefined): Promise<void> {
    return this.#edit(id, guard, async (tx, component) => {
      await this.#draft(tx, component, version, "deleted");
      await deleteVersion(tx, id, version);
      await saveComponent(tx, component);
    });
  }

  #edit<Result>(
    id: string,
    guard: Guard | undefined,
    work: (tx: Sql, component: StoredComponent) => Promise<Result>,
    evenIfDeleted = false,
  ): Promise<Result> {
    return this.#db.transaction(async (tx) => {
      const component = seenBy(this.#author, id, await lockComponent(tx, id), evenIfDeleted);
      if (!owns(this.#author, component)) {
        const message = `Component "${id}" is shared by all users, so only an admin can change it. Create your own.`;
        throw new TurnholdError("permission_denied", message);
      }
      if (guard) await this.#checkGuard(tx, component, guard);
      return work(tx, component);
    });
  }

  async #checkGuard(tx: Sql, { id, currentVersion = 0 }: StoredComponent, guard: Guard): Promise<void> {
    const actual = { latest_version: await latestVersion(tx, id), current_version: currentVersion };
    for (const field of ["latest_version", "current_version"] as const) {
      if ((guard[field] ?? actual[field]) === actual[field]) continue;
      conflict(`guard.${field}: it is ${actual[field]} now, not ${guard[field]}. Read the component again.`);
    }
  }

  async #write(
    tx: Sql,
    component: StoredComponent,
    before: Pick<StoredVersion, "version"> & Partial<StoredVersion>,
    { config = before.config ?? {}, stage = "draft", setCurrent, ...details }: VersionChanges,
  ): Promise<{ component: StoredComponent; version: StoredVersion }> {
    await this.#rules.check(tx, component, config);
    const version = await saveVersion(tx, {
      ...{ componentId: component.id, version: before.version, stage, config },
      details: { ...before.details, ...withoutNulls<object>(details) },
    });
    const currentVersion = stage === "published" && setCurrent ? version.version : component.currentVersion;
    const lastVersion = Math.max(component.lastVersion, version.version);
    const saved = await saveComponent(tx, { ...component, currentVersion, lastVersion });
    await this.#checkQuota(tx, component);
    return { version, component: saved };
  }

  async #checkQuota(tx: Sql, { userId }: StoredComponent): Promise<void> {
    if (!this.#author.admin) await checkQuota(tx, userId, this.#rules.maxBytesPerUser);
  }

  async #draft(tx: Sql, component: StoredComponent, version: number, done: string): Promise<StoredVersion> {
    const stored = await new Reader(tx, this.#author).version(component, version);
    if (stored.stage === "published") refuse(`Version ${version} is published, and cannot be ${done}. Add a new one.`);
    return stored;
  }

  #refuseShadow(id: string): void {
    if (this.#rules.isDefinedInCode(id))
      refuse(`component_id: "${id}" is defined in the server's code. Choose another.`);
  }
}
