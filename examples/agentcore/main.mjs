import { text } from "node:stream/consumers";
import { AgentServer, ClaudeAgent, PostgresDb } from "turnhold";
import { AgentCoreSandbox } from "turnhold/agentcore";
import { ScriptedModel } from "turnhold/testing";

const { RUNTIME_ARN, DATABASE_URL } = process.env;

// The provider by itself: one computer, one command.
const sandbox = new AgentCoreSandbox({ runtimeArn: RUNTIME_ARN });
const computer = await sandbox.create({ sessionId: crypto.randomUUID() });
console.log("provider:", (await computer.exec("echo uid $(id -u) in $PWD")).stdout.trim());
await computer.destroy();

// The scripted model runs each line that begins with "$ ". For Claude itself, leave out apiKey and baseUrl.
const model = await ScriptedModel.start();
const db = new PostgresDb({ url: DATABASE_URL });
const coder = new ClaudeAgent({ id: "coder", db, sandbox, apiKey: "none", baseUrl: model.anthropicUrl });
const sessionId = crypto.randomUUID();

async function turn(label, message, files) {
  const run = await coder.run(message, { sessionId, files });
  if (run.error) throw new Error(run.error.message);
  const { resumed, generation } = run.metadata.sandbox;
  console.log(`${label}: ${run.tools[0].result} (${resumed ? "warm" : "cold"}, generation ${generation})`);
}

const attachment = { name: "start.txt", content: Buffer.from("one\n") };
await turn("attachment", "$ cp .turnhold/uploads/*/start.txt notes; xargs < notes", [attachment]);
await turn("warm turn", "$ echo two >> notes; xargs < notes");

// Each turn commits a checkpoint, which can be read with no computer.
console.log("checkpoint:", JSON.stringify(await text(coder.session(sessionId).read("notes"))));

// A cancel stops the microVM, and leaves the session as it was. What the turn did is only in its draft.
for await (const event of coder.stream("$ rm notes\n$ sleep 600", { sessionId })) {
  if (event.type === "ToolCallCompleted") await coder.cancel(event.runId);
  if (event.type === "RunCancelled") console.log("cancelled: after rm notes");
}

// So the next turn gets a new microVM, restored from the last checkpoint. The same follows an expiry or a crash.
await turn("recovery", "$ xargs < notes");

// The same agent and session over HTTP.
const server = new AgentServer({ db, agents: [coder], logger: false });
const { url } = await server.listen({ port: 0 });
const body = new URLSearchParams({ message: "$ wc -l < notes", session_id: sessionId, stream: "false" });
const response = await fetch(`${url}/agents/coder/runs`, { method: "POST", body });
console.log("server:", (await response.json()).status);

// A warm microVM is paid for. Stop this session's now, and any that a crashed process has left.
console.log("retired:", await coder.coordinator.retireComputer(sessionId));
console.log("swept:", await coder.coordinator.sweepWarm());

await server.close();
await db.close();
await model.close();
