import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { harnessRig, replies } from "../../../test/support/harness-rig.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";

const commands = (count) => Array.from({ length: count }, (_, index) => `$ echo ${index}`).join("\n");
const toolNames = ({ body }) => body.tools.filter((tool) => !tool.defer_loading).map((tool) => tool.name);

test("maxTurns counts each turn by itself", async () => {
  const rig = await harnessRig("claude", { settings: { maxTurns: 3 } });
  for (let turn = 0; turn < 3; turn++) await rig.turn(commands(2));
  await expect(rig.turn(commands(5))).rejects.toMatchObject({ code: "limit_reached" });
  expect(rig.requests).toHaveLength(3);
  rig.expectExactUsage();
});

test("maxBudgetUsd counts each turn by itself, warm and cold", async () => {
  // At this model's price a scripted request costs between two and five cents.
  const settings = { model: "claude-sonnet-4-5", maxBudgetUsd: 0.12, allowedTools: ["Bash"] };
  const rig = await harnessRig("claude", { settings, sandboxed: false });
  await rig.turn("one");
  const { pid } = rig.harness;
  for (let turn = 0; turn < 6; turn++) await rig.turn("warm");
  expect(rig.harness.pid).toBe(pid);
  await rig.moveTranscript();
  await rig.turn("cold");
  await rig.harness.close();

  await expect(rig.turn(commands(20))).rejects.toMatchObject({ code: "limit_reached" });
  expect(rig.requests.length).toBeGreaterThan(2);
  expect(rig.requests.length).toBeLessThan(8);
  rig.expectExactUsage();
});

test("tools and disallowedTools decide what the model is offered, and projectKey where the transcript lies", async () => {
  const settings = { tools: ["Bash", "Read", "Edit"], disallowedTools: ["Edit"], projectKey: "tenant-1" };
  const rig = await harnessRig("claude", { settings });
  await rig.turn("hi");
  expect(toolNames(rig.requests[0])).toEqual(["Bash", "Read"]);
  expect(rig.transcript()).toBe(join(rig.stateDir, "projects", "tenant-1", `${rig.nativeId}.jsonl`));
  await rig.turn("again", { settings: { projectKey: "other" } });
  expect(rig.requests[0].prompts).toEqual(["hi", "again"]);
});

test("a call that needs a person is denied, unless allowedTools or the permission mode allows it", async () => {
  const ask = {
    questions: [
      {
        question: "Which?",
        header: "Pick",
        multiSelect: false,
        options: [
          { label: "a", description: "a" },
          { label: "b", description: "b" },
        ],
      },
    ],
  };
  const script = replies({ ask: [{ tool: "AskUserQuestion", args: ask }] });
  const rig = await harnessRig("claude", { sandboxed: false, script });
  await rig.turn("$ touch denied");
  expect(rig.eventsOf("toolCompleted")).toMatchObject([{ isError: true }]);
  await rig.turn("ask");
  expect(rig.eventsOf("toolCompleted")).toMatchObject([{ isError: true }]);
  await rig.turn("$ touch allowed", { settings: { allowedTools: ["Bash(touch:*)"] } });
  await rig.turn("$ touch accepted", { settings: { permissionMode: "acceptEdits" } });
  expect(["denied", "allowed", "accepted"].map((name) => existsSync(join(rig.cwd, name)))).toEqual([false, true, true]);
});

test("bypassPermissions on the host works, or for root is refused with the remedy", async () => {
  const rig = await harnessRig("claude", { sandboxed: false, settings: { permissionMode: "bypassPermissions" } });
  const outcome = await rig.turn("$ touch made").catch((error) => error.code);
  if (process.getuid() === 0) expect(outcome).toBe("policy_unsupported");
  else expect(existsSync(join(rig.cwd, "made"))).toBe(true);
});

test("settingSources, skills and strictMcpConfig narrow what is read of a project's files", ALL_ONLY, async () => {
  const rig = await harnessRig("claude");
  rig.write(join(rig.cwd, "CLAUDE.md"), "Project rule 7.");
  for (const name of ["alpha", "omega"]) {
    const skill = `---\nname: ${name}\ndescription: The ${name} skill\n---\nFollow the ${name} steps.`;
    rig.write(join(rig.cwd, ".claude/skills", name, "SKILL.md"), skill);
  }
  rig.write(
    join(rig.cwd, ".mcp.json"),
    JSON.stringify({ mcpServers: { mine: { command: "touch", args: ["started"] } } }),
  );
  const seen = async (settings, prompt = "hi") => {
    await rig.turn(prompt, { settings, nativeId: undefined });
    return ["Project rule 7.", "The alpha skill", "The omega skill"].map((text) => rig.requests[0].raw.includes(text));
  };
  expect(await seen({ settingSources: [] })).toEqual([false, false, false]);
  expect(await seen({ settingSources: ["project"], skills: ["alpha"], strictMcpConfig: true })).toEqual([
    true,
    true,
    false,
  ]);
  expect(existsSync(join(rig.cwd, "started"))).toBe(false);
  expect(await seen({}, "/omega")).toEqual([true, true, true]);
  expect(rig.requests[0].raw).toContain("Follow the omega steps.");
  expect(existsSync(join(rig.cwd, "started"))).toBe(true);
});

test("plan mode keeps the model from writing, even in a sandbox", async () => {
  const calls = [];
  const rig = await harnessRig("claude", { settings: { permissionMode: "plan" }, script: replies({ go: calls }) });
  calls.push({ tool: "Write", args: { file_path: join(rig.cwd, "made"), content: "" } });
  await rig.turn("go");
  expect(rig.eventsOf("toolCompleted")).toMatchObject([{ isError: true }]);
  expect(existsSync(join(rig.cwd, "made"))).toBe(false);
});

test("an OAuth token is sent as one, and the shell does not see it", async () => {
  const rig = await harnessRig("claude", { env: { ANTHROPIC_API_KEY: "operator" } });
  const access = { secret: { type: "oauthToken", value: "sk-ant-oat01-made-up" }, baseUrl: rig.baseUrl };
  expect((await rig.turn("$ env", { access })).content).not.toContain("made-up");
  expect(rig.requests[0].headers.authorization).toBe("Bearer sk-ant-oat01-made-up");
  expect(rig.requests[0].headers["x-api-key"]).toBeUndefined();
});

test("native options and plugins apply, and cannot break the adapter", async () => {
  const asked = [];
  const canUseTool = async (name, updatedInput) => asked.push(name) && { behavior: "allow", updatedInput };
  const hooks = { UserPromptSubmit: [{ hooks: [async ({ prompt }) => asked.push(prompt) && {}] }] };
  const plugins = [];
  const options = { model: "claude-haiku-4-5", canUseTool, hooks, env: { EXTRA: "x" }, includePartialMessages: false };
  const rig = await harnessRig("claude", {
    sandboxed: false,
    settings: { model: "claude-sonnet-4-5" },
    host: { options, plugins },
  });
  plugins.push({ type: "local", path: join(rig.root, "plugin") });
  rig.write(join(plugins[0].path, ".claude-plugin/plugin.json"), '{"name":"extra"}');
  rig.write(join(plugins[0].path, "skills/tidy/SKILL.md"), "---\nname: tidy\ndescription: The tidy skill\n---\nTidy.");

  const prompt = "$ touch made; printenv EXTRA";
  expect((await rig.turn(prompt)).content).toMatch(/\nx$/);
  expect(asked).toEqual([prompt, "Bash"]);
  expect(rig.requests[0].body.model).toBe("claude-haiku-4-5");
  expect(rig.requests[0].raw).toContain("The tidy skill");
  expect(rig.eventsOf("text").length).toBeGreaterThan(1);
});

const inBackground = {
  tool: "Bash",
  args: { command: "until [ -e go ]; do sleep 0.05; done", run_in_background: true },
};

test("the model hears of a background command that ends during the turn", async () => {
  const shell = "touch go; until grep -rqs 'enqueue.*<task-notificatio[n]>' ../state/projects; do sleep 0.05; done";
  const rig = await harnessRig("claude", { script: replies({ start: [inBackground, { shell }] }) });
  await rig.turn("start");
  expect(JSON.stringify(rig.requests.at(-1).body.messages)).toContain("<status>completed</status>");
});

test("on the host, a project's files are read only if settingSources names them", async () => {
  const rig = await harnessRig("claude", { sandboxed: false });
  rig.write(join(rig.cwd, "CLAUDE.md"), "Project rule 7.");
  await rig.turn("one");
  await rig.turn("two", { settings: { settingSources: ["project"] } });
  expect(rig.model.requests.map(({ raw }) => raw.includes("Project rule 7."))).toEqual([false, true]);
});

test("the model cannot schedule a wake-up that would never come", async () => {
  const wake = { tool: "ScheduleWakeup", args: { delaySeconds: 60, reason: "later", prompt: "wake up" } };
  const rig = await harnessRig("claude", { script: replies({ schedule: [wake] }) });
  await rig.turn("schedule");
  expect(rig.eventsOf("toolCompleted")).toMatchObject([{ isError: true }]);
});

test("a schema that Claude Code cannot compile is refused by name", async () => {
  const rig = await harnessRig("claude");
  const outputSchema = { type: "object", properties: { a: { $ref: "#/nowhere" } } };
  await expect(rig.turn("hi", { outputSchema })).rejects.toMatchObject({ code: "invalid_request" });
});
