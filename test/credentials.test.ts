import { describe, expect, onTestFinished, test, vi } from "vitest";
import { HARNESSES, KEY, modelUrl, sandboxed, startModel } from "./support/agents.js";
import { describeDocker, dockerSandbox } from "./support/sandboxes.js";

const keyOf = ({ headers }) => headers["x-api-key"] ?? headers.authorization;

function operatorHas(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

describeDocker("behind the relay", () => {
  describe.each(HARNESSES)("with %s", (kind) => {
    test("each turn takes its tenant's key and URL, warm too, and never the operator's", async () => {
      operatorHas({ ANTHROPIC_API_KEY: "operator-key", OPENAI_API_KEY: "operator-key" });
      const models = { ann: await startModel(), bob: await startModel() };
      const keys = { ann: "ann-key-1\n", bob: "bob-key" };
      const { turn, run, db } = await sandboxed(kind, dockerSandbox(), {
        apiKey: async ({ userId }) => (userId === "mal" ? Promise.reject(new Error("vault is sealed")) : keys[userId]),
        baseUrl: ({ metadata }) => modelUrl(kind, models[metadata.region]),
      });
      const as = (userId, region = userId) => ({ userId, sessionId: userId, metadata: { region } });
      await Promise.all([turn("one", as("ann")), turn("one", as("bob"))]);
      keys.ann = "ann-key-2";
      expect((await turn("two", as("ann"))).metadata.sandbox.resumed).toBe(true);
      expect((await run("one", as("eve", "ann"))).error.code).toBe("credentials_missing");
      expect((await run("one", as("mal", "ann"))).error.message).toContain("vault is sealed");

      const bare = (request) => keyOf(request).replace("Bearer ", "");
      expect(models.ann.requests.map(bare)).toEqual(["ann-key-1", "ann-key-2"]);
      expect(models.bob.requests.map(bare)).toEqual(["bob-key"]);
      expect(await db.sql("SELECT FROM runs r WHERE r::text ~ '(ann|bob)-key'")).toEqual([]);
    });
  });

  test("CLAUDE_CODE_OAUTH_TOKEN is relayed as a bearer token, and stays out of the computer", async () => {
    operatorHas({ CLAUDE_CODE_OAUTH_TOKEN: KEY });
    const { turn, model } = await sandboxed("claude", dockerSandbox(), { apiKey: undefined });
    expect((await turn("$ env; cat /proc/[0-9]*/environ | tr '\\0' ' '")).content).not.toContain(KEY);
    expect(model.requests[0].headers).toMatchObject({
      authorization: `Bearer ${KEY}`,
      "anthropic-beta": expect.stringContaining("oauth"),
    });
    expect(model.requests[0].headers["x-api-key"]).toBeUndefined();
  });

  test("the agent's own calls to the relay are screened and counted like the harness's", async () => {
    const { turn, model } = await sandboxed("claude", dockerSandbox());
    const call = (body) =>
      `$ node -e 'fetch(process.env.ANTHROPIC_BASE_URL + "/v1/messages", { method: "POST", body: JSON.stringify(${JSON.stringify(body)}) }).then((r) => r.text()).then(console.log)'`;
    const messages = [{ role: "user", content: "aside" }];
    const run = await turn(
      [call({ messages, tools: [{ type: "web_fetch_20250910" }] }), call({ messages })].join("\n"),
    );
    expect(run.tools.map(({ result }) => result)).toEqual([
      expect.stringContaining("relay.providerTools"),
      expect.stringContaining("You said: aside"),
    ]);
    expect(model.requests.filter(({ prompt }) => prompt === "aside")).toHaveLength(1);
    expect(run.usage.outputTokens).toBe(model.requests.reduce((sum, { usage }) => sum + usage.outputTokens, 0));
  });
});
