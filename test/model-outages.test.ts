import { describe, expect, test } from "vitest";
import { Agent, Team } from "../src/index.js";
import { collect, HARNESSES, newDb, sandboxed, startModel, usageOf } from "./support/agents.js";
import { languageModel, PROVIDERS } from "./support/providers.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { sparePort } from "./support/spare-port.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const LIMITED = { status: 429, headers: { "retry-after": "1" } };
const noticesIn = (events) => events.filter(({ type }) => type === "ModelRetrying");

describeLocal("behind the relay", () => {
  describe.each(HARNESSES)("%s", (kind) => {
    test(
      "completes a turn that meets an outage at each step, and no reply is paid for twice",
      onceOn("claude"),
      async () => {
        const faults = [[], [{ status: 529 }, { status: 500 }], [{ cut: true, text: "Lost" }], [LIMITED]];
        const answered = [];
        const script = ({ toolResults: { length: step } }) => {
          if (faults[step].length > 0) return faults[step].shift();
          answered.push(step);
          return step < 3 ? { shell: `echo ${step} >> steps; cat steps` } : { text: "Done" };
        };
        const { agent, model } = await sandboxed(kind, localSandbox(), { script });
        const events = await collect(agent.stream("go"));
        expect(events.at(-1)).toMatchObject({ type: "RunCompleted", content: "Done", usage: usageOf(model.requests) });
        expect(events.findLast(({ type }) => type === "ToolCallCompleted").tool.result.trim()).toBe("0\n1\n2");
        expect(answered).toEqual([0, 1, 2, 3]);
        expect(noticesIn(events)).toMatchObject([
          { retry: 1, error: { code: "model_unavailable", message: expect.stringContaining("529") } },
          { retry: 2, error: { code: "model_unavailable", message: expect.stringContaining("500") } },
          { retry: 1, error: { code: "model_unreachable" } },
          { retry: 1, error: { code: "model_rate_limited" }, delaySeconds: 1 },
        ]);
      },
    );

    test("fails with the model's error when an outage outlasts modelOutageSeconds", onceOn("codex"), async () => {
      const { run } = await sandboxed(kind, localSandbox(), {
        script: () => ({ status: 529 }),
        modelOutageSeconds: 0.5,
      });
      expect((await run("hi")).error).toMatchObject({
        code: "model_unavailable",
        message: expect.stringMatching(/Scripted 529.*modelOutageSeconds/),
      });
    });

    test("fails at its first request when the quota is exhausted", ALL_ONLY, async () => {
      const script = () => ({ status: 429, code: "insufficient_quota", type: "insufficient_quota" });
      const { run, model } = await sandboxed(kind, localSandbox(), { script });
      expect([(await run("hi")).error.code, model.requests.length]).toEqual(["model_quota_exhausted", 1]);
    });
  });

  test("Codex gives up on a reply that a filter ends each time", ALL_ONLY, async () => {
    const { run, model } = await sandboxed("codex", localSandbox(), { script: () => ({ text: "Ha", stop: "filter" }) });
    expect([(await run("hi")).error.code, model.requests.length]).toEqual(["model_rejected", 5]);
  });
});

describe("a model agent", () => {
  async function start(provider, script, options?) {
    const scripted = await startModel(script);
    return {
      scripted,
      agent: new Agent({ id: "a", db: newDb(), model: languageModel(provider, scripted), ...options }),
    };
  }

  test.each(PROVIDERS)("on %s waits out an outage, and says so", onceOn("anthropic"), async (provider) => {
    const faults = [{ cut: true, text: "Lost" }, LIMITED];
    const { agent } = await start(provider, () => faults.shift() ?? { text: "Whole" });
    const events = await collect(agent.stream("hi"));
    expect(events.at(-1)).toMatchObject({ type: "RunCompleted", content: "Whole" });
    expect(noticesIn(events)).toMatchObject([
      { retry: 1, error: { code: "model_unreachable" } },
      { retry: 2, error: { code: "model_rate_limited" }, delaySeconds: 1 },
    ]);
  });

  test.each([
    [{ status: 529 }, "model_unavailable", 2],
    [{ error: "quota" }, "model_quota_exhausted", 1],
    [{ status: 401 }, "model_unauthorized", 1],
  ])("that is always answered %j fails with %s", async (reply, code, requests) => {
    const { agent, scripted } = await start("openai", () => reply, { modelOutageSeconds: 0.2 });
    expect([(await agent.run("hi")).error.code, scripted.requests.length]).toEqual([code, requests]);
  });

  test("does not wait for an address that has never answered", ALL_ONLY, async () => {
    const model = languageModel("anthropic", { anthropicUrl: `http://127.0.0.1:${await sparePort()}` });
    expect((await new Agent({ id: "a", db: newDb(), model }).run("hi")).error.code).toBe("model_unreachable");
  });

  test("is cancelled while it waits", async () => {
    const { agent } = await start("anthropic", () => ({ status: 429, headers: { "retry-after": "600" } }));
    const events = await collect(
      agent.stream("hi"),
      ({ type, runId }) => type === "ModelRetrying" && agent.cancel(runId),
    );
    expect(events.at(-1).type).toBe("RunCancelled");
  });

  test("takes modelOutageSeconds or modelRetries, as a team does, and not both", async () => {
    const { agent, scripted } = await start("anthropic", undefined);
    const both = { id: "b", model: languageModel("anthropic", scripted), modelOutageSeconds: 5, modelRetries: 1 };
    expect(() => new Agent(both)).toThrow("modelOutageSeconds, modelRetries");
    expect(() => new Team({ ...both, members: [agent] })).toThrow("modelOutageSeconds, modelRetries");
  });
});
