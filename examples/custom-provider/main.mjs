import { ClaudeAgent, PostgresDb } from "turnhold";
import { ScriptedModel } from "turnhold/testing";
import { BubblewrapSandbox } from "./bubblewrap-sandbox.mjs";

// For Claude itself, set ANTHROPIC_API_KEY, and leave out the model, apiKey and baseUrl.
const model = await ScriptedModel.start();
const db = new PostgresDb({ url: process.env.DATABASE_URL });
const sandbox = new BubblewrapSandbox();
const coder = new ClaudeAgent({ id: "coder", db, sandbox, apiKey: "none", baseUrl: model.anthropicUrl });
const sessionId = crypto.randomUUID();

async function append(word) {
  const run = await coder.run(`$ echo ${word} >> log && xargs < log`, { sessionId });
  if (run.error) throw new Error(run.error.message);
  const { provider, resumed } = run.metadata.sandbox;
  console.log(`${provider}, ${resumed ? "warm" : "cold"}: ${run.tools[0].result}`);
}

await append("one");
await append("two");
await coder.coordinator.retireComputer(sessionId);
await append("three");

await db.close();
await model.close();
