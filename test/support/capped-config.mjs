// A server with default limits and two kinds of user. Its plan comes from the test, through the environment.
import { once } from "node:events";
import { createAnthropic } from "@ai-sdk/anthropic";
import { Agent, ClaudeAgent, ExternalAgent, PostgresDb, Workflow } from "turnhold";
import { LocalSandbox } from "turnhold/local";

const { db: dbOptions, jwt, apiKey, baseUrl } = JSON.parse(process.env.PLAN);
const db = new PostgresDb(dbOptions);

/** "tools N" makes N calls of 250 kB each. "hold" lasts until the test sends SIGUSR2. */
class Puppet extends ExternalAgent {
  async runTurn({ prompt, emit, signal }) {
    const [verb, count] = prompt.split(" ", 2);
    await emit({ type: "text", text: "Working" });
    if (verb === "hold") await once(process, "SIGUSR2", { signal });
    for (let id = 0; verb === "tools" && id < count; id++) {
      await emit({ type: "toolStarted", id: `${id}`, name: "read", args: {} });
      await emit({ type: "toolCompleted", id: `${id}`, result: `€${id} `.padEnd(250_000, "x"), isError: false });
    }
    return { content: "Done" };
  }
}

process.setMaxListeners(0).on("SIGUSR2", () => {});
const puppet = new Puppet({ id: "puppet" });
const coder = new ClaudeAgent({ id: "coder", sandbox: new LocalSandbox(), apiKey, baseUrl });
const model = createAnthropic({ apiKey, baseURL: `${baseUrl}/v1` })("claude-sonnet-4-5");

export default {
  db,
  jwt,
  agents: [puppet, coder, new Agent({ id: "reader", model })],
  workflows: [new Workflow({ id: "flow", steps: [{ name: "work", run: puppet }] })],
  queue: { stopTimeoutSeconds: 0 },
};
