import { HttpError } from "../http/responses.js";

const RESOURCES = ["agents", "teams", "workflows", "sessions", "components", "config"] as const;
const ACTIONS = ["read", "run", "write", "delete", "exec"] as const;

export type Resource = (typeof RESOURCES)[number];
export type Action = (typeof ACTIONS)[number];

const SCOPE = new RegExp(`^(${RESOURCES.join("|")}):(.+:)?(${ACTIONS.join("|")})$`, "s");

/** Whether this server gives it a meaning, unlike `openid` or another service's. The admin scope is apart. */
export const isScope = (text: string): boolean => SCOPE.test(text);

export interface ScopedAccess {
  resource: Resource;
  /** All are needed. */
  actions: readonly Action[];
  /** The path parameter with the resource's id, for which a scope on that one resource will do. */
  id?: string;
  /** A scope on any one resource will do, since the route checks each resource that it touches. */
  each?: true;
}

/** Who may call a route. */
export type Access = "open" | "signed-in" | "admin" | ScopedAccess;

export interface Caller {
  admin: boolean;
  /** Absent: every scope but the admin's. */
  scopes?: readonly string[];
  /** Says where the scopes were read from and what was there, for a refusal. */
  explainScopes?(): string;
  /** Replaces any `user_id` that the caller sends with a new run or session. */
  userId?: string;
  /** Replaces any `session_id` that the caller sends with a new run. */
  sessionId?: string;
  /** The only user whose sessions and runs exist for this caller. */
  confinedTo?: string;
  /** A token's verified payload, or what `authenticate` gave as `claims`. */
  claims?: Record<string, unknown>;
  /** When the token expires, in epoch milliseconds. */
  expiresAt?: number;
}

/** The caller of an open route, whose credentials are not looked at. */
export const ANONYMOUS: Caller = { admin: false, scopes: [] };

/** The resources on which the caller may do this: their ids, or undefined for all. */
export function grantedIds({ admin, scopes }: Caller, resource: Resource, action: Action): string[] | undefined {
  if (admin || !scopes || scopes.includes(`${resource}:${action}`)) return undefined;
  const ids = scopes
    .filter((scope) => scope.startsWith(`${resource}:`) && scope.endsWith(`:${action}`))
    .map((scope) => scope.slice(resource.length + 1, -action.length - 1));
  return ids.includes("*") ? undefined : ids;
}

export function may(caller: Caller, resource: Resource, action: Action, id: string): boolean {
  return grantedIds(caller, resource, action)?.includes(id) ?? true;
}

export function owns({ confinedTo }: Caller, { userId }: { userId?: string }): boolean {
  return confinedTo === undefined || confinedTo === userId;
}

function forbidden(needed: string, caller: Caller | undefined): HttpError {
  return new HttpError(403, `This needs ${needed}. ${caller?.explainScopes?.() ?? ""}`.trim());
}

function missingScope(resource: Resource, action: Action, id?: string, caller?: Caller): HttpError {
  const narrow = id === undefined ? "" : ` or ${resource}:${id}:${action}`;
  return forbidden(`the scope ${resource}:${action}${narrow}`, caller);
}

/** For a route whose access has `each`. */
export function requireScope(caller: Caller, resource: Resource, action: Action, id: string): void {
  if (!may(caller, resource, action, id)) throw missingScope(resource, action, id);
}

export function authorize(caller: Caller, access: Access, param: (name: string) => string): void {
  if (access === "open" || access === "signed-in" || caller.admin) return;
  if (access === "admin") throw forbidden("the admin scope", caller);
  const id = access.id && param(access.id);
  for (const action of access.actions) {
    const ids = grantedIds(caller, access.resource, action);
    const allowed = !ids || (id ? ids.includes(id) : access.each && ids.length > 0);
    if (!allowed) throw missingScope(access.resource, action, id, caller);
  }
}

/** A route's access in words, for the OpenAPI document. */
export function describeAccess(access: Access): string {
  if (typeof access === "string") return access;
  return access.actions.map((action) => `${access.resource}:${action}`).join(" and ");
}
