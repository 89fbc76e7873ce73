import { describe, expect, test } from "vitest";
import { HARNESSES, sandboxed, usageOf } from "./support/agents.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { onceOn } from "./support/tiers.js";

const total = ({ inputTokens, outputTokens }) => inputTokens + outputTokens;
const OVER = { status: "ERROR", error: { code: "limit_reached", message: expect.stringContaining("maxTokens") } };

describeLocal("with maxTokens", () => {
  describe.for(HARNESSES)("%s", (kind) => {
    test(
      "a turn that never ends is stopped within one request and rolled back, and each turn has the whole budget",
      onceOn("codex"),
      async () => {
        const maxTokens = 50_000;
        const script = ({ prompt }) => (prompt === "loop" ? { shell: "echo again >> log" } : undefined);
        const { run, turn, model } = await sandboxed(kind, localSandbox(), { script, maxTokens });
        await turn("$ echo once > log");
        const before = model.requests.length;

        const endless = await run("loop");
        const requests = model.requests.slice(before);
        expect(endless).toMatchObject({ ...OVER, attempts: 1 });
        expect(total(usageOf(requests))).toBeGreaterThan(maxTokens);
        expect(total(usageOf(requests.slice(0, -1)))).toBeLessThan(maxTokens);
        expect(total(endless.usage)).toBeGreaterThan(maxTokens);

        expect((await turn("$ cat log")).tools[0].result.trim()).toBe("once");
      },
    );
  });

  test.for(HARNESSES)(
    "%s survives a broken answer within an ample budget, and its usage holds only what was counted",
    async (kind) => {
      const script = () => (model.requests.length === 1 ? { cut: true } : undefined);
      const { turn, model } = await sandboxed(kind, localSandbox(), { script, maxTokens: 500_000 });
      expect((await turn("hello")).usage).toEqual(usageOf(model.requests));
      expect(model.requests.length).toBeGreaterThan(1);
    },
  );

  test("the agent's own calls to the model count, however many it makes at once", async () => {
    const maxTokens = 60_000;
    const { run, model } = await sandboxed("claude", localSandbox(), { maxTokens });
    const body = `JSON.stringify({ model: "claude-sonnet-4-5", max_tokens: 1e9, messages: [{ role: "user", content: "x".repeat(40000) }] })`;
    const calls = `for (let i = 0; i < 40; i++) fetch(process.env.ANTHROPIC_BASE_URL + "/v1/messages", { method: "POST", headers: { "anthropic-version": "2023-06-01" }, body: ${body} })`;
    expect(await run(`$ node -e '${calls}'`)).toMatchObject(OVER);
    expect(model.requests.filter(({ prompt }) => prompt.startsWith("xxx")).length).toBeGreaterThan(1);
    expect(total(usageOf(model.requests.slice(0, -1)))).toBeLessThan(maxTokens);
    expect(Math.max(...model.requests.map(({ body }) => body.max_tokens))).toBeLessThanOrEqual(maxTokens);
  });
});
