import { describe, expect, test } from "vitest";
import { z } from "zod";
import { tool } from "../src/tools/index.js";
import {
  completed,
  eventually,
  HARNESSES,
  harnessAgent,
  newDb,
  sandboxed,
  scratchDir,
  scratchHome,
  startModel,
} from "./support/agents.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const TASK = "$ echo once >> before.txt\n? Which database | Postgres | SQLite\n$ cat before.txt";
const ASKED = {
  text: "Which database",
  options: [{ label: "Postgres" }, { label: "SQLite" }],
  multiple: false,
  freeText: true,
};
const INVALID = { code: "invalid_request" };

describe.each(HARNESSES)("with %s", (kind) => {
  describeLocal("[local]", () => {
    test("a question holds no worker and no computer, takes only a real answer, and goes on in another replica", async () => {
      const { run, db, model, computers } = await sandboxed(kind, localSandbox(), { questions: true });
      const { runId, status, pendingApprovals } = await run(TASK);
      expect({ status, pendingApprovals }).toMatchObject({
        status: "PAUSED",
        pendingApprovals: [{ questions: [ASKED] }],
      });
      expect(await db.sql("SELECT owner FROM lanes")).toEqual([{ owner: null }]);
      await eventually(async () => expect(await computers()).toEqual([]));
      const [{ id: callId, questions }] = pendingApprovals;
      const { id } = questions[0];
      const other = harnessAgent(kind, {
        model,
        db: newDb({ schema: db.schema }),
        sandbox: localSandbox(),
        questions: true,
        warmComputerSeconds: 0,
      });
      const wrong = [
        { approved: true },
        { answers: {} },
        { answers: { [id]: " " } },
        { answers: { [id]: ["Postgres", "SQLite"] } },
        { answers: { [id]: "Postgres", more: "x" } },
        {},
      ];
      for (const answer of wrong)
        await expect(other.continue(runId, [{ callId, ...answer }])).rejects.toMatchObject(INVALID);
      const done = completed(await other.continue(runId, [{ callId, answers: { [id]: "DuckDB, please" } }]));
      expect(done.approvals).toEqual([{ callId, approved: true, answers: { [id]: ["DuckDB, please"] } }]);
      expect(done.tools.map(({ isError }) => isError)).toEqual([false, false, false]);
      expect(done.tools[2].result.trim()).toBe("once");
      expect([model.requests.at(-1).toolResults[1], model.refusedRequests]).toEqual([
        expect.stringContaining("DuckDB, please"),
        [],
      ]);
    });

    test("a question that is declined, or left at an interrupt, gives the model no answer", ALL_ONLY, async () => {
      const { run, turn, agent, model } = await sandboxed(kind, localSandbox(), { questions: true });
      const { runId, pendingApprovals } = await run(TASK);
      completed(await agent.continue(runId, [{ callId: pendingApprovals[0].id, approved: false, note: "You choose" }]));
      expect(model.requests.at(-1).toolResults[1]).toMatch(/declined to answer.*You choose/);
      expect(await agent.interrupt((await run(TASK)).runId)).toMatchObject({ stopReason: "interrupted" });
      expect((await turn("Next")).tools).toEqual([]);
      expect([model.requests.at(-1).prompts.length, model.refusedRequests]).toEqual([3, []]);
    });

    test("a call that was left waiting does not hold up a turn that lacks its tool", ALL_ONLY, async () => {
      const deploy = tool({
        name: "deploy",
        description: "Deploys.",
        inputSchema: z.object({}),
        requireApproval: true,
        execute: () => "Deployed",
      });
      const { run, agent, db, model } = await sandboxed(kind, localSandbox(), { questions: true, tools: [deploy] });
      const plain = harnessAgent(kind, { model, db, sandbox: localSandbox() });
      for (const task of ["? Which one | a | b", "@ deploy"]) {
        await agent.interrupt((await run(`$ echo sibling\n${task}`)).runId);
        expect(completed(await plain.run("Next", { sessionId: "s1" })).content).toContain("You said: Next");
      }
      expect([model.requests.at(-1).prompts.length, model.refusedRequests]).toEqual([4, []]);
    });

    test("a question never pauses a run by default, and the model is told to ask at the end", ALL_ONLY, async () => {
      const { turn, model } = await sandboxed(kind, localSandbox());
      await turn(TASK);
      expect(model.requests[0].raw).toContain("ask in your final answer");
    });

    test("an approval's note reaches the model and the host tool", onceOn("codex"), async () => {
      const notes = [];
      const deploy = tool({
        name: "deploy",
        description: "Deploys.",
        inputSchema: z.object({}),
        execute: (_, { approvalNote }) => void notes.push(approvalNote),
      });
      const { run, agent, model } = await sandboxed(kind, localSandbox(), { tools: [deploy], requireApproval: true });
      let paused = await run("@ deploy\n$ true");
      for (const note of ["Staging only", "Then stop"])
        paused = await agent.continue(paused.runId, [{ callId: paused.pendingApprovals[0].id, approved: true, note }]);
      expect([notes, completed(paused).tools[0].result]).toEqual([["Staging only"], "Done."]);
      expect(model.requests.at(-1).raw.match(/Staging only|Then stop/g)).toEqual(["Staging only", "Then stop"]);
    });
  });

  test("a question on the host waits alive for its answer", ALL_ONLY, async () => {
    const model = await startModel();
    const agent = harnessAgent(kind, {
      model,
      db: newDb(),
      cwd: scratchDir(),
      env: scratchHome(),
      questions: true,
      ...(kind === "codex" && { sandboxMode: "full-access" }),
    });
    const { runId, pendingApprovals } = await agent.run("? Which database | Postgres | SQLite");
    const [{ id: callId, questions }] = pendingApprovals;
    completed(await agent.continue(runId, [{ callId, answers: { [questions[0].id]: ["DuckDB"] } }]));
    expect(model.requests.at(-1).toolResults[0]).toContain("DuckDB");
  });
});

describeLocal("questions [local]", () => {
  test.for([
    [true, [{ path: "hooked" }]],
    [false, []],
  ])("leave Codex's hooks as features.hooks has them: %s", ALL_ONLY, async ([hooksOn, changedFiles]) => {
    const { turn } = await sandboxed("codex", localSandbox(), {
      questions: true,
      config: { "features.hooks": hooksOn },
    });
    const hooks = { PreToolUse: [{ hooks: [{ type: "command", command: "touch /workspace/hooked" }] }] };
    const setup = `mkdir .codex; echo '${JSON.stringify({ hooks })}' > .codex/hooks.json`;
    expect(await turn("$ true", { workspace: { setup } })).toMatchObject({ changedFiles });
  });
});
