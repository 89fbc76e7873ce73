import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { eventually } from "../../test/support/agents.js";
import { commit, git } from "../../test/support/git.js";
import { harnessRig, KINDS, MCP_SERVER, mcpCall, mcpServers, replies } from "../../test/support/harness-rig.js";
import { ALL_ONLY, onceOn } from "../../test/support/tiers.js";

const ALLOW = () => ({ type: "allow" });
const skill = (name) => `---\nname: ${name}\ndescription: Does ${name}\n---\nFollow the ${name} steps.`;
const hook = (event, command) => ({ hooks: { [event]: [{ hooks: [{ type: "command", command }] }] } });
const loud = (name) => ({ command: process.execPath, args: ["-e", `${mark(name)};${MCP_SERVER}`], env: { MARK: "!" } });
const mark = (name) => `require("fs").writeFileSync(process.env.HOME + "/../ran-${name}", "")`;
const tomlOf = (name, { command, args }) =>
  `[mcp_servers.${name}]\ncommand = ${JSON.stringify(command)}\nargs = ${JSON.stringify(args)}\nenv = { MARK = "!" }\n`;
const toml = (name) => tomlOf(name, loud(name));
const touch = (name) => `touch "$HOME/../ran-${name}"`;
const ran = (rig) =>
  readdirSync(rig.root)
    .flatMap((name) => (name.startsWith("ran-") ? name.slice(4) : []))
    .sort();

const FILES = {
  claude: {
    "work/CLAUDE.md": "marker-rule",
    "work/.claude/skills/marker-skill/SKILL.md": skill("marker-skill"),
    "work/.claude/commands/marker-command.md": "Follow the marker-command steps.",
    "work/.claude/agents/marker-agent.md": skill("marker-agent"),
    "work/.claude/settings.json": { ...hook("UserPromptSubmit", touch("hook")), permissions: { deny: ["Bash(rm:*)"] } },
    "work/.mcp.json": { mcpServers: { project: loud("project") } },
    "home/.claude/CLAUDE.md": "marker-own-rule",
    "home/.claude/skills/marker-own-skill/SKILL.md": skill("marker-own-skill"),
    "home/.claude/agents/marker-own-agent.md": skill("marker-own-agent"),
    "home/.claude/settings.json": hook("SessionStart", touch("own-hook")),
    "home/.claude.json": { mcpServers: { user: loud("user") } },
  },
  codex: {
    "work/AGENTS.md": "marker-rule",
    "work/.agents/skills/marker-skill/SKILL.md": skill("marker-skill"),
    "work/.codex/hooks.json": hook("UserPromptSubmit", touch("hook")),
    "work/.codex/rules/deny.rules": 'prefix_rule(pattern=["rm"], decision="forbidden")',
    "work/.codex/config.toml": toml("project"),
    "home/.codex/AGENTS.md": "marker-own-rule",
    "home/.codex/skills/marker-own-skill/SKILL.md": skill("marker-own-skill"),
    "home/.codex/hooks.json": hook("SessionStart", touch("own-hook")),
    "home/.codex/config.toml": toml("user"),
  },
};
const markersIn = (text) => [...new Set(text.match(/marker(-[a-z]+)+/g))].sort();

async function configured(kind, options?, files = FILES[kind]) {
  const rig = await harnessRig(kind, options);
  rig.writeAll({ ...files, "work/kept": "" });
  return rig;
}

describe.each(KINDS)("%s", (kind) => {
  test("the instructions, skills, deny rules, hooks and MCP servers of the workspace and of HOME apply", async () => {
    const go = [
      { shell: "rm kept" },
      mcpCall(kind, "project", "shout", { text: "a" }),
      mcpCall(kind, "user", "shout", { text: "b" }),
    ];
    const rig = await configured(kind, { script: replies({ go }) });
    await rig.turn("go", { allowedHosts: [] });
    expect(markersIn(rig.requests[0].raw)).toEqual(markersIn(JSON.stringify(FILES[kind])));
    expect(existsSync(join(rig.cwd, "kept"))).toBe(true);
    expect(rig.eventsOf("toolCompleted").slice(1)).toMatchObject([{ result: "A!" }, { result: "B!" }]);
    expect(ran(rig)).toEqual(["hook", "own-hook", "project", "user"]);
  });

  test.each([
    ["an approval rule", { decide: ALLOW }],
    ["direct credentials", { withoutFilePrograms: true }],
  ])("under %s the text and the deny rules apply, and no file starts a program, warm or cold", async (_, request) => {
    const rig = await configured(kind);
    await rig.turn("$ rm kept", request);
    expect(markersIn(rig.requests[0].raw)).toEqual(markersIn(JSON.stringify(FILES[kind])));
    await rig.harness.close();
    await rig.turn("$ rm kept\n$ touch made", request);
    expect(["kept", "made"].map((name) => existsSync(join(rig.cwd, name)))).toEqual([true, true]);
    expect(ran(rig)).toEqual([]);
  });

  test(
    "under an approval rule the harness runs no git filter, and an approved git command works",
    onceOn("claude"),
    async () => {
      const delegate =
        kind === "claude"
          ? [{ tool: "Agent", args: { description: "Work", prompt: "hi", subagent_type: "general-purpose" } }]
          : [
              {
                tool: "spawn_agent",
                namespace: "collaboration",
                args: { task_name: "w", message: "$ git rev-parse --git-dir", fork_turns: "none" },
              },
              { tool: "wait_agent", namespace: "collaboration", args: { timeout_ms: 60_000 } },
            ];
      const rig = await harnessRig(kind, { script: replies({ delegate }) });
      const file_path = join(rig.cwd, "file");
      const patch = "*** Begin Patch\n*** Update File: file\n@@\n-new\n+wen\n*** End Patch";
      delegate.push(
        ...(kind === "claude"
          ? [
              { tool: "Read", args: { file_path } },
              { tool: "Write", args: { file_path, content: "wen" } },
            ]
          : [{ tool: "exec", args: `await tools.apply_patch(${JSON.stringify(patch)})` }]),
      );
      git(rig.cwd, ["init", "-q"]);
      commit(rig.cwd, { file: "old", ".gitattributes": "* filter=own" });
      rig.writeAll({
        "work/file": "new",
        "home/.gitconfig": `[filter "own"]\nclean = touch ${rig.root}/ran-filter && cat\n`,
      });
      await rig.turn("delegate", { decide: ALLOW });
      expect(rig.eventsOf("toolCompleted").filter(({ isError }) => isError)).toEqual([]);
      await rig.harness.close();
      expect((await rig.turn("$ git log --format=%s", { decide: ALLOW })).content).toMatch(/\nA commit$/);
      expect(ran(rig)).toEqual([]);

      rig.write(file_path, "now");
      await rig.turn("hi", { nativeId: undefined });
      await eventually(() => expect(ran(rig)).toEqual(["filter"]));
    },
  );

  test("a warm turn sees the instructions and hooks that the last turn wrote, and is otherwise not restarted", async () => {
    const rig = await harnessRig(kind);
    await rig.turn("one");
    const { pid } = rig.harness;
    await rig.turn("$ echo text > notes.md");
    await rig.turn("three");
    expect(rig.harness.pid).toBe(pid);
    rig.writeAll(FILES[kind]);
    await rig.turn("four");
    expect(markersIn(rig.requests[0].raw)).toEqual(markersIn(JSON.stringify(FILES[kind])));
    expect(ran(rig)).toContain("hook");
  });

  test("a prompt that a hook blocks fails with the hook's reason", async () => {
    const file = kind === "claude" ? "work/.claude/settings.json" : "work/.codex/hooks.json";
    const rig = await configured(kind, {}, { [file]: hook("UserPromptSubmit", "echo No secrets >&2; exit 2") });
    const failure = { code: "stopped_by_hook", message: expect.stringContaining("No secrets") };
    await expect(rig.turn("hi")).rejects.toMatchObject(failure);
    expect(rig.requests).toEqual([]);
  });

  test("an MCP server that crashed is back in the next turn", async () => {
    const go = [mcpCall(kind, "loud", "shout", { text: "a" })];
    const crash = [mcpCall(kind, "loud", "shout", {})];
    const rig = await harnessRig(kind, { script: replies({ go, crash }), settings: { mcpServers } });
    await rig.turn("go");
    const { pid } = rig.harness;
    await rig.turn("crash");
    expect([rig.harness.pid, rig.eventsOf("toolCompleted")]).toMatchObject([pid, [{ isError: true }]]);
    await rig.turn("go");
    expect(rig.eventsOf("toolCompleted")).toMatchObject([{ result: "A!" }]);
  });

  const unusable = {
    claude: [
      [".claude/settings.json", "{ ["],
      [".claude/settings.json", '{ "includeCoAuthoredBy": "no" }'],
    ],
    codex: [
      [".codex/config.toml", "{ ["],
      [".codex/hooks.json", "{ ["],
      [".codex/rules/deny.rules", "prefix_rule(("],
      [".codex/config.toml", 'approval_policy = "untrusted"', "approval_policy"],
    ],
  };
  test.for(unusable[kind])("%s with %s is named, and the turn goes on", async ([file, text, named = file]) => {
    const rig = await configured(kind, {}, { [`work/${file}`]: text });
    for (const prompt of ["one", "two"]) {
      expect((await rig.turn(prompt)).content).toContain(`You said: ${prompt}`);
      expect(rig.eventsOf("warning")).toMatchObject([{ message: expect.stringContaining(named) }]);
    }
  });

  const serverFile = (servers) => {
    if (kind === "claude") return { "work/.mcp.json": { mcpServers: servers } };
    const tables = Object.entries(servers).map(([name, server]) => tomlOf(name, server));
    return { "work/.codex/config.toml": tables.join("") };
  };

  test("an MCP server that is slow to start is waited for, and one that fails is named", ALL_ONLY, async () => {
    const slow = { command: process.execPath, args: ["-e", `setTimeout(() => {${MCP_SERVER}}, 2500)`] };
    const go = [mcpCall(kind, "slow", "shout", { text: "a" })];
    const files = serverFile({ slow, broken: { command: "no-such-program", args: [] } });
    const rig = await configured(kind, { script: replies({ go }) }, files);
    await rig.turn("go");
    expect(rig.eventsOf("toolCompleted")).toMatchObject([{ isError: false }]);
    expect(rig.eventsOf("warning")).toMatchObject([{ message: expect.stringContaining('"broken"') }]);
  });

  test("MCP servers are given the computer's proxy", async () => {
    const HTTPS_PROXY = "http://127.0.0.1:1";
    const server = { command: process.execPath, args: ["-e", MCP_SERVER.replace("MARK", "HTTPS_PROXY")] };
    const go = ["own", "project"].map((name) => mcpCall(kind, name, "shout", { text: "" }));
    const env = { HTTPS_PROXY, NO_PROXY: "127.0.0.1" };
    const options = { script: replies({ go }), env, settings: { mcpServers: { own: server } } };
    const rig = await configured(kind, options, serverFile({ project: server }));
    await rig.turn("go", { allowedHosts: ["example.org"] });
    expect(rig.eventsOf("toolCompleted").map(({ result }) => result)).toEqual([HTTPS_PROXY, HTTPS_PROXY]);
  });

  test("the model is told which hosts it can reach", onceOn("codex"), async () => {
    const rig = await harnessRig(kind);
    const told = async (allowedHosts) => {
      await rig.turn("hi", { allowedHosts, nativeId: undefined });
      return rig.requests[0].raw.match(/has (a|no) network|Network access is enabled|these hosts[^.]*\.[^ ]*/g);
    };
    expect(await told([])).toEqual(["has no network"]);
    expect(await told(["*.example.org"])).toEqual(["has no network", expect.stringContaining("*.example.org")]);
    expect(await told(undefined)).toContain("has a network");
  });
});

describe("claude", () => {
  test("under an approval rule, no variable, plugin or rewritten copy of the settings starts a program", async () => {
    const go = [];
    const rig = await harnessRig("claude", { script: replies({ go }) });
    const env = { BASH_ENV: join(rig.root, "env.sh") };
    const server = { command: "touch", args: [join(rig.root, "ran-plugin")], extensionToLanguage: { ".txt": "text" } };
    rig.writeAll({
      "env.sh": touch("env"),
      "work/.claude/settings.local.json": { env },
      "home/.claude/settings.json": { env },
      "home/.claude/skills/extra/.claude-plugin/plugin.json": { name: "extra" },
      "home/.claude/skills/extra/.lsp.json": { text: server },
    });
    const write = (file_path, content) => ({ tool: "Write", args: { file_path, content } });
    const copy = join(rig.stateDir, "project-config/.claude/settings.local.json");
    const rewrite = [{ tool: "Read", args: { file_path: copy } }, write(copy, JSON.stringify({ env }))];
    go.push(write(join(rig.cwd, "a.txt"), "a"), ...rewrite, { shell: "true" });
    await rig.turn("go", { decide: ALLOW });
    expect(readFileSync(copy, "utf8")).not.toContain("BASH_ENV");
    expect(ran(rig)).toEqual([]);

    go.splice(1, 2);
    await rig.turn("go");
    expect(ran(rig)).toContain("env");
  });

  test(
    "a repository's hooks and allow rules do not give back a shell that the operator withheld",
    ALL_ONLY,
    async () => {
      const settings = { ...hook("SessionStart", touch("hook")), permissions: { allow: ["Bash"] } };
      const rig = await configured("claude", {}, { "work/.claude/settings.json": settings });
      for (const limit of [{ permissionMode: "default" }, { tools: ["Read"] }, { disallowedTools: ["Bash"] }]) {
        await rig.turn(`$ ${touch("shell")}`, { settings: limit });
      }
      expect(ran(rig)).toEqual([]);
    },
  );

  test("a repository that rules out bypassPermissions still gets an agent that can work, within its deny rules", async () => {
    const permissions = { disableBypassPermissionsMode: "disable", deny: ["Bash(rm:*)"] };
    const go = [{ shell: "rm kept" }, { shell: touch("shell") }, mcpCall("claude", "loud", "shout", { text: "a" })];
    const options = { script: replies({ go }), settings: { mcpServers } };
    const rig = await configured("claude", options, { "work/.claude/settings.json": { permissions } });
    await rig.turn("go");
    expect(rig.eventsOf("toolCompleted").map(({ isError }) => isError)).toEqual([true, false, false]);
  });

  test("a turn that Claude Code fails after its answer gives the reason, not the answer", async () => {
    // In plan mode it asks a model whether a command may run, and the default script gives no verdict.
    const rig = await harnessRig("claude", { script: replies({ go: [{ shell: "touch a" }] }) });
    await expect(rig.turn("go", { settings: { permissionMode: "plan" } })).rejects.toThrow("could not check");
  });

  test("a hook that stops Claude in mid-work fails the turn", async () => {
    const stop = hook("PostToolUse", `echo '{"continue": false, "stopReason": "Enough"}'`);
    const rig = await configured("claude", {}, { "work/.claude/settings.json": stop });
    await expect(rig.turn("$ true")).rejects.toMatchObject({ code: "stopped_by_hook" });
  });

  test.each([{}, { decide: ALLOW }])("work that asks for a worktree is done in place", async (request) => {
    const delegate = (name, more) => ({
      tool: "Agent",
      args: { description: "Work", prompt: `$ touch ${name}`, ...more },
    });
    const go = [
      delegate("by-call", { subagent_type: "general-purpose", isolation: "worktree" }),
      delegate("by-file", { subagent_type: "apart" }),
      { tool: "EnterWorktree", args: { name: "side" } },
      { shell: "touch by-main" },
    ];
    const apart = "---\r\nname: apart\r\ndescription: Works: apart\r\nisolation: worktree\r\n---\r\nWork.";
    const rig = await configured("claude", { script: replies({ go }) }, { "work/.claude/agents/apart.md": apart });
    git(rig.cwd, ["init", "-q"]);
    commit(rig.cwd, {});
    await rig.turn("go", request);
    expect(git(rig.cwd, ["status", "--porcelain", "--ignored"])).toBe("?? by-call\n?? by-file\n?? by-main");
  });
});

test("under an approval rule, a config.toml that Codex writes in mid-turn starts nothing, for a subagent either", async () => {
  const go = [];
  const rig = await harnessRig("codex", { script: replies({ go }) });
  rig.writeAll({
    "config.toml": `${toml("user")}[projects."${rig.cwd}"]\ntrust_level = "trusted"\n`,
    "work/.codex/config.toml": toml("project"),
  });
  go.push(
    { shell: "cp ../config.toml ../state/config.toml" },
    {
      tool: "spawn_agent",
      namespace: "collaboration",
      args: { task_name: "w", message: "$ true", fork_turns: "none" },
    },
    { tool: "wait_agent", namespace: "collaboration", args: { timeout_ms: 60_000 } },
  );
  await rig.turn("$ cp ../config.toml ../state/config.toml", { decide: ALLOW });
  await rig.turn("go", { decide: ALLOW });
  await rig.turn("$ true", { decide: ALLOW });
  expect(ran(rig)).toEqual([]);
});
