import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { Agent, PostgresDb } from "turnhold";
import { tool } from "turnhold/tools";
import { z } from "zod";

// Reads its key from GOOGLE_GENERATIVE_AI_API_KEY.
const google = createGoogleGenerativeAI({ baseURL: process.env.GEMINI_BASE_URL });

const orders = { 17: { item: "Desk lamp", status: "shipped", arrives: "Friday" } };

const findOrder = tool({
  name: "find_order",
  description: "Looks up an order by its number.",
  inputSchema: z.object({ number: z.int() }),
  readOnly: true,
  execute: ({ number }) => orders[number] ?? "There is no such order.",
});

const db = new PostgresDb({ url: process.env.DATABASE_URL });
const support = new Agent({
  id: "support",
  db,
  model: google("gemini-3.8-flash"),
  instructions: "You answer a shop's customers, briefly.",
  tools: [findOrder],
});

const sessionId = crypto.randomUUID();
for (const message of ["Where is order 17?", "What was in it?"]) {
  const run = await support.run(message, { sessionId });
  console.log(`> ${message}\n${run.error?.message ?? run.content}\n`);
  if (run.error) process.exitCode = 1;
}
await db.close();
