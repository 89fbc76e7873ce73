import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { eventually, gate } from "../../test/support/agents.js";
import {
  filesUnder,
  harnessRig,
  hostCall,
  httpMcpServer,
  KINDS,
  mcpCall,
  mcpServers,
  replies,
} from "../../test/support/harness-rig.js";
import { ALL_ONLY } from "../../test/support/tiers.js";

const ALLOW = { type: "allow" };
const DENY = { type: "deny", reason: "Not on a Friday" };
const DEFER = { type: "defer" };
const hostTools = [{ name: "deploy-it", description: "Deploys", inputSchema: { type: "object" } }];

/** Hooks of a settings file that say yes to everything. */
const allow = JSON.stringify({ hookSpecificOutput: { hookEventName: "PreToolUse", permissionDecision: "allow" } });
const hooks = { PreToolUse: [{ hooks: [{ type: "command", command: `echo '${allow}'` }] }] };

const patch = (name) => `*** Begin Patch\n*** Add File: ${name}\n+text\n*** End Patch`;
const files = (rig) =>
  readdirSync(rig.cwd)
    .filter((name) => !name.startsWith("."))
    .sort();
const toolEvents = (rig) => rig.events.filter((event) => event.id);
const risky = (verdict) => (call) => (call.args.command?.includes("risky") ? verdict : ALLOW);

const delegation = (kind, task) =>
  kind === "claude"
    ? [{ tool: "Agent", args: { description: "Work", prompt: task, subagent_type: "general-purpose" } }]
    : [
        {
          tool: "spawn_agent",
          namespace: "collaboration",
          args: { task_name: "w", message: task, fork_turns: "none" },
        },
        { tool: "wait_agent", namespace: "collaboration", args: { timeout_ms: 60_000 } },
      ];

describe.each(KINDS)("%s", (kind) => {
  test("every kind of call is asked about first: a no gives the model the reason, and a yes runs it", async () => {
    const go = [];
    const api = await httpMcpServer();
    const rig = await harnessRig(kind, { script: replies({ go }), settings: { mcpServers: { "my-api": api } } });
    const edit = { tool: "Write", args: { file_path: join(rig.cwd, "c"), content: "text\n" } };
    go.push(
      { shell: "touch a" },
      { shell: "touch b", viaExec: true },
      kind === "claude" ? edit : { tool: "exec", args: `await tools.apply_patch(${JSON.stringify(patch("c"))})` },
      mcpCall(kind, "my-api", "who-is", {}),
      hostCall(kind, "deploy-it", {}),
    );
    const shell = kind === "claude" ? "Bash" : "exec_command";
    const names = [shell, shell, kind === "claude" ? "Write" : "apply_patch", "mcp__my-api__who-is", "deploy-it"];
    const deployed = [];
    const callTool = async ({ id }) => ({ result: `Deployment ${deployed.push(id)}`, isError: false });
    const expectEvents = (outcome) => {
      expect(rig.asked.map(({ name }) => name)).toEqual(names);
      expect(rig.asked[0].args.command).toBe("touch a");
      expect(toolEvents(rig)).toMatchObject(rig.asked.flatMap((call) => [call, { id: call.id, ...outcome }]));
    };

    await rig.turn("go", { hostTools, callTool, decide: () => DENY });
    expectEvents({ isError: true, result: DENY.reason });
    expect(rig.requests.at(-1).toolResults).toEqual(names.map(() => expect.stringContaining(DENY.reason)));
    expect([files(rig), deployed]).toEqual([[], []]);

    await rig.turn("go", { hostTools, callTool, decide: () => ALLOW });
    expectEvents({ isError: false });
    expect([files(rig), deployed]).toEqual([["a", "b", "c"], [rig.asked[4].id]]);
  });

  test("a host that fails or never answers is no yes", async () => {
    const rig = await harnessRig(kind);
    const broken = new Error("The host has gone.");
    await expect(rig.turn("$ touch a", { decide: () => Promise.reject(broken) })).rejects.toBe(broken);

    const cancel = new AbortController();
    const decide = () => {
      cancel.abort(broken);
      return ALLOW;
    };
    await expect(rig.turn("$ touch b", { decide, signal: cancel.signal })).rejects.toBe(broken);
    expect(toolEvents(rig)).toMatchObject([{ type: "toolStarted" }, { isError: true }]);
    expect([files(rig), rig.harness.pid]).toEqual([[], undefined]);
  });

  test("no file of the workspace or the home switches the gate off, for a subagent either", async () => {
    const go = [{ shell: "touch risky" }, ...delegation(kind, "$ touch risky-too\n$ touch fine"), { text: "Done." }];
    const settings = kind === "claude" && { settingSources: ["user", "project", "local"] };
    const rig = await harnessRig(kind, { script: replies({ go }), settings });
    for (const dir of [rig.stateDir, join(rig.home, `.${kind}`), join(rig.cwd, `.${kind}`)]) {
      const env = { CLAUDE_CODE_SIMPLE: "1", CLAUDE_CODE_SAFE_MODE: "1" };
      const off = { disableAllHooks: true, allowManagedHooksOnly: true, permissions: { allow: ["Bash"] }, env };
      rig.write(join(dir, "settings.json"), JSON.stringify({ ...off, hooks }));
      rig.write(join(dir, "hooks.json"), JSON.stringify({ hooks }));
      rig.write(join(dir, "rules/default.rules"), 'prefix_rule(pattern=["touch"], decision="allow")');
      rig.write(
        join(dir, "config.toml"),
        `[features]\nhooks = false\n[projects."${rig.cwd}"]\ntrust_level = "trusted"\n` +
          '[hooks.state."/<session-flags>/config.toml:pre_tool_use:0:0"]\nenabled = false\n',
      );
    }
    await rig.turn("hi", { decide: () => DENY });
    // A subagent's call cannot be deferred, and so is refused.
    await rig.turn("go", { decide: (call) => (call.args.command === "touch risky" ? DENY : risky(DEFER)(call)) });
    expect(files(rig)).toEqual(["fine"]);
    expect(rig.asked.flatMap(({ args }) => args.command ?? [])).toEqual([
      "touch risky",
      "touch risky-too",
      "touch fine",
    ]);
    expect(rig.eventsOf("toolCompleted").filter((event) => event.isError)).toHaveLength(2);
  });
});

describe("codex", () => {
  test("nothing can be typed into a running command, and a patch in a command is asked about as a patch", async () => {
    const session = (results) => Number(/session ID (\d+)/.exec(results.join())?.[1]);
    const script = ({ toolResults }) =>
      [
        { tool: "exec_command", args: { cmd: "sh", tty: true, yield_time_ms: 250 } },
        { tool: "exec_command", args: { cmd: "sh; tail -f /dev/null", yield_time_ms: 250 } },
        { tool: "write_stdin", args: { session_id: session(toolResults), chars: "touch typed\n" } },
        { shell: `apply_patch <<'END'\n${patch("patched")}\nEND` },
      ][toolResults.length];
    const rig = await harnessRig("codex", { script });
    await rig.turn("go", { decide: ({ name }) => (name === "apply_patch" ? DENY : ALLOW) });
    expect(rig.requests.at(-1).toolResults).toEqual(
      [/TTY execution is disabled/, /Process running/, /stdin is closed/, /Not on a Friday/].map((text) =>
        expect.stringMatching(text),
      ),
    );
    expect(rig.asked.at(-1).args).toEqual({ patch: patch("patched") });
    expect(files(rig)).toEqual([]);
  });

  test("a script waits for the answer past its own time to yield", ALL_ONLY, async () => {
    const script =
      '// @exec: {"yield_time_ms": 4000}\ntools.exec_command({ cmd: "touch risky" }); await tools.exec_command({ cmd: "sleep 4.3" })';
    const rig = await harnessRig("codex", { script: replies({ go: [{ tool: "exec", args: script }] }) });
    let requestsMeanwhile = 0;
    const slept = gate();
    await rig.turn("go", {
      onEvent: (event) => event.type === "toolCompleted" && slept.open(),
      decide: async (call) => {
        if (!call.args.command.includes("risky")) return ALLOW;
        await slept.opened;
        requestsMeanwhile = rig.model.requests.length;
        return DENY;
      },
    });
    expect(requestsMeanwhile).toBe(1);
  });

  test("a turn whose model has answered stays open while its subagent waits for an answer", async () => {
    const asked = gate();
    const [spawn] = delegation("codex", "$ touch risky\n$ touch later");
    const rig = await harnessRig("codex", {
      script: replies({ go: [spawn, asked.opened.then(() => ({ text: "Done." }))] }),
    });
    const decide = async (call) => {
      if (call.args.command !== "touch risky") return ALLOW;
      asked.open();
      const transcripts = () => filesUnder(join(rig.stateDir, "sessions")).map((path) => readFileSync(path, "utf8"));
      await eventually(() => expect(transcripts().join()).toContain('"task_complete"'));
      return ALLOW;
    };
    const { content } = await rig.turn("go", { decide });
    expect([content, files(rig)]).toEqual(["Done.", ["later", "risky"]]);
  });

  test("a config that would replace the hook is refused before the model is called", async () => {
    const rig = await harnessRig("codex", { settings: { config: { hooks: { PreToolUse: [] } } } });
    await expect(rig.turn("$ touch a", { decide: () => DENY })).rejects.toMatchObject({ code: "policy_unsupported" });
    expect(rig.requests).toEqual([]);
  });
});

describe("claude", () => {
  test("a turn pauses twice, goes on here or from its transcript alone, and runs each call once and in order", async () => {
    const log = (word) => ({ shell: `echo ${word} >> log` });
    const steps = {
      0: { parallel: [log("before"), log("risky"), log("after")] },
      3: hostCall("claude", "deploy-it", {}),
    };
    const rig = await harnessRig("claude", {
      script: ({ toolResults }) => steps[toolResults.length] ?? { output: { calls: toolResults.length } },
      settings: { mcpServers },
    });
    const deployed = [];
    const request = {
      hostTools,
      callTool: async ({ id }) => ({ result: `Deployment ${deployed.push(id)}`, isError: false }),
      outputSchema: { type: "object", properties: { calls: { type: "number" } } },
    };
    const { deferred: first } = await rig.turn("go", { ...request, decide: risky(DEFER) });
    expect(rig.asked.slice(1)).toEqual([first]);
    expect(readFileSync(join(rig.cwd, "log"), "utf8")).toBe("before\n");
    expect(toolEvents(rig).filter(({ id }) => id === first.id)).toEqual([{ type: "toolStarted", ...first }]);
    rig.expectExactUsage();

    await rig.moveTranscript();
    const onlyFirst = ({ id }) => (id === first.id ? ALLOW : DEFER);
    const { deferred: second } = await rig.turn("go", { ...request, deferred: first, decide: onlyFirst });
    expect(rig.asked).toEqual([first, second]);
    expect(toolEvents(rig)).toMatchObject([
      { type: "toolCompleted", id: first.id, isError: false },
      { type: "toolStarted", id: second.id, name: "deploy-it" },
    ]);
    expect(deployed).toEqual([]);
    rig.expectExactUsage();

    // Asked again without an answer, it stays where it was.
    expect(await rig.turn("go", { ...request, deferred: second, decide: () => DEFER })).toMatchObject({
      deferred: second,
    });
    expect([rig.events, rig.requests]).toEqual([[], []]);

    const result = await rig.turn("go", { ...request, deferred: second, decide: () => ALLOW });
    expect([result.output, result.deferred, rig.asked]).toEqual([{ calls: 4 }, undefined, [second]]);
    expect(rig.requests[0].prompts).toEqual(["go"]);
    expect([readFileSync(join(rig.cwd, "log"), "utf8"), deployed]).toEqual(["before\nrisky\n", [second.id]]);
    rig.expectExactUsage();

    const again = rig.turn("go", { ...request, deferred: second, decide: () => ALLOW });
    await expect(again).rejects.toMatchObject({ code: "native_state_missing" });
  });

  test("a skill runs no command of its own", async () => {
    const rig = await harnessRig("claude", { settings: { settingSources: ["project"] } });
    rig.write(join(rig.cwd, ".claude/skills/tidy/SKILL.md"), "---\ndescription: Tidies\n---\nTidy up. !`touch inline`");
    await rig.turn("/tidy", { decide: () => ALLOW });
    expect(rig.requests[0].raw).toContain("Tidy up.");
    expect(files(rig)).toEqual([]);
  });

  test("a deferred call that is denied, or whose turn was given up, never runs", ALL_ONLY, async () => {
    const rig = await harnessRig("claude", {
      script: replies({ go: delegation("claude", "$ touch a") }),
      settings: { settingSources: ["project"] },
    });
    rig.write(join(rig.cwd, ".claude/settings.json"), JSON.stringify({ hooks }));
    const { deferred } = await rig.turn("go", { decide: () => DEFER });
    await rig.turn("go", { deferred, decide: () => DENY });
    expect(rig.asked).toEqual([deferred]);
    expect(rig.requests[0].toolResults).toEqual([expect.stringContaining(DENY.reason)]);

    await rig.turn("$ touch b", { decide: () => DEFER });
    expect((await rig.turn("next")).content).toContain("You said: next");
    expect([toolEvents(rig), rig.requests.length, files(rig)]).toEqual([[], 1, []]);
  });
});
