import { describe, expect, onTestFinished, test } from "vitest";
import { ScriptedModel } from "../src/testing/index.js";
import { completed, HARNESSES, harnessAgent, newDb, sandboxed } from "./support/agents.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { onceOn } from "./support/tiers.js";

/** One turn through the relay, with a model that also scripts what is asked beside the conversation. */
async function turnWith(kind, scripts, message, options?) {
  const model = await ScriptedModel.start(scripts);
  onTestFinished(() => model.close());
  const agent = harnessAgent(kind, { model, db: newDb(), sandbox: localSandbox(), ...options });
  return { model, run: completed(await agent.run(message)) };
}

const SEARCH = 'text(await tools.web__run({ search_query: [{ q: "cats" }] }))';
const searching = ({ toolResults }) =>
  toolResults.length > 0 ? { text: toolResults[0] } : { tool: "exec", args: SEARCH };

describeLocal("through the relay", () => {
  test.each([401, 403])("a %i on Claude's token count leaves the turn to complete", onceOn("401"), async (status) => {
    const message = '$ seq 20000 > long.txt\n@ Read {"file_path":"/workspace/long.txt","limit":20000}';
    const { model } = await turnWith("claude", { sideScript: () => ({ status }) }, message);
    expect(model.sideRequests[0].kind).toBe("countTokens");
  });

  describe.each(HARNESSES)("with %s", (kind) => {
    test.each([401, 403])(
      "a %i on a subagent's model leaves the turn to complete",
      onceOn("claude 401"),
      async (status) => {
        const namespace = "collaboration";
        const calls = {
          claude: [{ tool: "Agent", args: { description: "Help", prompt: "help", model: "haiku" } }],
          codex: [
            {
              tool: "spawn_agent",
              namespace,
              args: { task_name: "help", message: "help", fork_turns: "none", model: "gpt-5.5" },
            },
            { tool: "wait_agent", namespace, args: { timeout_ms: 60_000 } },
          ],
        }[kind];
        const script = ({ body, toolResults }) =>
          body.model === model.requests[0].body.model ? (calls[toolResults.length] ?? { text: "Alone." }) : { status };
        const { turn, model } = await sandboxed(kind, localSandbox(), { script });
        const run = await turn("delegate");
        expect(new Set(model.requests.map(({ body }) => body.model)).size).toBeGreaterThan(1);
        expect(run.content).toBe("Alone.");
      },
    );

    test("a refused key fails the turn at its first request", async () => {
      const { run, model } = await sandboxed(kind, localSandbox(), { script: () => ({ status: 401 }) });
      expect((await run("hi")).error).toMatchObject({
        code: "model_unauthorized",
        message: expect.stringContaining("Scripted 401"),
      });
      expect(model.requests).toHaveLength(1);
    });

    test("an overload inside a stream, before any output, does not use up maxTokens", async () => {
      const faults = [{ streamError: "overloaded" }];
      await turnWith(kind, { script: () => faults.shift() }, "hi", { maxTokens: 100_000 });
      expect(faults).toEqual([]);
    });

    test("a full context is compacted, and the turn goes on", async () => {
      const faults = [undefined, { error: "contextTooLong" }];
      const script = ({ compaction }) =>
        compaction ? { text: "<summary>So far</summary>" } : (faults.shift() ?? { text: "Fits." });
      const { turn, model } = await sandboxed(kind, localSandbox(), { script, maxTokens: 1_000_000 });
      await turn("one");
      expect((await turn("two")).content).toBe("Fits.");
      expect(model.requests.map(({ compaction }) => compaction)).toEqual([false, false, true, false]);
    });
  });

  test("Codex searches the web when providerTools allows it, and that does not use up maxTokens", async () => {
    const scripts = { script: searching, sideScript: () => ({ text: "Cats purr." }) };
    const { run } = await turnWith("codex", scripts, "look", { relay: { providerTools: true }, maxTokens: 100_000 });
    expect(run).toMatchObject({ content: "Cats purr.", tools: [{ name: "web_search", isError: false }] });
  });

  test("a search that the provider refuses is a failed call, and the turn goes on", async () => {
    const scripts = { script: searching, sideScript: () => ({ status: 403, message: "No search for you" }) };
    const { run } = await turnWith("codex", scripts, "look", { relay: { providerTools: true } });
    expect(run.tools).toMatchObject([{ name: "web_search", isError: true }]);
  });
});
