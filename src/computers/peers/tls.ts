import { once } from "node:events";
import type { Server, Socket } from "node:net";
import { connect, createServer, type TLSSocket } from "node:tls";
import type { PeerRecord } from "./records.js";

/** TLS with a pre-shared key, which proves each end to the other. OpenSSL takes such a key only with a SHA-256 suite. */
const PROTOCOL = { minVersion: "TLSv1.3", ciphers: "TLS_AES_128_GCM_SHA256" } as const;

const HANDSHAKE_MS = 5_000;
const MAX_HANDSHAKES = 64;

/** Resolves once the other end has shown that it has the owner's key. */
export async function connectToPeer(owner: string, record: PeerRecord, signal: AbortSignal): Promise<Socket> {
  const { host, port, key } = record;
  // With no authority to trust, a server that answers with a certificate is refused, whoever signed it.
  const noCertificate = { ca: [], rejectUnauthorized: true };
  const socket = connect({
    host,
    port,
    ...PROTOCOL,
    ...noCertificate,
    pskCallback: () => ({ identity: owner, psk: key }),
  });
  try {
    await once(socket, "secureConnect", { signal });
    if (!socket.isSessionReused()) throw new Error("what answers there does not have the replica's key");
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

/** A server that passes on only those who have `key`. It has no certificate, so no other handshake can succeed. */
export function createPeerServer(replicaId: string, key: Buffer, accept: (socket: Socket) => void): Server {
  /** By remote address, the oldest first. Node does not say which connection a TLS socket was made from. */
  const handshakes = new Map<string, { socket: Socket; deadline: NodeJS.Timeout }>();
  const nameOf = ({ remoteAddress, remotePort, localAddress }: Socket): string =>
    `${remoteAddress} ${remotePort} ${localAddress}`;
  const settle = (name: string): Socket | undefined => {
    const { socket, deadline } = handshakes.get(name) ?? {};
    clearTimeout(deadline);
    handshakes.delete(name);
    return socket;
  };
  const drop = (name: string): void => void settle(name)?.destroy();

  return createServer({ ...PROTOCOL, pskCallback: (_, identity) => (identity === replicaId ? key : null) })
    .on("connection", (socket: Socket) => {
      const name = nameOf(socket.unref());
      drop(name);
      // The oldest gives way, so that idle strangers cannot keep a replica out.
      const [oldest] = handshakes.keys();
      if (oldest && handshakes.size >= MAX_HANDSHAKES) drop(oldest);
      handshakes.set(name, { socket, deadline: setTimeout(drop, HANDSHAKE_MS, name).unref() });
      socket.once("close", () => handshakes.get(name)?.socket === socket && settle(name));
    })
    .on("secureConnection", (socket: TLSSocket) => {
      settle(nameOf(socket));
      accept(socket);
    })
    .unref();
}
