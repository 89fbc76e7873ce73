import { TurnholdError } from "../../core/errors.js";
import type { FoundRow } from "../../db/batches.js";
import type { Sql } from "../../db/sql.js";
import type { StoredComponent, StoredVersion } from "../../wire/components.js";
import { type Author, noSuchVersion, owns, seenBy } from "./author.js";
import { findVersions, readComponent, readVersion } from "./records.js";

/** What one author can read of stored components. A deleted one, and a draft, are for their owner alone. */
export class Reader {
  readonly #sql: Sql;
  readonly #author: Author;

  constructor(sql: Sql, author: Author) {
    this.#sql = sql;
    this.#author = author;
  }

  async component(id: string, evenIfDeleted = false): Promise<StoredComponent> {
    return seenBy(this.#author, id, await readComponent(this.#sql, id), evenIfDeleted);
  }

  async findVersions(id: string, page: { limit: number; offset: number }): Promise<FoundRow<number>[]> {
    const withDrafts = owns(this.#author, await this.component(id));
    return findVersions(this.#sql, id, { ...page, withDrafts });
  }

  /** Default: the current one. */
  async version(component: StoredComponent, number = component.currentVersion): Promise<StoredVersion> {
    const { id } = component;
    if (number === undefined) {
      throw new TurnholdError("component_not_found", `Component "${id}" has no current version. Publish one.`);
    }
    const version = await readVersion(this.#sql, id, number);
    if (!version || (version.stage === "draft" && !owns(this.#author, component))) throw noSuchVersion(id, number);
    return version;
  }
}
