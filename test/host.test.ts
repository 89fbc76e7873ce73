import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  collect,
  completed,
  HARNESSES,
  harnessAgent,
  KEY,
  newDb,
  scratchDir,
  startModel,
  usageOf,
} from "./support/agents.js";
import { markedProcesses } from "./support/sandboxes.js";

const PERMISSIVE = { claude: { allowedTools: ["Bash"] }, codex: { sandboxMode: "full-access" } };

async function onHost(kind, script?) {
  const [cwd, home, db, model] = [scratchDir(), scratchDir(), newDb(), await startModel(script)];
  const env = { HOME: home, ANTHROPIC_API_KEY: "operator-key", OPENAI_API_KEY: "operator-key" };
  const agent = (options?) => harnessAgent(kind, { db, model, cwd, env, ...PERMISSIVE[kind], ...options });
  return { agent, cwd, model, stateDir: join(home, `.${kind}`) };
}

describe.each(HARNESSES)("%s on the host", (kind) => {
  test("works in its folder, with its own key, and continues its conversation", async () => {
    const { agent, cwd, model } = await onHost(kind);
    const coder = agent({ markdown: true });
    const first = completed(await coder.run("$ echo here > a.txt", { sessionId: "s" }));
    const second = completed(await coder.run("and then", { sessionId: "s" }));
    expect(readFileSync(join(cwd, "a.txt"), "utf8")).toBe("here\n");
    expect(second.metadata).toMatchObject({ conversation: first.metadata.conversation });
    expect(second.metadata.sandbox).toBeUndefined();
    expect(second.usage).toEqual(usageOf(model.requests.slice(-1)));
    expect(model.requests.at(-1)).toMatchObject({
      prompts: [first.input, "and then"],
      raw: expect.stringContaining("answers in Markdown"),
    });
    expect(JSON.stringify(model.requests.at(-1).headers)).toContain(KEY);
    expect(JSON.stringify(model.requests)).not.toContain("operator-key");
  });

  test("with a lost conversation, requireNativeResume fails before any request; without it, the restart is flagged", async () => {
    const { agent, model, stateDir } = await onHost(kind);
    completed(await agent().run("one", { sessionId: "s" }));
    expect(existsSync(stateDir)).toBe(true);
    rmSync(stateDir, { recursive: true });
    expect((await agent({ requireNativeResume: true }).run("two", { sessionId: "s" })).error.code).toBe(
      "native_state_missing",
    );
    expect(model.requests).toHaveLength(1);
    expect(completed(await agent().run("three", { sessionId: "s" })).metadata.conversation.restarted).toBe(true);
    expect(model.requests.at(-1).prompts).toEqual(["three"]);
  });

  test("a cancel ends the command that is running", async () => {
    const { agent, cwd } = await onHost(kind);
    const [coder, mark] = [agent(), crypto.randomUUID()];
    const events = await collect(coder.stream(`$ touch up; sh -c 'sleep 600; : ${mark}'`), async ({ type, runId }) => {
      if (type !== "ToolCallStarted") return;
      await expect.poll(() => existsSync(join(cwd, "up")), { timeout: 60_000 }).toBe(true);
      await coder.cancel(runId);
    });
    expect(events.at(-1).type).toBe("RunCancelled");
    expect(markedProcesses(mark)).toEqual([]);
  });
});

test("a cwd that does not exist is named", async () => {
  const { agent, cwd } = await onHost("claude");
  const run = await agent({ cwd: join(cwd, "absent") }).run("hi");
  expect(run.error).toMatchObject({ code: "invalid_settings", message: expect.stringContaining("absent") });
});
