/** Requests for the gateway's own address whose path begins so are git's. */
export const GIT_PATH = "/git/";

export interface RemoteRoute {
  url: string;
  /** The computer has a way of its own to that host, on which its other repositories have to stay reachable. */
  hasOwnWay: boolean;
  /** Pushes go that way, with whatever credentials the agent has. */
  pushesItself: boolean;
}

/** The repositories that git is to reach through the host. */
export interface RemotesCall {
  routes: RemoteRoute[];
}

/** A URL without `.git` and with it. Servers take both for the same repository. */
export function spellingsOf(url: string): [string, string] {
  const stem = url.replace(/\/+$/, "").replace(/(?<!\/)\.git$/, "");
  return [stem, `${stem}.git`];
}

/** Where the gateway serves a repository. It keeps the URL readable, since git shows it in its errors. */
export function gatewayPathOf(url: string): string {
  const path = url.replace(/\/+$/, "").replace(/:\/\/+/, "/");
  // A client would resolve a segment of dots.
  return GIT_PATH + path.replace(/[^\w.~@:/+-]|(?<=\/)\.(?=\.?\/)/gu, (odd) => `=${Buffer.from(odd).toString("hex")}`);
}
