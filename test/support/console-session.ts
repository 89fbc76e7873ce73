import { onTestFinished } from "vitest";
import { AgentServer } from "../../src/index.js";
import { sandboxed } from "./agents.js";
import { localSandbox } from "./sandboxes.js";

/** A sandboxed agent behind a server in this process, and its session "s1". */
export async function servedSession(options?, serving?) {
  const made = await sandboxed("claude", localSandbox(), options);
  const server = new AgentServer({ agents: [made.agent], logger: false, ...serving });
  const { url } = await server.listen({ port: 0 });
  onTestFinished(() => server.close());
  return { ...made, url, session: made.agent.session("s1") };
}
