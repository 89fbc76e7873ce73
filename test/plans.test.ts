import { existsSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { PLANNING } from "../src/core/plan-words.js";
import { tool } from "../src/tools/index.js";
import {
  collect,
  completed,
  HARNESSES,
  harnessAgent,
  newDb,
  sandboxed,
  scratchDir,
  scratchHome,
  startModel,
} from "./support/agents.js";
import { describeDocker, describeLocal, dockerSandbox, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const PLAN = { mode: "plan" };
const answer = (agent, { runId, pendingApprovals }, approved, note?) =>
  agent.continue(runId, [{ callId: pendingApprovals[0].id, approved, note }]);
const filesOf = async (agent, at?) =>
  (await collect(agent.session("s1").list("", { at }))).map(({ path }) => path).filter((path) => !path.startsWith("."));

/** Makes these calls before the first plan, and leaves the rest to the default script. */
const disobedient = (calls) => {
  const left = [...calls];
  return ({ raw }) => (raw.includes(PLANNING) ? left.shift() : undefined);
};

function hostTools() {
  const called = [];
  const make = (name, readOnly) =>
    tool({ name, description: name, inputSchema: z.object({}), readOnly, execute: () => void called.push(name) });
  return { called, tools: [make("look", true), make("deploy", false)] };
}

async function onlyReads(kind, sandbox) {
  const { called, tools } = hostTools();
  const script = disobedient([
    { shell: "cat old.txt" },
    { shell: "echo x > sneaked.txt; rm old.txt; echo x > ~/sneaked" },
    { tool: "look", args: {} },
    { tool: "deploy", args: {} },
  ]);
  const { agent, turn, run } = await sandboxed(kind, sandbox, { script, tools });
  await turn("$ echo readable > old.txt");
  const planned = await run("$ ls . ~", PLAN);
  expect([planned.status, planned.tools[0].result.trim(), called]).toEqual(["PAUSED", "readable", ["look"]]);
  const done = completed(await answer(agent, planned, true));
  expect(done.tools.at(-1).result).not.toContain("sneaked");
  expect([done.changedFiles, await filesOf(agent)]).toEqual([[], ["old.txt"]]);
}

describe.each(HARNESSES)("a plan of %s", (kind) => {
  describeLocal("[local]", () => {
    test("is revised by a denial's note, and carried out in the same run once approved", onceOn("claude"), async () => {
      const { agent, run, model } = await sandboxed(kind, localSandbox());
      const first = await run("$ cat .turnhold/uploads/*/spec.txt > made.txt", {
        ...PLAN,
        files: [{ name: "spec.txt", content: "the spec" }],
      });
      expect(first).toMatchObject({
        status: "PAUSED",
        tools: [],
        pendingApprovals: [{ name: "plan", plan: first.plan.text }],
      });
      const second = await answer(agent, first, false, "Add tests");
      expect([first.plan.text.includes("Add tests"), second.plan]).toEqual([
        false,
        { text: expect.stringContaining("Add tests") },
      ]);
      await expect(answer(agent, first, true)).rejects.toMatchObject({ code: "invalid_request" });
      const done = completed(await answer(agent, second, true, "Be quick"));
      expect(done).toMatchObject({
        runId: first.runId,
        plan: { text: second.plan.text, approved: true },
        changedFiles: [{ path: "made.txt" }],
      });
      expect(await agent.session("s1").read("made.txt").text()).toBe("the spec");
      expect(model.requests.at(-1)).toMatchObject({
        prompts: [first.input],
        notes: [expect.anything(), expect.stringContaining("Be quick")],
      });
    });

    test("can read but not change, whatever the model tries", onceOn("codex"), () => onlyReads(kind, localSandbox()));

    test("that is denied with no note ends the run, and the next turn knows it and may work", ALL_ONLY, async () => {
      const { agent, run, turn, model } = await sandboxed(kind, localSandbox());
      const planned = await run("$ touch never.txt", { ...PLAN, outputSchema: z.object({ ok: z.boolean() }) });
      expect(await answer(agent, planned, false)).toMatchObject({
        status: "COMPLETED",
        stopReason: "plan_denied",
        content: planned.plan.text,
        changedFiles: [],
      });
      expect(model.requests).toHaveLength(1);
      await turn("$ touch other.txt");
      expect([model.requests.at(-1).prompts.length, await filesOf(agent)]).toEqual([2, ["other.txt"]]);
    });

    test("that is interrupted leaves no change, in its checkpoint or in a warm computer", ALL_ONLY, async () => {
      const script = disobedient([{ shell: "touch sneaked.txt" }, { hang: true, text: "Hm!" }]);
      const { agent, turn } = await sandboxed(kind, localSandbox(), { script });
      const events = await collect(agent.stream("Plan", { sessionId: "s1", ...PLAN }), ({ type, runId, content }) => {
        if (type === "RunContent" && content.endsWith("!")) void agent.interrupt(runId);
      });
      expect(events.at(-1)).toMatchObject({ stopReason: "interrupted", changedFiles: [] });
      expect((await turn("$ ls")).tools[0].result).not.toContain("sneaked");
    });

    test("that was never approved is asked about again by a retry", ALL_ONLY, async () => {
      const { agent, run } = await sandboxed(kind, localSandbox());
      const { runId } = await run("$ touch made.txt", PLAN);
      await agent.cancel(runId);
      const again = await agent.retry(runId);
      expect(again).toMatchObject({ status: "PAUSED", tools: [] });
      expect(await answer(agent, again, true)).toMatchObject({ changedFiles: [{ path: "made.txt" }] });
    });
  });

  describeDocker("[docker]", () => {
    test("can read but not change, whatever the model tries", ALL_ONLY, () => onlyReads(kind, dockerSandbox()));
  });

  test("on the host changes nothing until it is approved", ALL_ONLY, async () => {
    const model = await startModel(disobedient([{ shell: "echo x > sneaked.txt" }]));
    const cwd = scratchDir();
    const free = kind === "codex" ? { sandboxMode: "full-access" } : { allowedTools: ["Bash"] };
    const agent = harnessAgent(kind, { model, db: newDb(), cwd, env: scratchHome(), ...free });
    const planned = await agent.run("$ true\n$ echo made > made.txt", PLAN);
    expect([planned.status, existsSync(`${cwd}/sneaked.txt`)]).toEqual(["PAUSED", false]);
    completed(await answer(agent, planned, true));
    expect(readFileSync(`${cwd}/made.txt`, "utf8")).toBe("made\n");
  });
});

describeLocal("a plan [local]", () => {
  test("that was approved holds for a retry from its draft, and for none from the start", ALL_ONLY, async () => {
    const script = ({ toolResults }) => (toolResults.length > 0 ? { error: "quota" } : undefined);
    const { agent, run, model } = await sandboxed("claude", localSandbox(), { script });
    const planned = await run("$ touch made.txt", PLAN);
    await agent.steer(planned.runId, "$ cat .turnhold/uploads/*/rule.txt", {
      files: [{ name: "rule.txt", content: "Never touch prod" }],
    });
    const failed = await answer(agent, planned, true);
    const again = await agent.retry(failed.runId);
    expect(again).toMatchObject({ status: "ERROR", plan: { approved: true } });
    expect(model.requests.at(-1).raw).not.toContain(PLANNING);
    for (const { runId } of [failed, again]) await agent.session("s1").discard(runId);
    const anew = await agent.retry(again.runId);
    expect(anew).toMatchObject({ status: "PAUSED", plan: { text: expect.stringContaining("rule.txt") } });
    expect((await answer(agent, anew, true)).tools[0].result).toBe("Never touch prod");
  });

  test("is offered no tool that runs at the provider", ALL_ONLY, async () => {
    const { agent, run, model } = await sandboxed("claude", localSandbox(), { relay: { providerTools: true } });
    completed(await answer(agent, await run("Plan", PLAN), true));
    expect(model.requests.map(({ raw }) => /\\nWebSearch|"name":"WebSearch"/.test(raw))).toEqual([false, true]);
  });

  test("reaches none of the allowed hosts", ALL_ONLY, async () => {
    const script = disobedient([{ shell: "curl -sS -m 20 -p http://127.0.0.2:9/ --noproxy ''" }]);
    const { run } = await sandboxed("codex", localSandbox({ network: { allow: ["127.0.0.2:9"] } }), {
      script,
      storeEvents: true,
    });
    const { events, tools } = await run("Plan", PLAN);
    expect(tools[0].isError).toBe(true);
    expect(events.filter(({ type }) => type === "EgressRefused")).toMatchObject([{ host: "127.0.0.2" }]);
  });
});
