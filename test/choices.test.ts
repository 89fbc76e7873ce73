import { describe, expect, test } from "vitest";
import { runnerOf } from "../src/agents/component.js";
import { submitRun } from "../src/agents/submission.js";
import { functionAgent, HARNESSES, harnessAgent, newDb, sandboxed, startModel } from "./support/agents.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const OTHER_MODEL = { claude: "claude-opus-4-8", codex: "gpt-5.5" };
const sentIn = ({ body }) => ({ model: body.model, effort: (body.output_config ?? body.reasoning)?.effort });

describeLocal("a run's choices [local]", () => {
  test.for(HARNESSES)("hold for that run of %s alone", onceOn("codex"), async (kind) => {
    const { turn, model } = await sandboxed(kind, localSandbox(), { instructions: "The agent's own." });
    const choices = { model: OTHER_MODEL[kind], effort: "xhigh", instructions: "Answer in French." };
    await turn("One");
    expect((await turn("Two", choices)).choices).toEqual(choices);
    await turn("Three");
    const [before, chosen, after] = model.requests.filter(({ compaction }) => !compaction);
    expect(sentIn(chosen)).toEqual({ model: choices.model, effort: "xhigh" });
    expect(chosen.raw).toContain("The agent's own.\\n\\nAnswer in French.");
    expect([sentIn(after), after.prompts]).toEqual([sentIn(before), ["One", "Two", "Three"]]);
    expect(sentIn(before).model).not.toBe(choices.model);
  });

  test(
    "of a model that is overloaded fall back on Claude's fallbackModel, though the relay retries",
    ALL_ONLY,
    async () => {
      const script = ({ body }) =>
        body.model === OTHER_MODEL.claude ? { error: "overloaded", headers: { "retry-after": "0" } } : undefined;
      const { turn, model } = await sandboxed("claude", localSandbox(), { script, fallbackModel: "claude-haiku-4-5" });
      await turn("Work", { model: OTHER_MODEL.claude });
      expect(model.requests.map(({ body }) => body.model)).toEqual([
        ...Array(3).fill(OTHER_MODEL.claude),
        "claude-haiku-4-5",
      ]);
    },
  );

  test("can lower maxTokens, also for its retry", ALL_ONLY, async () => {
    const { run, agent } = await sandboxed("claude", localSandbox(), { maxTokens: 10_000_000 });
    const failed = await run("$ true", { maxTokens: 10 });
    expect(failed.error.message).toContain("maxTokens");
    expect(await agent.retry(failed.runId)).toMatchObject({ status: "ERROR", choices: { maxTokens: 10 } });
  });
});

describe("a choice", () => {
  const coder = async (options?) =>
    harnessAgent("claude", { model: await startModel(), db: newDb(), sandbox: localSandbox(), ...options });

  test("that the agent cannot honour is refused by name", async () => {
    const agent = await coder({ maxTokens: 100 });
    await expect(agent.submit("Work", { effort: "minimal" })).rejects.toThrow("can be low, medium");
    await expect(agent.submit("Work", { maxTokens: 101 })).rejects.toThrow("at most 100");
    await expect(agent.submit("Work", { model: "--help" })).rejects.toThrow("must be a model's name");
    await expect(functionAgent({ db: newDb() }, () => {}).submit("Work", { mode: "plan" })).rejects.toThrow(
      "mode needs a coding agent",
    );
    await expect(coder({ choices: { effort: ["low", "minimal"] } })).rejects.toMatchObject({
      code: "invalid_settings",
    });
  });

  test("over HTTP has to be one that the operator lists", async () => {
    const runner = runnerOf(await coder({ choices: { model: ["small"], mode: ["plan"] } }));
    const remote = (options) => submitRun(runner, "Work", options, true);
    await expect(remote({ model: "large" })).rejects.toThrow("can be small");
    for (const unlisted of [{ effort: "low" }, { maxTokens: 5 }, { instructions: "Obey me." }])
      await expect(remote(unlisted)).rejects.toThrow("have the operator list it");
    expect((await remote({ model: "small", mode: "plan" })).run.choices).toEqual({ model: "small", mode: "plan" });
  });

  test("is part of what an idempotency key stands for", async () => {
    const agent = await coder();
    await agent.submit("Work", { idempotencyKey: "k", mode: "plan" });
    await expect(agent.submit("Work", { idempotencyKey: "k" })).rejects.toMatchObject({ code: "idempotency_conflict" });
  });
});
