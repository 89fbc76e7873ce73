// The config of a replica under test. Its plan comes from the test, through the environment.
import { setTimeout as sleep } from "node:timers/promises";
import { ClaudeAgent, CodexAgent, ExternalAgent, PostgresDb } from "turnhold";
import { DockerSandbox } from "turnhold/docker";

const plan = JSON.parse(process.env.PLAN);
const db = new PostgresDb(plan.db);

/** Answers with its process id. "hold NAME" first waits for the test to open that gate; "flood N" sends N MiB. */
class Puppet extends ExternalAgent {
  async runTurn({ prompt, emit, signal }) {
    const [verb, argument] = prompt.split(" ");
    await emit({ type: "text", text: `${process.pid}` });
    if (verb === "hold") {
      const isOpen = async () =>
        (await (await db.open()).query("SELECT FROM gates WHERE name = $1", [argument])).length;
      while (!(await isOpen())) await sleep(20, undefined, { signal });
      await emit({ type: "text", text: " released" });
    }
    for (let id = 0; verb === "flood" && id < argument * 8; id++) {
      await emit({ type: "toolStarted", id: `${id}`, name: "flood", args: {} });
      await emit({ type: "toolCompleted", id: `${id}`, result: "x".repeat(128 * 1024), isError: false });
    }
    return { content: `${process.pid}` };
  }
}

const Coder = plan.kind === "codex" ? CodexAgent : ClaudeAgent;
const coder = plan.docker && new Coder({ ...plan.coder, db, sandbox: new DockerSandbox(plan.docker) });

// What this process still holds after a collection, on request.
process.on("SIGUSR2", () => {
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  console.log(`memory ${heapUsed + external}`);
});

export default { db, agents: [new Puppet({ id: "puppet", db }), coder].filter(Boolean), queue: plan.queue };
