import { mkdirSync } from "node:fs";
import { connect, createServer, type Server, type Socket } from "node:net";
import { join } from "node:path";
import { SOCKET } from "../../src/db/embedded/server.js";

/** A simple query, as it is on the wire. */
const COMMIT = Buffer.from("Q\0\0\0\x0bCOMMIT\0", "latin1");

/** One replica's way to Postgres. */
export class Link {
  readonly dir: string;
  /** The next COMMIT is carried out, and its connection breaks in place of the answer. */
  losesCommitAnswer = false;
  readonly #server: Server;
  readonly #sockets = new Set<Socket>();
  #cut = false;
  #stalled = false;

  constructor(dir: string, postgresSocket: string) {
    mkdirSync(dir);
    this.dir = dir;
    this.#server = createServer((client) =>
      this.#cut ? client.destroy() : this.#join(client, connect(postgresSocket)),
    );
    this.#server.listen(join(dir, SOCKET));
  }

  /** Breaks the connections, and refuses new ones. */
  setCut(cut: boolean): void {
    this.#cut = cut;
    if (cut) for (const socket of this.#sockets) socket.destroy();
  }

  /** Nothing gets through. What was sent meanwhile arrives afterwards, even if its sender has given up. */
  setStalled(stalled: boolean): void {
    this.#stalled = stalled;
    for (const socket of this.#sockets) socket[stalled ? "pause" : "resume"]();
  }

  close(): void {
    this.setCut(true);
    this.#server.close();
  }

  #join(client: Socket, upstream: Socket): void {
    let doomed = false;
    client.on("data", (bytes) => {
      if (this.losesCommitAnswer && bytes.includes(COMMIT)) [doomed, this.losesCommitAnswer] = [true, false];
      upstream.write(bytes);
    });
    upstream.on("data", (bytes) => (doomed ? client.destroy() : client.write(bytes)));
    for (const [socket, other] of [
      [client, upstream],
      [upstream, client],
    ] as const) {
      this.#sockets.add(socket);
      if (this.#stalled) socket.pause();
      socket.on("error", () => {});
      socket.on("close", () => {
        this.#sockets.delete(socket);
        other.end();
      });
    }
  }
}
