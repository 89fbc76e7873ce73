import { QueryClient } from "@tanstack/react-query";
import { TurnholdClient } from "../../../src/client/index.js";
import { forgetTab, keep, recall, Store } from "../ui/store.js";
import { report } from "../ui/toasts.js";

export const token = new Store(recall("sessionStorage", "token") || recall("localStorage", "token"));
/** The server has answered 401 to the credentials that the console has now. */
export const refused = new Store(false);
/** Requests are failing in a way that may pass. */
export const offline = new Store(false);

// The scripts are served from console/, one step below the API.
const SCRIPT = import.meta.url;
export const SERVER = new URL("..", SCRIPT);

async function watchedFetch(url: string, init: RequestInit): Promise<Response> {
  const sent = token.get();
  const response = await fetch(url, init);
  if (response.status < 502) offline.set(false);
  if (response.status === 401 && sent === token.get()) refused.set(true);
  return response;
}

export const client = new TurnholdClient({
  url: SERVER,
  token: token.get,
  fetch: watchedFetch,
  retrySeconds: 20,
  onRetry: ({ status }) => offline.set(status !== 429),
});

export const queries = new QueryClient({
  defaultOptions: {
    // The client retries what can be. A server on loopback is there whether or not the browser is online.
    queries: { retry: false, networkMode: "always" },
    mutations: { networkMode: "always", onError: report },
  },
});

export function signIn(value: string, remember: boolean): void {
  keep("sessionStorage", "token", value);
  keep("localStorage", "token", remember ? value : "");
  // What one user loaded is not for the next.
  queries.removeQueries({ predicate: ({ queryKey }) => queryKey[0] !== "info" });
  token.set(value);
  refused.set(false);
}

export function signOut(): void {
  signIn("", false);
  forgetTab();
  location.reload();
}
