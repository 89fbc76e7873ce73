// One replica of the app builder's back end. main.mjs starts two of them.
import { AgentServer, ClaudeAgent, CodexAgent, PostgresDb } from "turnhold";
import { LocalSandbox } from "turnhold/local";

const { DATABASE_URL, HARNESS, MODEL_URL, PREVIEW_DOMAIN } = process.env;
const db = new PostgresDb({ url: DATABASE_URL });

const builder = new (HARNESS === "codex" ? CodexAgent : ClaudeAgent)({
  id: "builder",
  db,
  sandbox: new LocalSandbox(),
  instructions: 'You build web apps. Serve each as the service "web", which the user is watching.',
  // For the real model, leave these two out.
  apiKey: "none",
  baseUrl: MODEL_URL,
});

const server = new AgentServer({
  agents: [builder],
  // It leads to the balancer, so a preview's URL outlives any one replica.
  previewDomain: PREVIEW_DOMAIN,
  // A session stays with the replica that has its computer, even on a slow machine. main.mjs counts on that.
  queue: { headStartSeconds: 10 },
  logger: false,
});
const { port } = await server.listen({ port: 0 });

process.once("disconnect", () => server.close().finally(() => db.close()));
process.send({ port });
