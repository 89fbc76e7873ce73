import { AgentFactory, AgentServer, ExternalAgent, PostgresDb, TurnholdError } from "turnhold";
import { z } from "zod";

const GREETINGS = { en: "Hello", fr: "Bonjour" };

const greeter = new AgentFactory({
  id: "greeter",
  inputSchema: z.object({ language: z.enum(["en", "fr"]).default("en") }),
  factory({ input, userId, trusted }) {
    // The caller chooses the input. Only the claims can say what the caller may have.
    if (input.language !== "en" && trusted.claims.plan !== "pro") {
      throw new TurnholdError("permission_denied", "Other languages need the pro plan.");
    }
    class Greeter extends ExternalAgent {
      async runTurn() {
        return { content: `${GREETINGS[input.language]}, ${userId}!` };
      }
    }
    return new Greeter({ id: "greeter" });
  },
});

// In place of your own sign-in.
const USERS = new Map([
  ["Bearer ada-token", { userId: "ada", claims: { plan: "pro" } }],
  ["Bearer bob-token", { userId: "bob", claims: { plan: "free" } }],
]);
const authenticate = (request) => USERS.get(request.headers.get("authorization"));

const db = new PostgresDb({ url: process.env.DATABASE_URL });
const server = new AgentServer({ db, agents: [greeter], authenticate, logger: false });
const { url } = await server.listen({ port: 0 });

for (const [user, language] of [
  ["ada", "fr"],
  ["bob", "en"],
  ["bob", "fr"],
  ["ada", "xx"],
]) {
  const response = await fetch(`${url}/agents/greeter/runs`, {
    method: "POST",
    headers: { authorization: `Bearer ${user}-token` },
    body: new URLSearchParams({ message: "Hi", stream: false, factory_input: JSON.stringify({ language }) }),
  });
  const { content, detail } = await response.json();
  console.log(response.status, content ?? detail);
}

await server.close();
await db.close();
