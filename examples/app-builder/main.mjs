// node main.mjs [claude | codex] [--stay]
import { fork } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline/promises";
import { TurnholdClient } from "turnhold/client";
import { startBalancer } from "./balancer.mjs";
import { startModel } from "./model.mjs";
import { view, watch } from "./viewer.mjs";

const harness = process.argv.includes("codex") ? "codex" : "claude";
const [model, balancer, replicas] = [await startModel(), await startBalancer(), []];
const client = new TurnholdClient({ url: `http://127.0.0.1:${balancer.port}` });
const builder = client.agent("builder");

async function startReplica() {
  const env = {
    ...process.env,
    HARNESS: harness,
    MODEL_URL: harness === "codex" ? model.openaiUrl : model.anthropicUrl,
    PREVIEW_DOMAIN: `http://previews.localhost:${balancer.port}`,
  };
  const child = fork(new URL("replica.mjs", import.meta.url), { env });
  const replica = { child, exited: once(child, "exit") };
  replicas.push(replica);
  const [started] = await Promise.race([once(child, "message"), replica.exited]);
  if (!started?.port) throw new Error("A replica could not start.");
  balancer.ports.push(started.port);
  return replica;
}

async function finished(accepted) {
  const run = await builder.wait(accepted);
  if (run.status !== "COMPLETED") throw new Error(`A run is ${run.status}: ${run.error?.message ?? run.content}`);
}

const ask = async (session_id, message) => finished(await builder.submit({ session_id, message }));
const show = async (label, url, method) => console.log(`${label}: ${(await view(url, method)).shows}`);

try {
  // The first turn runs before the second replica starts, so that we know which one has the computer.
  const owner = await startReplica();
  const session_id = crypto.randomUUID();
  await ask(session_id, "Build a page for my bakery");
  await startReplica();
  const { url } = await client.previews.create(session_id, { service: "web" });
  await show("Built", url);
  await show("Liked, on the other replica", url, "POST");

  const page = await watch(url);
  const turn = await builder.submit({ session_id, message: "Call it Rye & Co" });
  await page.changed;
  await show(`While the turn is ${(await builder.get(turn)).status}`, url);
  model.finishThinking();
  await finished(turn);

  await finished(await builder.upload({ session_id, path: "index.html", content: "<h1>Rye & Daughters</h1>" }));
  await show("Edited by hand", url);

  const forked = await client.sessions.fork(session_id);
  await ask(forked.session_id, "Make it a cafe");
  const { url: forkUrl } = await client.previews.create(forked.session_id, { service: "web" });
  await show("The fork, liked again", forkUrl, "POST");
  await show("The original", url);

  const before = await view(url);
  owner.child.kill("SIGKILL");
  await owner.exited;
  const after = await view(url);
  console.log(`After its replica was killed: ${after.shows}`);
  console.log(`The app was started anew: ${after.process !== before.process}`);

  if (process.argv.includes("--stay")) {
    const terminal = createInterface(process.stdin, process.stdout);
    await terminal.question(`\nThe app: ${url}\nThe fork: ${forkUrl}\nPress Enter to stop. `);
    terminal.close();
  }
} finally {
  model.finishThinking();
  for (const { child } of replicas) if (child.connected) child.disconnect();
  await Promise.all(replicas.map(({ exited }) => exited));
  await model.close();
}
