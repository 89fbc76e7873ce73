export interface RemoteRoute {
  url: string;
  /** The computer has a way of its own to that host, on which its other repositories have to stay reachable. */
  hasOwnWay: boolean;
  /** A secrets rule leads to that host, so its other repositories may be reachable even without such a way. */
  hasSecretsRule: boolean;
  /** Fetches take the computer's own way, since the host has no token to add. */
  fetchesItself: boolean;
  /** Pushes go that way, with whatever credentials the agent has. */
  pushesItself: boolean;
}

/** The repositories that git is to reach through the host. */
export interface RemotesCall {
  /** The session's own first. */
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
