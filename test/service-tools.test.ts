import { describe, expect, test } from "vitest";
import { z } from "zod";
import { tool } from "../src/tools/index.js";
import { completed, eventually, gate, HARNESSES, harnessAgent, sandboxed } from "./support/agents.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { callLine, fetchLine, IDLE_SERVICE, namesIn, startLine, webService } from "./support/services.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const SHELL = { claude: "Bash", codex: "exec_command" };
const START_WEB = startLine("web", webService());
const offers = (model, name = "start_service") => model.requests.at(-1).raw.includes(name);

describeLocal("the agent's tools for services", () => {
  describe.each(HARNESSES)("%s", (kind) => {
    test(
      "a service that the agent starts answers in the next turn, until it stops it",
      onceOn("claude", "codex"),
      async () => {
        const { agent, turn } = await sandboxed(kind, localSandbox());
        const started = await turn(START_WEB);
        expect(started.content).toContain('The service "web" is running on port 8123.\nIts log:\nserving hello');
        expect(started.metadata.warnings).toBeUndefined();

        const next = await turn([fetchLine(), callLine("read_service_log", { name: "web" })].join("\n"));
        expect(next.content).toMatch(/got hello.*Its log:\nserving hello$/s);

        const stopped = await turn(
          ["stop_service", "read_service_log"].map((name) => callLine(name, { name: "web" })).join("\n"),
        );
        expect(stopped.content).toContain('The session has no service "web"');
        expect(await namesIn(agent.session("s1"))).toEqual([]);
      },
    );

    test("a rule on the shell's commands pauses a start, and shows its command", onceOn("claude"), async () => {
      const requireApproval = ({ name, args }) => name === SHELL[kind] && args.command.includes("createServer");
      const { agent, run } = await sandboxed(kind, localSandbox(), { requireApproval });
      const paused = await run(START_WEB);
      expect(paused.pendingApprovals).toMatchObject([{ name: "start_service", args: webService() }]);
      expect(await namesIn(agent.session("s1"))).toEqual([]);

      const callId = paused.pendingApprovals[0].id;
      const done = completed(await agent.continue(paused.runId, [{ callId, approved: true }]));
      expect(done.content).toContain("is running on port 8123");
      expect(await namesIn(agent.session("s1"))).toEqual(["web"]);
    });

    test("a start that is denied under a list with the shell's name starts nothing", ALL_ONLY, async () => {
      const { agent, run } = await sandboxed(kind, localSandbox(), { requireApproval: [SHELL[kind]] });
      const { runId, pendingApprovals } = await run(START_WEB);
      const done = await agent.continue(runId, [{ callId: pendingApprovals[0].id, approved: false }]);
      expect(done.content).toContain("The user denied this call");
      expect(await namesIn(agent.session("s1"))).toEqual([]);
    });

    test("a plan can read a log, and cannot start or stop a service", ALL_ONLY, async () => {
      const calls = [
        { tool: "read_service_log", args: { name: "idle" } },
        { tool: "mcp__turnhold__stop_service", args: { name: "idle" } },
      ];
      const script = ({ toolResults }) => calls[toolResults.length] ?? { text: toolResults[0] };
      const { agent, run, model } = await sandboxed(kind, localSandbox(), { script, services: { idle: IDLE_SERVICE } });
      const planned = await run("Plan it", { mode: "plan" });
      expect(planned.pendingApprovals[0].plan).toContain("idling");
      expect(offers(model)).toBe(false);
      expect(await namesIn(agent.session("s1"))).toEqual(["idle"]);
    });

    test("a subagent cannot start one", ALL_ONLY, async () => {
      const delegation = {
        claude: [{ tool: "Agent", args: { description: "Work", prompt: START_WEB, subagent_type: "general-purpose" } }],
        codex: [
          {
            tool: "spawn_agent",
            namespace: "collaboration",
            args: { task_name: "w", message: START_WEB, fork_turns: "none" },
          },
          { tool: "wait_agent", namespace: "collaboration", args: { timeout_ms: 60_000 } },
        ],
      }[kind];
      const script = ({ prompt, toolResults }) =>
        prompt === "go" ? (delegation[toolResults.length] ?? { text: "Done." }) : undefined;
      const { agent, turn, model } = await sandboxed(kind, localSandbox(), { script });
      await turn("go");
      expect(model.requests.flatMap(({ toolResults }) => toolResults).join()).toContain("only the main agent");
      expect(await namesIn(agent.session("s1"))).toEqual([]);
    });

    test("a conversation that began without the tools goes on with them", ALL_ONLY, async () => {
      const { db, model, turn } = await sandboxed(kind, localSandbox(), {
        serviceTools: false,
        warmComputerSeconds: 0,
      });
      await turn("hello");
      expect(offers(model)).toBe(false);
      const later = harnessAgent(kind, { db, model, sandbox: localSandbox() });
      expect(completed(await later.run(START_WEB, { sessionId: "s1" })).content).toContain("is running on port 8123");
    });
  });

  test("the model is told of a crash, with the log, and of a port that is taken", async () => {
    const { turn } = await sandboxed("claude", localSandbox(), { services: { web: webService() } });
    const lines = [
      startLine("bad", { command: "echo no such module; exit 3", port: 9000 }),
      startLine("two", webService()),
    ];
    const { content } = await turn(lines.join("\n"));
    expect(content).toMatch(/"bad" .*exit code 3.*no such module/s);
    expect(content).toContain('The services "web" and "two" cannot both have port 8123');
  });

  test("a cancelled turn's service is listed while it runs, and is then only its draft's", ALL_ONLY, async () => {
    const started = gate();
    const script = ({ toolResults }) => {
      if (toolResults.length === 0) return undefined;
      started.open();
      return { hang: true };
    };
    const { agent, run } = await sandboxed("claude", localSandbox(), { script });
    const cancel = new AbortController();
    const running = run(START_WEB, { signal: cancel.signal });
    await started.opened;
    const session = agent.session("s1");
    expect(await session.services.list()).toEqual([
      { name: "web", ...webService(), declaredBy: "session", state: "running", restarts: 0 },
    ]);
    cancel.abort();
    const { runId } = await running;
    await eventually(async () => expect(await namesIn(session)).toEqual([]));
    expect(await namesIn(await session.fork({ at: runId }))).toEqual(["web"]);
    completed(await session.keep(runId));
    expect(await namesIn(session)).toEqual(["web"]);
  });

  test("a retry from a draft has the draft's services running", ALL_ONLY, async () => {
    let fails = true;
    const script = ({ toolResults }) => (fails && toolResults.length === 1 ? { status: 400 } : undefined);
    const { agent, run } = await sandboxed("claude", localSandbox(), { script });
    const failed = await run(`${START_WEB}\n${fetchLine()}`);
    fails = false;
    expect(completed(await agent.retry(failed.runId)).content).toContain("got hello");
  });

  test("a tool of the user's keeps its name", ALL_ONLY, async () => {
    const own = tool({ name: "start_service", description: "Ours.", inputSchema: z.object({}), execute: () => "own" });
    const { turn, model } = await sandboxed("claude", localSandbox(), { tools: [own] });
    expect((await turn("@ start_service")).content).toMatch(/\nown$/);
    expect(offers(model, "stop_service")).toBe(false);
  });

  test.for([
    ["the agent's options", { disallowedTools: ["Bash"] }, {}],
    ["a settings file", {}, { permissions: { deny: ["Bash"] } }],
  ])("an agent that is denied the shell by %s runs no command as a service", ALL_ONLY, async ([, options, file]) => {
    const script = ({ toolResults }) =>
      toolResults.length > 0
        ? { text: toolResults[0] }
        : { tool: "mcp__turnhold__start_service", args: { name: "web", ...webService() } };
    const { agent, turn } = await sandboxed("claude", localSandbox(), { ...options, script });
    await agent.session("s1").upload([{ path: ".claude/settings.json", content: JSON.stringify(file) }]);
    expect((await turn("go")).content).toContain("No such tool");
    expect(await namesIn(agent.session("s1"))).toEqual([]);
  });

  test("a settings file's rule on one command refuses a service that has it, and no other", ALL_ONLY, async () => {
    const { agent, turn } = await sandboxed("claude", localSandbox());
    const content = JSON.stringify({ permissions: { deny: ["Bash(touch:*)", "Read(sleep*)"] } });
    await agent.session("s1").upload([{ path: ".claude/settings.json", content }]);
    const start = (name, command) => turn(`@ start_service ${JSON.stringify({ name, command })}`);
    expect((await start("denied", "true && A=1 touch made; sleep 600")).content).toContain("Bash(touch:*)");
    await start("allowed", "echo touch; sleep 600");
    expect(await namesIn(agent.session("s1"))).toEqual(["allowed"]);
  });
});
