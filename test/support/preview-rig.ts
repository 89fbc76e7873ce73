import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { Readable } from "node:stream";
import { onTestFinished } from "vitest";
import { WebSocketServer } from "ws";
import { previewBase, previewDomainOf } from "../../src/core/preview-domain.js";
import { AgentServer } from "../../src/index.js";
import { createPreview } from "../../src/sessions/previews.js";
import { createSession } from "../../src/sessions/records.js";
import { newDb } from "./agents.js";
import { echoAgent } from "./http.js";
import { listen } from "./listen.js";

export const echoRequest = ({ method, url, headers }, response) =>
  response.end(JSON.stringify({ method, url, headers }));

/**
 * A server whose previews lead to a server of the test's, in place of a computer. `app` is that server or its handler.
 * `computer.before` runs at each connection, and may wait, throw, or give false for a computer that is not awake.
 */
export async function previewRig(app = echoRequest, options = {}) {
  const backend = typeof app === "function" ? createServer(app) : app;
  const sockets = new WebSocketServer({ noServer: true });
  backend.on("upgrade", (request, socket, head) =>
    sockets.handleUpgrade(request, socket, head, (peer) =>
      peer
        .on("error", () => {})
        .on("message", (data) => peer.send(`${data}` === "headers" ? JSON.stringify(request.headers) : data)),
    ),
  );
  const servicePort = await listen(backend);
  const computer = { streams: [], before: async (_options) => true };
  const log = [];
  const record = (fields, message) => log.push({ ...fields, message });

  async function replica(db) {
    const logger = { debug: record, info: record, warn: record, error: record };
    const server = new AgentServer({ db, agents: [echoAgent().agent], logger, ...options });
    server.service.attach = async (_session, { type }, attachOptions) => {
      const status = { name: "web", command: "app", port: servicePort, state: "running", restarts: 0 };
      if (type === "status") return Readable.from([`${JSON.stringify([status])}\n`], { objectMode: false });
      if ((await computer.before(attachOptions)) === false) return undefined;
      const stream = connect({ port: servicePort, host: "127.0.0.1", noDelay: true });
      computer.streams.push(stream);
      await once(stream, "connect");
      return stream;
    };
    onTestFinished(() => server.close());
    return { server, ...(await server.listen({ port: 0 })) };
  }

  const db = newDb();
  const { server, url: api, port } = await replica(db);
  const database = await db.open();
  const session = await createSession(database, { sessionId: "s1", componentType: "agent", componentId: "fn" });
  const base = previewBase(previewDomainOf(options.previewDomain), api);
  const create = (more = {}) => createPreview(database, session, { service: "web", seconds: 3600, base, ...more });
  return {
    ...{ db, server, api, port, backend, servicePort, computer, log, create },
    ...(await create()),
    another: () => replica(newDb({ schema: db.schema })),
  };
}
