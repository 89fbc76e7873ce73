// The program that wrote the fixtures, and that opens them again. It uses only what is public, so add to it, but change
// nothing that is here: users' programs do not change either.
import { onTestFinished } from "vitest";
import { Agent, AgentServer, FileCheckpointStore, Team, Workflow } from "../../src/index.js";
import { harnessAgent, KEY, newDb, startModel } from "../support/agents.js";
import { languageModel, notingTool } from "../support/providers.js";
import { localSandbox } from "../support/sandboxes.js";

export const ADA = { userId: "ada" };

/** Sent when the fixture is written, and again as a retry when it is opened. */
export const keyedTurn = (archive) => [
  "$ mkdir outputs; cat seed.txt ready.txt .turnhold/uploads/*/brief.txt > outputs/report.txt; echo one | tee log",
  {
    ...ADA,
    sessionId: "claude",
    idempotencyKey: "first",
    metadata: { ticket: 7, odd: "\0\ud800" },
    files: [{ name: "brief.txt", content: Buffer.from("brief\n") }],
    workspace: { archive, setup: "echo ready > ready.txt; chmod 755 ready.txt; ln -s seed.txt link" },
  },
];

export async function program({ schema, packsDir }) {
  const [db, model, made] = [newDb({ schema }), await startModel(), []];
  const sandboxed = { db, model, sandbox: localSandbox(), warmComputerSeconds: 0 };
  const claude = harnessAgent("claude", {
    ...sandboxed,
    id: "claude",
    storeEvents: true,
    requireApproval: ({ args }) => String(args.command).includes("risky"),
  });
  const checkpoints = { store: new FileCheckpointStore({ dir: packsDir }) };
  const codex = harnessAgent("codex", { ...sandboxed, id: "codex", checkpoints });

  const llm = languageModel("anthropic", model, KEY);
  const tools = [notingTool("note", made), notingTool("guarded", made, { requireApproval: true })];
  const helper = new Agent({ id: "helper", db, model: llm, tools });
  const team = new Team({ id: "team", db, model: llm, members: [helper] });
  const workflow = new Workflow({
    id: "workflow",
    db,
    steps: [
      { name: "draft", run: helper },
      { name: "count", run: () => ({ calls: made.push("count") }) },
      { name: "approve", approval: "Go on?" },
      { name: "revise", run: helper, input: "Revise it" },
    ],
  });

  const server = new AgentServer({ db, logger: false, registry: { models: { llm } } });
  onTestFinished(() => server.close());
  async function http(path, json?) {
    const init = json && {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(json),
    };
    const response = await server.fetch(new Request(`http://localhost${path}`, init));
    if (!response.ok) throw new Error(`${path} answered ${response.status}: ${await response.text()}`);
    return response.json();
  }
  return { db, model, made, server, http, components: { claude, codex, helper, team, workflow } };
}

export const delegate = (task) => `@ delegate_task_to_member ${JSON.stringify({ member_id: "helper", task })}`;
