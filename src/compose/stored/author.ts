import { TurnholdError } from "../../core/errors.js";
import type { StoredComponent } from "../../wire/components.js";
import type { Asker } from "../source.js";

/** Someone who reads, writes or runs stored components. */
export type Author = Pick<Asker, "admin" | "scopes" | "confinedTo">;

export function may({ admin, scopes }: Author, resource: string, action: "write" | "run", id: string): boolean {
  const enough = [`${resource}:${action}`, `${resource}:*:${action}`, `${resource}:${id}:${action}`];
  return admin || !scopes || enough.some((scope) => scopes.includes(scope));
}

export function owns({ confinedTo }: Author, { userId }: StoredComponent): boolean {
  return confinedTo === undefined || confinedTo === userId;
}

/** Under user isolation: their own, and the published ones that nobody owns. Whether or not it is deleted. */
export function sees(author: Author, component: StoredComponent): boolean {
  return owns(author, component) || (component.userId === undefined && component.currentVersion !== undefined);
}

/** Throws unless there is such a component for this author. A deleted one is there for its owner at most. */
export function seenBy(
  author: Author,
  id: string,
  found: StoredComponent | undefined,
  evenIfDeleted: boolean,
): StoredComponent {
  if (found && sees(author, found) && (!found.deletedAt || (evenIfDeleted && owns(author, found)))) return found;
  throw new TurnholdError("component_not_found", `There is no stored component "${id}". GET /components lists them.`);
}

export function noSuchVersion(id: string, version: number | string): TurnholdError {
  const message = `Component "${id}" has no version ${version}. GET /components/{id}/configs lists those that it has.`;
  return new TurnholdError("component_not_found", message);
}
