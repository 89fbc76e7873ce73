import { once } from "node:events";
import { onTestFinished } from "vitest";

/** Gives the server a loopback port until the test ends. */
export async function listen(server, host = "127.0.0.1") {
  const sockets = new Set();
  await once(server.on("connection", (socket) => sockets.add(socket)).listen(0, host), "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return server.address().port;
}
