import { readdirSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { eventually, KEY, newDb, scratchDir, startModel } from "../../../test/support/agents.js";
import { describeDocker, describeLocal, dockerSandbox, localSandbox } from "../../../test/support/sandboxes.js";
import { startReplica } from "../../../test/support/stored.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";
import { ClaudeAgent } from "../../agents/harness/claude-agent.js";
import { FileCheckpointStore } from "../../checkpoint/file-store.js";
import { DockerClient } from "../../sandbox/docker/client.js";
import { AgentFactory } from "./factory.js";

const outcome = ({ body }) => [body.status, body.metadata?.sandbox?.resumed, body.tools?.at(-1)?.result];
const filesIn = (dir) => readdirSync(dir, { recursive: true }).filter((name) => name.endsWith(".pack"));

describeDocker("an agent that a factory builds, sandbox and store too,", () => {
  test("stays warm while it is built alike, for one user, and leaves nothing behind", async () => {
    const [model, dir] = [await startModel(), scratchDir()];
    const factory = ({ input }) =>
      new ClaudeAgent({
        ...{ apiKey: KEY, baseUrl: model.anthropicUrl, sandbox: dockerSandbox({ env: { TIER: input.tier } }) },
        checkpoints: { store: new FileCheckpointStore({ dir, shared: true }) },
      });
    const { as, db } = await startReplica({ agents: [new AgentFactory({ id: "coder", factory })] });
    const [ada, bob] = [await as("ada"), await as("bob")];
    const turn = (who, message, tier) =>
      who.run("/agents/coder", message, { session_id: "s", factory_input: { tier } });
    expect(outcome(await turn(ada, "$ echo $TIER | tee a", "free"))).toEqual(["COMPLETED", false, "free"]);

    const [begun, cleared, opened] = [
      vi.spyOn(globalThis, "setInterval"),
      vi.spyOn(globalThis, "clearInterval"),
      vi.spyOn(DockerClient, "open"),
    ];
    onTestFinished(() => vi.restoreAllMocks());
    expect((await turn(bob, "$ cat a", "free")).status).toBe(404);
    expect(outcome(await turn(ada, "$ cat a", "free"))).toEqual(["COMPLETED", true, "free"]);
    expect(outcome(await turn(ada, "$ echo $TIER $(cat a) > b; mv b a; cat a", "paid"))).toEqual([
      "COMPLETED",
      false,
      "paid free",
    ]);
    const stillTicking = () => begun.mock.results.filter(({ value }) => !cleared.mock.calls.flat().includes(value));
    // Not `eventually`, which has an interval of its own.
    await expect.poll(() => stillTicking().length, { timeout: 30_000 }).toBe(0);
    expect(opened).not.toHaveBeenCalled();

    expect((await ada.send("GET", "/filesystem/content?session_id=s&path=a")).body.content).toBe("paid free\n");
    expect(filesIn(dir)).not.toEqual([]);
    await ada.send("DELETE", "/sessions/s");
    const { namespace } = await db.open();
    await eventually(async () => expect([await dockerSandbox().list(namespace), filesIn(dir)]).toEqual([[], []]));
  });
});

describeLocal("a stored harness agent", () => {
  test(
    "stays warm until a version changes it, keeps the operator's limits, and has its files read and rewound",
    ALL_ONLY,
    async () => {
      const model = await startModel();
      const claude = {
        harness: "claude",
        apiKey: KEY,
        baseUrl: model.anthropicUrl,
        instructions: "House rules.",
        disallowedTools: ["Write"],
      };
      const { as } = await startReplica({
        registry: {
          models: { claude, careful: { ...claude, requireApproval: ["Bash"] } },
          sandboxes: { box: localSandbox() },
        },
      });
      const ada = await as("ada");
      const config = { harness: "claude", model: "claude", sandbox: "box" };
      await ada.store("agent", "coder", config);
      const turn = (message) => ada.run("/agents/coder", message, { session_id: "s" });
      const first = await turn("$ echo one | tee a");
      expect([first, await turn("$ echo two >> a; tail -1 a")].map(outcome)).toEqual([
        ["COMPLETED", false, "one"],
        ["COMPLETED", true, "two"],
      ]);
      await ada.publish("coder", { ...config, instructions: "My rules.", disallowed_tools: ["Edit"] });
      expect(outcome(await turn("$ wc -l < a"))).toEqual(["COMPLETED", false, "2"]);
      const { raw, body } = model.requests.at(-1);
      expect(raw).toContain("House rules.\\n\\nMy rules.");
      expect(body.tools.map(({ name }) => name).filter((name) => ["Read", "Write", "Edit"].includes(name))).toEqual([
        "Read",
      ]);

      await ada.store("agent", "lax", { ...config, model: "careful", require_approval: ["Read"] });
      expect((await ada.run("/agents/lax", "$ true")).body.status).toBe("PAUSED");

      const fork = (await ada.send("POST", "/sessions/s/fork", {})).body.session_id;
      for (const session of ["s", fork]) {
        const { body: runs } = await ada.send("GET", `/sessions/${session}/runs`);
        expect((await ada.send("POST", `/sessions/${session}/rewind`, { to: runs[0].run_id })).body).toMatchObject({
          status: "COMPLETED",
        });
        expect((await ada.send("GET", `/filesystem/content?session_id=${session}&path=a`)).body.content).toBe("one\n");
      }
    },
  );

  test.for(["registry", "factory"])("has the computers of an earlier process swept at start: %s", async (owner) => {
    const [db, sandbox] = [newDb(), localSandbox()];
    const { namespace } = await db.open();
    await sandbox.provider.create({ namespace, agentId: "gone", sessionId: "s", generation: 1 });
    expect(await sandbox.list(namespace)).toHaveLength(1);
    const agents = [new AgentFactory({ id: "f", sandboxes: [sandbox], factory() {} })];
    await startReplica(owner === "factory" ? { db, agents } : { db, registry: { sandboxes: { sandbox } } });
    await eventually(async () => expect(await sandbox.list(namespace)).toEqual([]));
  });
});
