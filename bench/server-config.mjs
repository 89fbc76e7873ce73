// The config of the server that the benchmark measures from outside. Its plan comes through the environment.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { ClaudeAgent, CodexAgent, ExternalAgent, PostgresDb } from "turnhold";
import { DockerSandbox } from "turnhold/docker";

const plan = JSON.parse(process.env.PLAN);
const db = new PostgresDb(plan.db);
const options = { ...plan.agent, db, sandbox: new DockerSandbox(plan.sandbox) };

const gate = once(process, "SIGUSR2");

/** "flood N" sends N tokens at once, and "gated N" the same after a SIGUSR2. "tick MS" sends the time, for ever. */
class Talker extends ExternalAgent {
  async runTurn({ prompt, emit, signal }) {
    const [verb, number] = prompt.split(" ");
    while (verb === "tick") {
      // The time at which it was due, so that a stalled process shows.
      const due = Date.now() + Number(number);
      await sleep(Number(number), undefined, { signal });
      await emit({ type: "text", text: `${due}` });
    }
    if (verb === "gated") await gate;
    for (let sent = 0; sent < Number(number); sent++) await emit({ type: "text", text: "token " });
    return { content: "done" };
  }
}

export default {
  db,
  agents: [new ClaudeAgent(options), new CodexAgent(options), new Talker({ id: "talker", db })],
  queue: plan.queue,
  logger: false,
};
