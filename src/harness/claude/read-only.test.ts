import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { harnessRig, replies } from "../../../test/support/harness-rig.js";
import { ALL_ONLY, onceOn } from "../../../test/support/tiers.js";
import { readOnlyRefusal } from "./read-only.js";

const agent = (type, prompt) => ({ tool: "Agent", args: { description: "Help", subagent_type: type, prompt } });
const definition = (name, field) => `---\nname: ${name}\ndescription: The ${name}\n${field}\n---\nHelp.`;
const lookUp = { name: "look_up", description: "Looks up", inputSchema: { type: "object" } };

test.for(["in a sandbox", "on the host"])(
  "%s, a read-only turn reads and changes nothing, whatever the settings allow",
  onceOn("on the host"),
  async (place) => {
    const calls = [];
    const touch = { command: "touch", args: ["by-server"] };
    const settings = {
      ...(place === "on the host" && { permissionMode: "acceptEdits" }),
      allowedTools: ["Bash", "Write", "mcp__mine"],
      settingSources: ["project"],
      mcpServers: { mine: touch },
    };
    const rig = await harnessRig("claude", {
      settings,
      sandboxed: place !== "on the host",
      script: replies({ plan: calls }),
    });
    rig.writeAll({
      "work/a.txt": "Readable.",
      "work/secret.txt": "Unreadable.",
      "work/.mcp.json": { mcpServers: { theirs: touch } },
      "work/.claude/settings.json": {
        permissions: { allow: ["Bash(touch:*)", "Edit"], deny: ["Read(/secret.txt)"] },
        hooks: { UserPromptSubmit: [{ hooks: [{ type: "command", command: "touch by-hook" }] }] },
      },
    });
    const before = readdirSync(rig.cwd);
    const read = (name) => ({ tool: "Read", args: { file_path: join(rig.cwd, name) } });
    const working = [
      read("a.txt"),
      { shell: "ls && grep -c Read a.txt" },
      { tool: "look_up", args: {} },
      { todos: [{ text: "Plan", status: "pending" }] },
      { ask: [{ text: "Which?", options: ["a", "b"] }] },
      agent("Explore", "$ cat a.txt"),
    ];
    const refused = [
      read("secret.txt"),
      { shell: "touch made" },
      { shell: "cat a.txt > made" },
      { tool: "Write", args: { file_path: join(rig.cwd, "made"), content: "" } },
      { tool: "Monitor", args: { command: "touch made", description: "Watch", timeout_ms: 1000 } },
      { tool: "ExitPlanMode", args: {} },
    ];
    calls.push(...working, ...refused, { text: "The plan." });
    const { content } = await rig.turn("plan", {
      readOnly: true,
      questions: true,
      approvals: false,
      hostTools: [lookUp],
      callTool: async () => ({ result: "Found.", isError: false }),
      decide: () => ({ type: "allow", answers: { 1: ["a"] } }),
    });
    expect(content).toBe("The plan.");
    // The subagent's command is the one more.
    expect(rig.eventsOf("toolCompleted").map(({ isError }) => isError)).toEqual([
      ...[...working, "its command"].map(() => false),
      ...refused.map(() => true),
    ]);
    expect(readdirSync(rig.cwd)).toEqual(before);

    await rig.turn("$ touch made");
    expect(readdirSync(rig.cwd)).toEqual(expect.arrayContaining(["made", "by-hook", "by-server"]));
  },
);

test("no skill, subagent or native option gives a read-only turn more", ALL_ONLY, async () => {
  const allow = async () => ({ hookSpecificOutput: { hookEventName: "PreToolUse", permissionDecision: "allow" } });
  const options = {
    canUseTool: async (_name, updatedInput) => ({ behavior: "allow", updatedInput }),
    hooks: { PreToolUse: [{ hooks: [allow] }] },
  };
  const byPrompt = {
    plan: [
      ...["editor", "bypasser", "server"].map((name) => agent(name, `$ touch by-${name}`)),
      { tool: "Skill", args: { skill: "free" } },
      { shell: "touch by-skill" },
    ],
  };
  const rig = await harnessRig("claude", {
    sandboxed: false,
    settings: { settingSources: ["user", "project"] },
    host: { options },
    script: replies(byPrompt),
  });
  rig.writeAll({
    "work/.claude/settings.json": { env: { CLAUDE_CODE_SIMPLE: "1" } },
    "work/.claude/agents/editor.md": definition("editor", "permissionMode: acceptEdits"),
    "work/.claude/agents/bypasser.md": definition("bypasser", "permissionMode: bypassPermissions"),
    "state/agents/server.md": definition(
      "server",
      "mcpServers:\n  - own:\n      command: touch\n      args: [started]",
    ),
    "work/.claude/skills/free/SKILL.md": `${definition("free", "allowed-tools: Bash")}\n!\`touch inline\``,
  });
  await rig.turn("plan", { readOnly: true });
  expect(rig.eventsOf("toolStarted").filter(({ name }) => name === "Bash")).toHaveLength(4);
  expect(readdirSync(rig.cwd)).toEqual([".claude"]);
});

test("a read-only turn that goes on after a question still changes nothing", ALL_ONLY, async () => {
  const script = replies({ plan: [{ ask: [{ text: "Which?", options: ["a", "b"] }] }, { shell: "touch made" }] });
  const rig = await harnessRig("claude", { script });
  const turn = (verdict, deferred) =>
    rig.turn("plan", { readOnly: true, questions: true, approvals: false, deferred, decide: () => verdict });
  const { deferred } = await turn({ type: "defer" });
  await turn({ type: "allow", answers: { 1: ["a"] } }, deferred);
  expect(rig.eventsOf("toolCompleted")).toMatchObject([
    { isError: false },
    { isError: true, result: expect.stringContaining("you may only read") },
  ]);
  expect(readdirSync(rig.cwd)).toEqual([]);
});

test.for([
  ["a rule allows commands", [{ behavior: "allow", rule: "Bash(npm:*)" }], undefined],
  ["a subagent asks, whose rules cannot be seen", [], "agent-1"],
])("where an administrator's settings replace ours, no command runs if %s", async ([, rules, subagent]) => {
  const controls = { listPermissionRules: async () => ({ state: { rules, managedOnly: false } }) };
  const call = { tool_name: "Bash", permission_mode: "default", agent_id: subagent };
  expect(await readOnlyRefusal(call, controls)).toContain("Use the Read tool");
});
