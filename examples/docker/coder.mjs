import { ClaudeAgent, PostgresDb } from "turnhold";
import { DockerSandbox } from "turnhold/docker";
import { ScriptedModel } from "turnhold/testing";

// For Claude itself, set ANTHROPIC_API_KEY, and leave out the model, apiKey and baseUrl.
const model = await ScriptedModel.start();

const db = new PostgresDb({ url: process.env.DATABASE_URL });
const sandbox = new DockerSandbox({ image: process.env.IMAGE });
export const coder = new ClaudeAgent({ id: "coder", db, sandbox, apiKey: "none", baseUrl: model.anthropicUrl });
export const sessionId = crypto.randomUUID();

/** Has the agent run one command, and prints its output and the path that the turn took. */
export async function shell(command, options) {
  const run = await coder.run(`$ ${command}`, { sessionId, ...options });
  if (run.error) throw new Error(run.error.message);
  console.log(`${run.metadata.sandbox.resumed ? "warm" : "cold"}: ${run.tools[0].result}`);
  return run;
}

export async function close() {
  await db.close();
  await model.close();
}
