/** Requests for the gateway's own address whose path begins so are git's. */
export const GIT_PATH = "/git/";

/** With which git tells the proxy that a request is for a repository. It is no secret. */
export const GIT_PROXY_USER = "turnhold:git";

export const LFS_MEDIA_TYPE = "application/vnd.git-lfs+json";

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
  /** The hash of the key with which the gateway answers for https URLs. */
  pin?: string | undefined;
  /** The `no_proxy` that commands are given, if there is an egress proxy. */
  noProxy?: string | undefined;
}

/** A push that has been allowed, and waits for its LFS objects. */
export interface LfsPushCall {
  url: string;
  updates: { oldId: string; newId: string; ref: string }[];
}

/** The gateway's answer to a batch, in the order that was asked. */
export interface LfsBatchReply {
  transfer: "basic";
  objects: {
    oid: string;
    size: number;
    authenticated?: true;
    actions?: Record<string, { href: string }>;
    error?: { code: number; message: string };
  }[];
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
