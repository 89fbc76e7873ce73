import { expect, test } from "vitest";
import { scratchDir } from "./support/agents.js";
import { nodeProgram, plainUid } from "./support/node-program.js";
import { describeLocal } from "./support/sandboxes.js";

const start = nodeProgram(
  import.meta.dirname,
  `
import { randomBytes } from "node:crypto";
import { appendFileSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { ExternalAgent } from "../src/agents/external-agent.js";
import { PostgresDb } from "../src/agents/postgres-db.js";

const [dataDir, ballast] = ["data", "ballast"].map((name) => process.argv[2] + "/" + name);
const db = new PostgresDb({ dataDir, queue: { leaseSeconds: 2 } });
const agent = new (class extends ExternalAgent {
  runTurn = async ({ prompt }) => ({ content: prompt.slice(0, 4) });
})({ id: "a", db });
const say = (value) => console.log(JSON.stringify(value));
const run = (message) =>
  agent.run(message, { sessionId: "s1" }).then(
    ({ error, content }) => error ?? content,
    ({ code, message }) => ({ code, message }),
  );
function fill() {
  try {
    for (;;) appendFileSync(ballast, Buffer.alloc(1 << 20));
  } catch {}
}
async function mend() {
  rmSync(ballast);
  while (typeof (await run("next")) !== "string") await sleep(100);
}

const { runId } = await agent.run("kept", { sessionId: "s1" });
const database = await db.open();
fill();
say(await run(randomBytes(400_000).toString("hex")));
await mend();

// With no room for its log, Postgres stops altogether.
fill();
try {
  for (;;) await database.query("SELECT pg_logical_emit_message(true, 'x', repeat('x', 8000000))");
} catch {}
say(await run("lost"));
await mend();
say((await agent.getRun(runId)).content);
await db.close();`,
);

describeLocal("a full disk under the embedded database", () => {
  test("is named, loses nothing, and is got over without a restart once there is room", async () => {
    const disk = scratchDir();
    const small = ["--size", String(96 << 20), "--perms", "0777", "--tmpfs", `${disk}`];
    const through = (command) => [
      "bwrap",
      "--dev-bind",
      "/",
      "/",
      "--unshare-pid",
      "--proc",
      "/proc",
      "--die-with-parent",
      ...small,
      ...command,
    ];
    const { nextJson, ended } = start([disk], { uid: plainUid, through });
    const said = [await nextJson(), await nextJson()];
    expect(said).toEqual([
      { code: "persistence_failed", message: expect.stringMatching(/No space left.*disk/) },
      { code: "database_unavailable", message: expect.stringMatching(/disk.*is full/) },
    ]);
    expect([await nextJson(), (await ended).code]).toEqual(["kept", 0]);
  });
});
