import { type Component, isComponent } from "../../agents/component.js";
import type { Sql } from "../../db/sql.js";
import type { StoredComponent } from "../../wire/components.js";
import type { Reference } from "../../wire/components-config.js";
import type { Servable } from "../source.js";
import type { Blueprint, Members } from "./assembly.js";
import { type Author, may } from "./author.js";
import { misfit } from "./fields.js";
import { readComponent, readVersion } from "./records.js";

/** The version of each stored member that a config names without one. Pairs, since an id may be `__proto__`. */
export type Pins = [id: string, version: number][];

function inCode(defined: readonly Servable[], { type, id, version }: Reference, field: string): Component | undefined {
  const found = defined.find((it) => it.type === type && it.id === id);
  if (!found) return undefined;
  if (!isComponent(found)) throw misfit(field, `"${id}" is a factory, which cannot be a member`);
  if (version !== undefined) throw misfit(`${field}.version`, `"${id}" is defined in code, and has no versions`);
  return found as Component;
}

function unknown({ type, id }: Reference, field: string): Error {
  const allowed = "A member is defined in the server's code, or is published and either shared or the same user's";
  return misfit(field, `there is no ${type} "${id}" to use. ${allowed}`);
}

async function published(sql: Sql, component: StoredComponent, version: number | undefined, field: string) {
  const stored = version === undefined ? undefined : await readVersion(sql, component.id, version);
  if (stored?.stage === "published") return { component, version: stored.version, config: stored.config };
  throw misfit(field, `"${component.id}" has no ${version ? `published version ${version}` : "current version"}`);
}

/** Chooses members as things stand now, and notes the versions. */
export class CurrentMembers implements Members {
  readonly #sql: Sql;
  readonly #defined: readonly Servable[];
  readonly #author: Author;
  readonly #answersFor: (parent: StoredComponent) => boolean;
  readonly #pins = new Map<string, number>();

  /** The author needs the scope to run each member of a component that they answer for. */
  constructor(
    sql: Sql,
    defined: readonly Servable[],
    author: Author,
    answersFor: (parent: StoredComponent) => boolean,
  ) {
    this.#sql = sql;
    this.#defined = defined;
    this.#author = author;
    this.#answersFor = answersFor;
  }

  get pins(): Pins {
    return [...this.#pins];
  }

  async find(reference: Reference, parent: StoredComponent, field: string): Promise<Component | Blueprint> {
    const { type, id } = reference;
    if (this.#answersFor(parent) && !may(this.#author, `${type}s`, "run", id)) {
      throw misfit(field, `to use "${id}" needs the scope ${type}s:run or ${type}s:${id}:run`, "permission_denied");
    }
    const defined = inCode(this.#defined, reference, field);
    if (defined) return defined;
    const component = await readComponent(this.#sql, id);
    // By the parent's owner, not by who asks: a shared team must not lend out a user's agent, even if an admin wrote it.
    const usable = component?.type === type && (component.userId ?? parent.userId) === parent.userId;
    if (!usable || component.deletedAt) throw unknown(reference, field);
    const version = reference.version ?? this.#pins.get(id) ?? component.currentVersion;
    const blueprint = await published(this.#sql, component, version, field);
    if (reference.version === undefined) this.#pins.set(id, blueprint.version);
    return blueprint;
  }
}

/** Finds the members that were chosen when a run was accepted, even those that have been deleted since. */
export function pinnedMembers(sql: Sql, defined: readonly Servable[], pins: Pins): Members {
  const versions = new Map(pins);
  return {
    async find(reference, _parent, field) {
      const version = reference.version ?? versions.get(reference.id);
      const component = version === undefined ? undefined : await readComponent(sql, reference.id);
      if (component) return published(sql, component, version, field);
      const found = inCode(defined, reference, field);
      if (!found) throw unknown(reference, field);
      return found;
    },
  };
}
