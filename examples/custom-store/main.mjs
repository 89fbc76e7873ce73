import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ClaudeAgent, PostgresDb } from "turnhold";
import { ScriptedModel } from "turnhold/testing";
import { BubblewrapSandbox } from "../custom-provider/bubblewrap-sandbox.mjs";
import { ShardedStore } from "./sharded-store.mjs";

const dirs = ["a", "b"].map((name) => mkdtempSync(join(tmpdir(), `shard-${name}-`)));
const model = await ScriptedModel.start();
const db = new PostgresDb({ url: process.env.DATABASE_URL });
const coder = new ClaudeAgent({
  id: "coder",
  db,
  sandbox: new BubblewrapSandbox(),
  checkpoints: { store: new ShardedStore(dirs) },
  apiKey: "none",
  baseUrl: model.anthropicUrl,
});
const sessionId = crypto.randomUUID();

async function append(word) {
  const run = await coder.run(`$ echo ${word} >> log && xargs < log`, { sessionId });
  if (run.error) throw new Error(run.error.message);
  console.log(`${run.metadata.sandbox.resumed ? "warm" : "cold"}: ${run.tools[0].result}`);
}

await append("one");
await append("two");
// Without its computer, the next turn is restored from the store.
await coder.coordinator.retireComputer(sessionId);
await append("three");

// The folders are about to go, so the session goes first.
await coder.deleteSessions({ sessionId });
await db.close();
await model.close();
for (const dir of dirs) rmSync(dir, { recursive: true });
