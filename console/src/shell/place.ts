import { Store } from "../ui/store.js";

/** Where the user is. It lives after the URL's #, which works under any base path. */
export interface Place {
  page: "home" | "queue" | "environments" | "session";
  sessionId?: string;
  /** On the home page, as in "agent/claude". */
  with?: string | undefined;
  tab?: string | undefined;
  /** The run or checkpoint that the workspace is shown at. Default: the latest. */
  at?: string | undefined;
  path?: string | undefined;
  /** The one that the Preview tab shows. Default: the first with a port. */
  service?: string | undefined;
}

export function readPlace(): Place {
  const [, page, search] = /^#\/(\w*)\??(.*)/.exec(location.hash) ?? [];
  const { id, with: component, tab, at, path, service } = Object.fromEntries(new URLSearchParams(search));
  if (page === "session" && id) return { page, sessionId: id, tab, at, path, service };
  return page === "queue" || page === "environments" ? { page, tab } : { page: "home", with: component };
}

export const place = new Store(readPlace());
addEventListener("hashchange", () => place.set(readPlace()));

export function linkTo({ page, sessionId: id, ...rest }: Place): string {
  const fields = Object.entries({ id, ...rest }).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return `#/${page === "home" ? "" : page}${fields.length > 0 ? `?${new URLSearchParams(fields)}` : ""}`;
}

export function go(to: Place): void {
  location.hash = linkTo(to);
}

/** Changes what the page shows, without a step in the browser's history. */
export function adjust(change: Partial<Place>): void {
  history.replaceState(null, "", linkTo({ ...place.get(), ...change }));
  place.set(readPlace());
}
