import { connect, type Socket } from "node:net";
import type { Duplex } from "node:stream";

/** Loopback answers at once, unless the service has more connections waiting than it allows. */
const CONNECT_TIMEOUT_MS = 5_000;

/** Often at first, and less so for a port that takes its time. */
export const pollMs = (waitedMs: number, mostMs: number): number => Math.min(5 + waitedMs / 20, mostMs);

function connectTo(host: string, port: number): Promise<Socket | undefined> {
  return new Promise((resolve) => {
    const socket = connect({ host, port, noDelay: true, allowHalfOpen: true });
    const timer = setTimeout(() => socket.destroy(), CONNECT_TIMEOUT_MS);
    const settle = (result?: Socket): void => {
      clearTimeout(timer);
      resolve(result);
    };
    socket.on("error", () => {}).once("close", () => settle());
    // With nobody listening, the kernel may pick that very port for this end, and connect the socket to itself.
    socket.once("connect", () => (socket.localPort === port ? socket.resetAndDestroy() : settle(socket)));
  });
}

/** A port of the computer's loopback. A server that binds `localhost` may be on either address. */
export class LoopbackPort {
  readonly number: number;
  /** The one that answered last comes first. */
  #hosts = ["127.0.0.1", "::1"];

  constructor(number: number) {
    this.number = number;
  }

  /** Undefined if it is not open. */
  async connect(): Promise<Socket | undefined> {
    const hosts = this.#hosts;
    for (const host of hosts) {
      const socket = await connectTo(host, this.number);
      if (!socket) continue;
      if (host !== hosts[0]) this.#hosts = hosts.toReversed();
      return socket;
    }
    return undefined;
  }

  async isOpen(): Promise<boolean> {
    return (await this.connect())?.destroy() !== undefined;
  }
}

/** Carries bytes both ways. Each way ends by itself, and a break on one side breaks the other. */
export function carry(socket: Socket, stream: Duplex): void {
  if (stream.destroyed || socket.destroyed) {
    socket.destroy();
    stream.destroy();
    return;
  }
  socket.pipe(stream).pipe(socket);
  stream.once("close", () => {
    if (!stream.readableEnded || !socket.readableEnded) socket.destroy();
  });
  socket.once("close", () => {
    // An answer that came whole is delivered, even if the service would not take the rest of the request.
    if (stream.writableEnded && !stream.writableFinished) stream.once("finish", () => stream.destroy());
    else stream.destroy();
  });
}
