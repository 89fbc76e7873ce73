import { type CallerInfo, TurnholdClient, TurnholdError } from "../../../src/client/index.js";
import { caller } from "../api/caller.js";
import { client, queries, SERVER } from "../api/client.js";
import { dropTokens, hasSignedOut, saveToken, token } from "../api/credential.js";
import { eraseKept, openKept, pruneKept } from "../api/kept.js";
import { forgetTab, Store } from "../ui/store.js";
import { pauseVisit, resumeVisit } from "./visit.js";

/** The server does not accept the credentials that the console has now. */
export const refused = new Store(false);
/** The page is about to be loaded again, and must show nothing more. */
export const leaving = new Store(false);

/** Whom this page has shown things to. It never shows anything to a second user. */
let pageUser: string | undefined;

/** Tokens that name no user may be different people's, so each counts as one. A part of its signature tells them apart. */
function userOf({ user_id }: CallerInfo, credential: string): string {
  return user_id === null ? `token:${credential.split(".")[2]?.slice(-12) ?? ""}` : `user:${user_id}`;
}

/** Only a reload is sure to end every request, and to empty everything that a module holds. */
async function leave(first?: Promise<unknown>): Promise<never> {
  leaving.set(true);
  document.title = "turnhold";
  pauseVisit();
  // An upload under way would ask whether to stay.
  addEventListener("beforeunload", (event) => event.stopImmediatePropagation(), { capture: true });
  // A frozen tab can hold up the database. The next page to load then erases what is left.
  await Promise.race([first, new Promise((resolve) => setTimeout(resolve, 1000))]);
  if (hasSignedOut()) forgetTab();
  location.reload();
  return new Promise(() => {});
}

/** Asks the server who is here, and makes the page theirs. */
export async function identify(signal: AbortSignal): Promise<CallerInfo> {
  const sent = token.get();
  const me = await client.me({ signal }).catch((error: unknown) => {
    const isRefusal = error instanceof TurnholdError && (error.status === 401 || (error.status === 403 && sent !== ""));
    if (isRefusal && sent === token.get()) refused.set(true);
    throw error;
  });
  const user = userOf(me, sent);
  pageUser ??= user;
  if (pageUser !== user) return leave();
  await openKept(user);
  resumeVisit(user);
  caller.set(me);
  refused.set(false);
  return me;
}

export async function signIn(value: string, remember: boolean): Promise<void> {
  const me = await new TurnholdClient({ url: SERVER, token: value, retrySeconds: 3 }).me();
  saveToken(value, remember);
  // Before the token is in use: a request of the last user's that is being retried would go out with it.
  if (pageUser !== undefined && pageUser !== userOf(me, value)) return leave();
  token.set(value);
  await queries.fetchQuery({ queryKey: ["me", value], queryFn: ({ signal }) => identify(signal) });
}

export function signOut(): void {
  dropTokens();
  void leave(eraseKept());
}

function followSignOut(): void {
  if (hasSignedOut() && !leaving.get()) void leave();
}

export function watchSignOut(): void {
  // A page that is frozen, or in the back-forward cache, may never get the storage event.
  for (const name of ["storage", "pageshow", "focus"]) addEventListener(name, followSignOut);
  for (const name of ["resume", "visibilitychange"]) document.addEventListener(name, followSignOut);
  void pruneKept();
}
