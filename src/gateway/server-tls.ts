import { isIP, type Socket } from "node:net";
import { connect, createSecureContext, type SecureContext, type TLSSocket } from "node:tls";
import { LRUCache } from "lru-cache";

/** The authorities by which a server is judged. */
export interface TrustedRoots {
  /** The same for the same authorities. */
  key: string;
  /** In PEM. */
  read(): string[] | Promise<string[]>;
}

/** Parsing a machine's authorities blocks the process for up to a tenth of a second. */
const contexts = new LRUCache<string, SecureContext, TrustedRoots>({
  max: 8,
  ttl: 300_000,
  fetchMethod: async (_key, _stale, { context }) => createSecureContext({ ca: await context.read() }),
});

/** Begins TLS on `socket`. It has `secureConnect` only if the server's certificate is valid for `host`. */
export async function startVerifiedTls(socket: Socket, host: string, roots: TrustedRoots): Promise<TLSSocket> {
  const secureContext = await contexts.forceFetch(roots.key, { context: roots });
  if (socket.destroyed) throw socket.errored ?? Object.assign(new Error("closed"), { code: "ECONNRESET" });
  return connect({
    ...{ socket, host, servername: isIP(host) ? undefined : host, secureContext },
    // Said outright, or NODE_TLS_REJECT_UNAUTHORIZED could turn it off.
    rejectUnauthorized: true,
  }).on("error", () => {});
}
