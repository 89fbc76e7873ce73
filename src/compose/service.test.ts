import { expect, test } from "vitest";
import { functionAgent, newDb } from "../../test/support/agents.js";
import { localSandbox } from "../../test/support/sandboxes.js";
import { ClaudeAgent } from "../agents/harness/claude-agent.js";
import { FileCheckpointStore } from "../checkpoint/file-store.js";
import { AgentFactory } from "./factory/factory.js";
import { Service } from "./service.js";
import { Workflow } from "./workflow/workflow.js";

const inWorkflow = (agent) => ({ workflows: [new Workflow({ id: "w", steps: [{ name: "a", run: agent }] })] });

test("a server with a sandboxed agent and no database is refused before it starts, even if the agent is only a step", () => {
  const coder = () => new ClaudeAgent({ id: "coder", sandbox: localSandbox() });
  for (const listings of [{ agents: [coder()] }, inWorkflow(coder())])
    expect(() => new Service(listings)).toThrow(expect.objectContaining({ code: "database_required" }));
});

test("a server does not start with a checkpoint folder that only its own host sees", async () => {
  const store = new FileCheckpointStore({ dir: "/nonexistent/checkpoints" });
  const coder = () => new ClaudeAgent({ id: "coder", sandbox: localSandbox(), checkpoints: { store } });
  const factory = new AgentFactory({ id: "f", checkpointStores: [store], factory: coder });
  const db = newDb();
  for (const listings of [{ agents: [coder()] }, inWorkflow(coder()), { agents: [factory] }]) {
    await expect(new Service({ db, ...listings }).start()).rejects.toMatchObject({
      code: "invalid_settings",
      message: expect.stringMatching(/file:\/nonexistent\/checkpoints.*shared: true/),
    });
  }
});

test("with queuePerSession off, the runs of an agent that keeps a conversation still wait for each other", async () => {
  const db = newDb({ queue: { queuePerSession: false } });
  const agents = [
    functionAgent({ db }, async () => ({ content: "" })),
    new ClaudeAgent({ id: "host", db }),
    new ClaudeAgent({ id: "sandboxed", db, sandbox: localSandbox() }),
  ];
  for (const agent of agents) {
    const first = await agent.submit("one", { sessionId: agent.id });
    expect((await agent.submit("two", { sessionId: agent.id })).waitingOn).toBe(first.runId);
  }
});
