// Stands in for your load balancer. It passes bytes on, so Host headers and WebSockets arrive as they were sent.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";

/** Gives each connection to the next of `ports` that accepts it. It knows nothing of sessions. */
export async function startBalancer() {
  const ports = [];
  async function nextReplica() {
    ports.push(...ports.splice(0, 1));
    for (const port of [...ports]) {
      const socket = connect({ host: "127.0.0.1", port, noDelay: true });
      if (await once(socket, "connect").catch(() => false)) return socket;
    }
  }
  const server = createServer({ noDelay: true }, async (caller) => {
    caller.on("error", () => {});
    const replica = await nextReplica();
    if (replica) pipeline(caller, replica, caller, () => {});
    else caller.destroy();
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return { port: server.address().port, ports };
}
