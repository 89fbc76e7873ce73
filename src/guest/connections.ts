import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import type { Call } from "./server.js";

/** The computer's way out: a loopback port whose connections are carried, unread, to the host's gateway. */
export class Connections {
  readonly port: Promise<number>;
  readonly #waiting = new Map<string, Socket>();
  #nextId = 0;
  #host: Call | undefined;

  constructor() {
    const server = createServer({ noDelay: true }, (socket) => this.#accept(socket)).listen(0, "127.0.0.1");
    this.port = once(server, "listening").then(() => (server.address() as AddressInfo).port);
  }

  #accept(socket: Socket): void {
    const id = this.#nextId++;
    socket.on("error", () => {});
    if (!this.#host) return void socket.destroy();
    this.#waiting.set(String(id), socket);
    socket.once("close", () => this.#waiting.delete(String(id)));
    this.#host.send({ id }).catch(() => socket.destroy());
  }

  /** Tells the host of each new connection, for as long as the call lasts. */
  async announce(call: Call): Promise<void> {
    this.#host = call;
    await once(call.signal, "abort");
    this.#host = undefined;
  }

  async tunnel(call: Call): Promise<void> {
    const socket = this.#waiting.get(call.argument);
    if (!socket) return;
    this.#waiting.delete(call.argument);
    pipeline(call.body, socket, { signal: call.signal }).catch(() => socket.destroy());
    for await (const bytes of socket) await call.write(bytes);
  }
}
