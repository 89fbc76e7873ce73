import { QueryClient } from "@tanstack/react-query";
import { TurnholdClient } from "../../../src/client/index.js";
import { Store } from "../ui/store.js";
import { report } from "../ui/toasts.js";
import { caller } from "./caller.js";
import { hasSignedOut, token } from "./credential.js";

export { token };

/** Requests are failing in a way that may pass. */
export const offline = new Store(false);

// The scripts are served from console/, one step below the API.
const SCRIPT = import.meta.url;
export const SERVER = new URL("..", SCRIPT);

type Fetch = (url: string, init: RequestInit) => Promise<Response>;

async function watchedFetch(send: Fetch, url: string, init: RequestInit): Promise<Response> {
  // A tab that was frozen may run its timers before it hears of the sign-out. It is about to reload.
  if (hasSignedOut()) return new Promise(() => {});
  const headers = new Headers(init.headers);
  const shown = caller.get();
  const asksWho = url === `${SERVER}me`;
  // A cookie can become another user's at any moment, and nothing tells the page.
  if (shown && !asksWho) headers.set("x-expected-user", encodeURIComponent(shown.user_id ?? ""));
  const response = await send(url, { ...init, headers });
  if (response.status < 502) offline.set(false);
  // The console asks only for what is allowed, so the caller has changed, or what it may do.
  if ([401, 403].includes(response.status) && !asksWho) {
    void queries.invalidateQueries({ queryKey: ["me"] }, { cancelRefetch: false });
  }
  return response;
}

export const clientOver = (send: Fetch): TurnholdClient =>
  new TurnholdClient({
    url: SERVER,
    token: token.get,
    fetch: (url, init) => watchedFetch(send, url, init),
    retrySeconds: 20,
    onRetry: ({ status }) => offline.set(status !== 429),
  });

export const client = clientOver((url, init) => fetch(url, init));

export const queries = new QueryClient({
  defaultOptions: {
    // The client retries what can be. A server on loopback is there whether or not the browser is online.
    queries: { retry: false, networkMode: "always" },
    mutations: { networkMode: "always", onError: (error) => report(error) },
  },
});
