import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import pg from "pg";
import { onTestFinished } from "vitest";
import { scratchDir } from "./agents.js";
import { databaseUrl } from "./database.js";

/** Stands between a replica and the test's Postgres, to lose answers and to cut it off. */
export async function postgresProxy() {
  const { host, port, user, database } = new pg.Client({ connectionString: databaseUrl() });
  const dir = scratchDir();
  const sockets = new Set();
  const proxy = {
    url: `postgres://${user}@/${database}?host=${encodeURIComponent(dir)}`,
    down: false,
    /** Connections stay open, and nothing gets through. */
    silent: false,
    /** Called with all that a connection has sent. If true, the last of it is delivered and its answer is lost. */
    loseAnswerTo: (_sent: string) => false,
    cutOff() {
      proxy.down = true;
      for (const socket of sockets) socket.destroy();
    },
  };
  const server = createServer({ allowHalfOpen: true }, (client) => {
    if (proxy.down) return void client.destroy();
    const upstream = host.startsWith("/") ? connect(join(host, `.s.PGSQL.${port}`)) : connect(port, host);
    let sent = "";
    let doomed = false;
    for (const [socket, other] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(socket);
      socket.on("error", () => {}).on("close", () => other.destroy());
    }
    client.on("data", (bytes) => {
      sent = (sent + bytes.toString("latin1")).slice(-20_000);
      doomed ||= proxy.loseAnswerTo(sent);
      if (!proxy.silent) upstream.write(bytes);
    });
    client.on("end", () => proxy.silent || client.end());
    upstream.on("data", (bytes) => (doomed ? client.destroy() : client.write(bytes)));
  }).listen(join(dir, ".s.PGSQL.5432"));
  await once(server, "listening");
  onTestFinished(() => {
    proxy.cutOff();
    server.close();
  });
  return proxy;
}
