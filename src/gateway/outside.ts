import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { connect, type Socket } from "node:net";

/** All that the proxy does beyond this process. */
export interface Outside {
  resolve(name: string): Promise<string[]>;
  /** Is given an address and never a name, so no second look-up can give another answer than the one checked. */
  connect(address: string, port: number, signal: AbortSignal): Promise<Socket>;
}

const CONNECT_TIMEOUT_MS = 10_000;

export const realOutside: Outside = {
  // IPv4 first: where IPv6 is broken, it tends to fail by timing out.
  resolve: async (name) =>
    (await lookup(name, { all: true })).sort((a, b) => a.family - b.family).map(({ address }) => address),

  async connect(address, port, signal) {
    const socket = connect({ host: address, port, noDelay: true, allowHalfOpen: true }).on("error", () => {});
    const timer = setTimeout(() => socket.destroy(new Error("connecting timed out")), CONNECT_TIMEOUT_MS);
    try {
      await once(socket, "connect", { signal });
      return socket;
    } catch (error) {
      socket.destroy();
      throw error;
    } finally {
      clearTimeout(timer);
    }
  },
};
