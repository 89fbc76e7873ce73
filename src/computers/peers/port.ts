import { randomBytes } from "node:crypto";
import { once } from "node:events";
import type { AddressInfo, Server, Socket } from "node:net";
import { hasCode, messageOf, warn } from "../../core/errors.js";
import type { Database } from "../../db/database.js";
import type { Mux } from "../../guest/protocol/mux/mux.js";
import { answer } from "./answer.js";
import type { AttachHere } from "./call.js";
import { peerMux } from "./connection.js";
import { forgetPeer, type PeerRecord, recordPeer } from "./records.js";
import { createPeerServer } from "./tls.js";

const EVERY_ADDRESS = ["0.0.0.0", "::"];

/** The port at which this process takes calls for its computers. Its key is its own, and dies with it. */
export class PeerPort {
  readonly #db: Database;
  readonly #attachHere: AttachHere;
  readonly #key = randomBytes(32);
  readonly #connections = new Set<Mux>();
  #listening: { server: Server; host: string | undefined } | undefined;
  #announcing: Promise<void> | undefined;
  #lastFailure: string | undefined;
  #closed = false;

  constructor(db: Database, attachHere: AttachHere) {
    this.#db = db;
    this.#attachHere = attachHere;
  }

  /** Opens the port unless it is open, and records it. The row may have gone while this replica seemed absent. */
  announce(): void {
    if (this.#closed) return;
    this.#announcing ??= this.#open()
      .then((place) => recordPeer(this.#db, this.#db.replicaId, { key: this.#key, ...place }))
      .catch((error: unknown) => {
        if (!hasCode(error, "database_unavailable", "closed")) warn("Could not record the peer port", error);
      })
      .finally(() => (this.#announcing = undefined));
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#announcing;
    this.#listening?.server.close();
    for (const connection of this.#connections) connection.close();
    // A row that stays is deleted by the next replica that opens a port.
    await forgetPeer(this.#db, this.#db.replicaId).catch(() => {});
  }

  async #open(): Promise<Omit<PeerRecord, "key">> {
    const { address, port = 0, host = address ? undefined : this.#db.localAddress } = this.#db.peerSettings;
    const dialled = address?.host ?? (host && !EVERY_ADDRESS.includes(host) ? host : this.#db.localAddress);
    try {
      const bound = (await this.#listen(host, port)).address() as AddressInfo;
      return { host: dialled, port: address?.port ?? bound.port, failure: null };
    } catch (error) {
      const failure = messageOf(error);
      if (failure !== this.#lastFailure) warn("Could not open the peer port", error);
      this.#lastFailure = failure;
      return { host: dialled, port: address?.port ?? port, failure };
    }
  }

  async #listen(host: string | undefined, port: number): Promise<Server> {
    if (this.#listening && this.#listening.host === host) return this.#listening.server;
    // The connection to Postgres has come back from another address.
    this.#listening?.server.close();
    this.#listening = undefined;
    const server = createPeerServer(this.#db.replicaId, this.#key, (socket) => this.#accept(socket));
    // Exclusive, or the workers of a Node cluster would share one port, and get each other's connections.
    await once(server.listen({ host, port, exclusive: true }), "listening");
    server.on("error", (error) => warn("The peer port could not take a connection", error));
    this.#listening = { server, host };
    return server;
  }

  #accept(socket: Socket): void {
    if (this.#closed) return void socket.destroy();
    const connection = peerMux(socket, (channel) => void answer(channel, this.#attachHere));
    this.#connections.add(connection);
    void connection.closed.then(() => this.#connections.delete(connection));
  }
}
