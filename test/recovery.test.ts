import { describe, expect, test } from "vitest";
import { FileCheckpointStore } from "../src/index.js";
import {
  collect,
  completed,
  eventually,
  gate,
  HARNESSES,
  lapseLeases,
  sandboxed,
  scratchDir,
} from "./support/agents.js";
import { startUserScript } from "./support/processes.js";
import { describeAgentCore, describeAllSandboxes, describeDocker, dockerSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

/** The ids of the tool calls in a request's history that have no result. */
function unpairedCalls({ body }) {
  const items = (body.messages ?? []).flatMap(({ content }) => content).concat(body.input ?? []);
  const answered = items.map((item) => item.tool_use_id ?? (item.type?.endsWith("_output") && item.call_id));
  const calls = items.filter(({ type }) => /^tool_use$|_call$/.test(type)).map((item) => item.call_id ?? item.id);
  expect(calls).not.toEqual([]);
  return calls.filter((id) => !answered.includes(id));
}

describeAllSandboxes("another process", (makeSandbox, provider) => {
  test(
    "that closes nothing exits by itself, leaves no computer, and its session goes on here",
    onceOn("local"),
    async () => {
      const session = await sandboxed("claude", makeSandbox());
      const { exited } = startUserScript("claude", provider, session, { message: "$ echo there > a.txt" });
      expect(await exited).toMatchObject({ code: 0, stderr: "" });
      expect([await session.computers(), await session.db.sql("SELECT FROM computers")]).toEqual([[], []]);
      expect((await session.turn("$ cat a.txt")).content).toContain("there");
      expect(session.model.requests.at(-1).prompts).toHaveLength(2);
    },
  );

  test(
    "keeps its warm computer through a sweep while it lives, and loses it to the next once it is killed",
    ALL_ONLY,
    async () => {
      const session = await sandboxed("claude", makeSandbox());
      const { db, agent, computers } = session;
      const other = startUserScript("claude", provider, session, { message: "hello", linger: true });
      await other.printed(/RunCompleted/);
      await eventually(async () => expect(await computers()).toMatchObject([{ state: "paused" }]));
      expect(await agent.coordinator.sweepWarm()).toBe(0);
      expect(await computers()).toHaveLength(1);

      other.child.kill("SIGKILL");
      await eventually(async () =>
        expect(await db.sql("SELECT FROM computers WHERE replica_is_absent(owner)")).toHaveLength(1),
      );
      await agent.coordinator.sweepWarm();
      expect([await computers(), await db.sql("SELECT FROM computers")]).toEqual([[], []]);
    },
  );

  test("takes turns with this one, and neither reuses a computer that is out of date", ALL_ONLY, async () => {
    const session = await sandboxed("claude", makeSandbox());
    await session.turn("$ echo 1 >> log");
    const others = [2, 3].map((n) => startUserScript("claude", provider, session, { message: `$ echo ${n} >> log` }));
    expect(await Promise.all(others.map(({ exited }) => exited))).toMatchObject([{ code: 0 }, { code: 0 }]);
    const last = await session.turn("$ sort log | xargs");
    expect(last.metadata.sandbox).toMatchObject({ resumed: false, generation: 4 });
    expect(last.tools[0].result.trim()).toBe("1 2 3");
    expect(session.model.requests.at(-1).prompts).toHaveLength(4);
  });
});

const IN_A_TOOL_CALL = HARNESSES.map((kind) => [kind, "in a tool call"]);

function describeKilledWorkers(makeSandbox, provider, points) {
  describe.each(points)("with %s, a worker that is killed %s", onceOn("Docker codex commit"), (kind, dieAt) => {
    test("commits nothing, and its turn is run again, once, in its place", async () => {
      const storeDir = scratchDir();
      let doomed = true;
      const script = ({ prompt, toolResults }) =>
        doomed && dieAt === "in a tool call" && prompt.includes("2") && toolResults.length === 1
          ? { shell: "sleep 600" }
          : undefined;
      const checkpoints = { store: new FileCheckpointStore({ dir: storeDir }) };
      const session = await sandboxed(kind, makeSandbox(), {
        script,
        checkpoints,
        storeEvents: true,
        eventsToSkip: [],
      });
      const { db, agent, turn, model, recoveryPoint } = session;
      const first = await turn("$ echo 1 >> log");

      const database = await db.open();
      const blocked = "SELECT FROM pg_locks WHERE relation = 'checkpoint_segments'::regclass AND NOT granted";
      await database.transaction(async (tx) => {
        await tx.query("SET LOCAL idle_in_transaction_session_timeout = 0");
        if (dieAt === "in the commit") await tx.query("LOCK checkpoint_segments IN SHARE MODE");
        const other = startUserScript(kind, provider, session, { message: "$ echo 2 >> log", storeDir, dieAt });
        if (dieAt === "in the commit") {
          await eventually(async () => expect(await db.sql(blocked)).toHaveLength(1));
          other.child.kill("SIGKILL");
        }
        expect(await other.exited).toMatchObject({ signal: "SIGKILL" });
      });
      doomed = false;
      expect(await recoveryPoint()).toBe(first.metadata.sandbox.checkpointId);

      await lapseLeases(db);
      expect((await turn("$ xargs < log")).tools[0].result.trim()).toBe("1 2");
      expect(model.requests.at(-1).prompts).toEqual(["$ echo 1 >> log", "$ echo 2 >> log", "$ xargs < log"]);
      expect(unpairedCalls(model.requests.at(-1))).toEqual([]);
      const [{ id }] = await db.sql("SELECT id FROM runs WHERE seq = 2");
      const { events, attempts } = completed(await agent.getRun(id));
      expect(attempts).toBe(2);
      expect(events.map(({ index }) => index)).toEqual([...events.keys()]);
      // With a network, its first step may have been saved by then.
      const setbacks = provider === "agentcore" ? ["RunRetried", "RunResumed"] : ["RunRetried"];
      expect(events.filter(({ type }) => setbacks.includes(type))).toMatchObject([{ error: { code: "lease_lost" } }]);
      // The engine may finish creating the dead worker's computer after the sweep that looked for it.
      if (dieAt === "opening the checkpoint") await agent.coordinator.sweepWarm();
    });
  });
}

const loseComputer = async (sandbox, times) => {
  let losses = 0;
  const script = async ({ toolResults }) => {
    if (toolResults.length === 0 || losses++ >= times) return;
    for (const { id } of await session.computers()) await sandbox.destroy(id);
  };
  const session = await sandboxed("claude", sandbox, { script });
  const events = await collect(session.agent.stream("$ echo 1 >> log; cat log", { sessionId: "s1" }));
  return session.agent.getRun(events[0].runId);
};

describeDocker("in Docker", () => {
  describeKilledWorkers(dockerSandbox, "docker", [
    ...IN_A_TOOL_CALL,
    ["claude", "opening the checkpoint"],
    ["claude", "restoring files"],
    ["claude", "before writing a pack"],
    ["codex", "after writing a pack"],
    ["codex", "in the commit"],
  ]);

  test("a worker that is frozen past its lease commits nothing when it wakes", ALL_ONLY, async () => {
    const [asked, frozen] = [gate(), gate()];
    const script = async ({ toolResults }) => {
      if (toolResults.length === 0) return;
      asked.open();
      await frozen.opened;
    };
    const session = await sandboxed("claude", dockerSandbox(), { script });
    const other = startUserScript("claude", "docker", session, {
      message: "$ echo 1 >> log",
      queue: { leaseSeconds: 600 },
    });
    await asked.opened;
    other.child.kill("SIGSTOP");
    frozen.open();
    await lapseLeases(session.db);
    const next = await session.turn("$ echo 2 >> log");
    other.child.kill("SIGCONT");
    expect(await other.exited).toMatchObject({ code: 0, stdout: expect.stringMatching(/RunRetried.*RunCompleted/s) });
    expect(await session.recoveryPoint()).toBe(next.metadata.sandbox.checkpointId);
    expect((await session.turn("$ xargs < log")).tools[0].result.trim()).toBe("1 2");
  });

  test("a turn whose computer is removed is run again", async () => {
    expect(await loseComputer(dockerSandbox(), 1)).toMatchObject({
      status: "COMPLETED",
      attempts: 2,
      tools: [{ result: "1" }],
    });
  });

  test("but only three times", ALL_ONLY, async () => {
    expect(await loseComputer(dockerSandbox(), 99)).toMatchObject({ error: { code: "computer_lost" }, attempts: 4 });
  });

  test("and goes on if it had a network too", ALL_ONLY, async () => {
    expect(await loseComputer(dockerSandbox({ network: "isolated" }), 1)).toMatchObject({
      status: "COMPLETED",
      attempts: 2,
      tools: [{ result: "1" }],
    });
  });
});

describeAgentCore("on AgentCore, where every computer has a network", (makeSandbox, provider) => {
  describeKilledWorkers(makeSandbox, provider, IN_A_TOOL_CALL);
});
