import type { CallerInfo } from "../../../src/client/index.js";
import { Store } from "../ui/store.js";

/** Set before any page is drawn. When it changes, every page is drawn anew. */
export const caller = new Store<CallerInfo | undefined>(undefined);

/** Whether the server allows this on the one with that id or, without an id, on all of them. */
export function may(scope: keyof CallerInfo["grants"], id?: string): boolean {
  const grant = caller.get()?.grants[scope];
  return grant === "all" || (id !== undefined && grant?.includes(id) === true);
}

/** Whether it allows this on at least one. */
export const mayAny = (scope: keyof CallerInfo["grants"]): boolean => Boolean(caller.get()?.grants[scope].length);

/** Whether the credentials fix a session other than this one, where the server would put whatever is sent. */
export const isBoundElsewhere = (sessionId?: string): boolean => (caller.get()?.session_id ?? sessionId) !== sessionId;

export const isAdmin = (): boolean => caller.get()?.admin ?? false;
