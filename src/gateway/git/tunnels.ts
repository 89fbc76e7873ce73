import { hash, X509Certificate } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer, type Server } from "node:https";
import type { Duplex } from "node:stream";
import { TUNNEL_OPEN } from "../proxy-http.js";
import { CertificateAuthority } from "../secrets/authority.js";

/**
 * Ends the TLS of a git that has the gateway as its proxy for an https URL. That git is given the key's hash in the place
 * of an authority, so no other program in the computer trusts it, and one certificate serves for every host.
 */
export class GitTunnels {
  /** As `http.pinnedPubkey` takes it. */
  readonly pin: string;
  /** It listens on no port. */
  readonly #server: Server;

  private constructor(pin: string, server: Server) {
    this.pin = pin;
    this.#server = server;
  }

  static async create(
    answer: (url: string, request: IncomingMessage, reply: ServerResponse) => void,
  ): Promise<GitTunnels> {
    const identity = await (await CertificateAuthority.create()).identityOf("git.turnhold.invalid");
    const key = new X509Certificate(identity.cert).publicKey.export({ type: "spki", format: "der" });
    // The name only chooses among the run's repositories, so it need not be the tunnel's.
    const server = createServer({ ...identity, requestTimeout: 0, keepAliveTimeout: 0 }, (request, reply) =>
      answer(`https://${request.headers.host}${request.url}`, request, reply),
    );
    return new GitTunnels(`sha256//${hash("sha256", key, "base64")}`, server);
  }

  /** Answers a CONNECT. */
  accept(client: Duplex): void {
    client.write(TUNNEL_OPEN);
    this.#server.emit("connection", client);
  }
}
