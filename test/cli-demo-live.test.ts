import { expect, test } from "vitest";
import { ScriptedModel } from "../src/testing/index.js";
import { KEY, scratchDir, startModel } from "./support/agents.js";
import { sumUsage } from "./support/harness-rig.js";
import { startNode } from "./support/processes.js";
import { describeLocal } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

function demo(env, ...args) {
  const HOME = scratchDir();
  return startNode("dist/cli/main.js", ["demo", "--sandbox", "local", ...args], { HOME, ...env }, HOME);
}

const claude = (model) => ({ ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: model.anthropicUrl });
const codex = (model) => ({ OPENAI_API_KEY: KEY, OPENAI_BASE_URL: model.openaiUrl });
const NOWHERE = { anthropicUrl: "http://127.0.0.1:1", openaiUrl: "http://127.0.0.1:1" };

test.each([
  [{}, ["--live"], /no key.*ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN or OPENAI_API_KEY/],
  [claude(NOWHERE), ["--live", "--agent", "codex"], /no key. Set OPENAI_API_KEY,/],
  [{ ...claude(NOWHERE), ...codex(NOWHERE) }, ["--live", "--model", "m"], /Say which with --agent/],
  [{}, ["--model", "m"], /Add --live/],
])("refusal %#: the demo says why, and starts nothing", onceOn("0"), async (env, args, reason) => {
  expect(await demo(env, ...args).exited).toMatchObject({ code: 1, stdout: "", stderr: expect.stringMatching(reason) });
});

describeLocal("demo --live", () => {
  test(
    "passes on both harnesses with the user's key, warns of the cost and reports the model's tokens",
    ALL_ONLY,
    async () => {
      const model = await ScriptedModel.start({ pace: { firstTokenMs: 100, tokensPerSecond: 300 } });
      const { code, stdout, stderr } = await demo({ ...claude(model), ...codex(model) }, "--live").exited;
      await model.close();
      expect({ code, stdout }).toEqual({
        code: 0,
        stdout: expect.stringMatching(/Claude Code.*Codex.*Every check passed/s),
      });
      expect(stderr).toContain("This costs money");
      expect(stdout + stderr).not.toContain(KEY);
      expect(model.requests.every(({ headers }) => JSON.stringify(headers).includes(KEY))).toBe(true);
      for (const api of ["messages", "responses"]) {
        const { inputTokens } = sumUsage(model.requests.filter((request) => request.api === api));
        expect(stdout).toContain(`Used ${inputTokens.toLocaleString("en")} input tokens`);
      }
    },
  );

  test(
    "a refused key and a model that has forgotten the conversation each fail with their cause",
    ALL_ONLY,
    async () => {
      const model = await startModel(({ api, prompt, toolResults }) => {
        if (api === "messages") return { status: 401 };
        const forgets = prompt.includes("{{word}}") && toolResults.length === 0;
        return forgets ? { shell: "cp name.txt copy.txt; echo unknown > word.txt" } : undefined;
      });
      const { code, stdout } = await demo({ ...claude(model), ...codex(model) }, "--live").exited;
      expect(stdout).toMatch(/Claude Code failed\. model_unauthorized/);
      expect(stdout).toMatch(/Codex failed\..*only in the conversation.*echo unknown/s);
      expect(code).toBe(1);
    },
  );

  test(
    "a model that never stops is stopped at the token limit, and a harness with no key is left out",
    ALL_ONLY,
    async () => {
      const model = await startModel(() => ({ shell: "true" }));
      const { code, stdout, stderr } = await demo(codex(model), "--live").exited;
      expect(stderr).toContain("Claude Code is not checked");
      expect({ code, stdout }).toEqual({
        code: 1,
        stdout: expect.stringMatching(/limit_reached.*maxTokens of 150000/),
      });
    },
  );
});
