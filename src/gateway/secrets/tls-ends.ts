import type { Duplex } from "node:stream";
import { createServer, type Server } from "node:tls";
import { authorityOf, type Destination } from "../allow-list.js";
import type { CertificateAuthority } from "./authority.js";

const DISTRUST = /ALERT_(UNKNOWN_CA|BAD_CERTIFICATE|CERTIFICATE_UNKNOWN)/;

export interface TlsEndListener {
  /** Is given what the program sends, decrypted. */
  onSecure(connection: Duplex, to: Destination): void;
  onDistrusted(to: Destination): void;
}

/** The proxy's end of a program's TLS connections, in the name of the hosts that it asked for. */
export class TlsEnds {
  readonly #authority: CertificateAuthority;
  readonly #listener: TlsEndListener;
  /** They listen on no port. One for each host, so that a program can resume its sessions. */
  readonly #servers = new Map<string, Server>();

  constructor(authority: CertificateAuthority, listener: TlsEndListener) {
    this.#authority = authority;
    this.#listener = listener;
  }

  async accept(client: Duplex, to: Destination): Promise<void> {
    const identity = await this.#authority.identityOf(to.host);
    if (client.destroyed) return;
    let server = this.#servers.get(authorityOf(to));
    if (!server) {
      server = createServer({ ...identity, ALPNProtocols: ["http/1.1", "http/1.0"] })
        .on("secureConnection", (connection) => this.#listener.onSecure(connection, to))
        .on("tlsClientError", (error: NodeJS.ErrnoException, connection) => {
          connection.destroy();
          if (DISTRUST.test(error.code ?? "")) this.#listener.onDistrusted(to);
        });
      this.#servers.set(authorityOf(to), server);
    }
    // Node would keep a connection that is left in mid-handshake for two minutes, and a computer has only so many.
    client.once("end", () => client.destroy());
    server.emit("connection", client);
  }
}
