import { randomUUID } from "node:crypto";
import { unreachable } from "../../client/failures.js";
import { TurnholdClient } from "../../client/index.js";
import { TurnholdError } from "../../core/errors.js";
import type { WorkspaceSource } from "../../core/workspace.js";
import { CHALLENGE_HEADER, PROOF_HEADER, proofOf } from "../../db/presence.js";
import { note } from "../terminal.js";

export interface RemoteFlags {
  url?: string;
}

/** A server that the user did not name: it was found through the database. */
export interface FoundServer {
  url: string;
  needsToken: boolean;
  /** The database's. */
  namespace: string;
  /** What the command's session started from, if it has its files. */
  begunFrom?: WorkspaceSource | undefined;
}

const PROOF_TIMEOUT_MS = 10_000;

/** Whether it is a server of this database that answers there. Nothing secret is sent. Rejects if nothing answers. */
export async function isServer({ url, namespace }: FoundServer): Promise<boolean> {
  const challenge = randomUUID();
  const headers = { [CHALLENGE_HEADER]: challenge };
  const response = await fetch(`${url}/health`, {
    headers,
    redirect: "manual",
    signal: AbortSignal.timeout(PROOF_TIMEOUT_MS),
  });
  const isProven = response.headers.get(PROOF_HEADER) === proofOf(namespace, url, challenge);
  // Read to its end, so that the request that follows can use the connection that gave the proof.
  await (isProven ? response.arrayBuffer() : response.body?.cancel());
  return isProven;
}

/** Asks for the proof before every request: during a chat, the server may die and another program take its port. */
const provenFetch =
  (server: FoundServer) =>
  async (url: string, init: RequestInit): Promise<Response> => {
    if (await isServer(server)) return fetch(url, init);
    throw new Error("another program has taken the server's port");
  };

function tokenFor(url: string, found?: FoundServer): string | undefined {
  const given = process.env.TURNHOLD_TOKEN?.trim() || process.env.OS_SECURITY_KEY?.trim() || undefined;
  if (found?.needsToken && !given) {
    const message = `The server at ${url}, which has this database's agents, needs its key or a token. Set OS_SECURITY_KEY or TURNHOLD_TOKEN here too.`;
    throw new TurnholdError("unauthenticated", message);
  }
  return found?.needsToken === false ? undefined : given;
}

function clientOf(url: string, found?: FoundServer): TurnholdClient {
  let told = false;
  const onRetry = (): void => {
    if (!told) note("The server did not answer. Trying again.");
    told = true;
  };
  return new TurnholdClient({ url, token: tokenFor(url, found), onRetry, fetch: found && provenFetch(found) });
}

/** A socket does not pass through `fetch`, so here the proof is asked for with the token, before each connection. */
export function socketClient({ url = "" }: RemoteFlags, found?: FoundServer): TurnholdClient {
  const token = async (): Promise<string | undefined> => {
    if (!found || (await isServer(found).catch(() => false))) return tokenFor(found?.url ?? url, found);
    throw unreachable(found.url, "it has stopped, or another program has taken its port");
  };
  return new TurnholdClient({ url: found?.url ?? url, token });
}

/** The server is asked once, with no retry, so that a mistyped URL fails at once. Later calls outlast a restart. */
export async function connect({ url = "" }: RemoteFlags, found?: FoundServer): Promise<TurnholdClient> {
  const client = clientOf(found?.url ?? url, found);
  await client.info({ retrySeconds: 0 });
  return client;
}
