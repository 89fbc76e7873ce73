import { AgentServer, ExternalAgent, PostgresDb } from "turnhold";

class Shouter extends ExternalAgent {
  async runTurn({ prompt }) {
    console.log("running", prompt);
    return { content: prompt.toUpperCase() };
  }
}

const db = new PostgresDb({ url: process.env.DATABASE_URL });
const shouter = new Shouter({ id: "shouter", db });
const sessionId = crypto.randomUUID();
const submit = (message) => shouter.submit(message, { sessionId, idempotencyKey: `${sessionId}/${message}` });

const [one, two, three] = [await submit("one"), await submit("two"), await submit("three")];
console.log("two waits on one:", two.waitingOn === one.runId);
console.log("a retry gives the same run:", (await submit("three")).runId === three.runId);
console.log("two is", (await shouter.cancel(two.runId)).status);

const server = new AgentServer({ agents: [shouter], logger: false });
await server.listen({ port: 0 });
for await (const event of shouter.resume(three.runId)) if (event.type === "RunCompleted") console.log(event.content);

await server.close();
await db.close();
