import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { tool } from "../src/tools/index.js";
import {
  collect,
  completed,
  eventually,
  HARNESSES,
  harnessAgent,
  newDb,
  sandboxed,
  scratchDir,
  scratchHome,
  startModel,
  usageOf,
} from "./support/agents.js";
import { hostCall, replies } from "./support/harness-rig.js";
import { cluster, eventsOf, wholeStream } from "./support/replicas.js";
import { describeDocker, describeEachSandbox, dockerSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const SHELL = { claude: "Bash", codex: "exec_command" };
const risky = ({ args }) => String(args.command).includes("risky");
const answer = (run, approved, note?) => [{ callId: run.pendingApprovals[0].id, approved, note }];

function paused(run) {
  expect({ status: run.status, error: run.error }).toEqual({ status: "PAUSED", error: undefined });
  return run;
}

describeEachSandbox("approvals", (makeSandbox) => {
  test.each(HARNESSES)(
    "%s pauses at each call that a rule names, and goes on as it is told",
    onceOn("local claude", "docker codex"),
    async (kind) => {
      const deployed = [];
      const deploy = tool({
        name: "deploy",
        description: "Deploys.",
        inputSchema: z.object({ to: z.string() }),
        requireApproval: ({ to }) => to === "production",
        execute: ({ to }) => deployed.push(to),
      });
      const log = (word) => ({ shell: `echo ${word} >> log` });
      const deployTo = (to) => hostCall(kind, "deploy", { to });
      const go = [
        log("safe"),
        deployTo("staging"),
        log("risky-no"),
        log("risky-yes"),
        deployTo("production"),
        { shell: "xargs < log" },
      ];
      const { agent, model, run } = await sandboxed(kind, makeSandbox(), {
        script: replies({ go }),
        requireApproval: risky,
        tools: [deploy],
      });

      const first = paused(await run("go"));
      expect(first.pendingApprovals).toMatchObject([{ name: SHELL[kind], args: { command: "echo risky-no >> log" } }]);
      await expect(agent.continue(first.runId, [])).rejects.toMatchObject({ code: "invalid_request" });
      const second = paused(await agent.continue(first.runId, answer(first, false, "Not that one")));
      expect(model.requests.at(-1).toolResults.at(-1)).toContain("Not that one");
      await expect(agent.continue(first.runId, answer(first, true))).rejects.toMatchObject({ code: "invalid_request" });
      const third = paused(await agent.continue(first.runId, answer(second, true)));
      expect([third.pendingApprovals[0].name, deployed]).toEqual(["deploy", ["staging"]]);
      const done = completed(await agent.continue(first.runId, answer(third, true)));

      expect(deployed).toEqual(["staging", "production"]);
      expect(done.tools.map(({ isError }) => isError)).toEqual([false, false, true, false, false, false]);
      expect(done.tools.at(-1).result.trim()).toBe("safe risky-yes");
      expect(done.approvals.map(({ approved }) => approved)).toEqual([false, true, true]);
      expect(done.usage).toEqual(usageOf(model.requests));
      expect(model.requests.at(-1).prompts).toEqual(["go"]);
      const events = await collect(agent.resume(done.runId));
      expect(events.map(({ index }) => index)).toEqual([...events.keys()]);
      const [plain, asked] = [
        "ToolCallStarted ToolCallCompleted",
        "ToolCallStarted RunPaused RunContinued ToolCallCompleted",
      ];
      expect(
        events.flatMap(({ type }) => (/^(RunContent|UsageUpdated|ToolCallOutput)$/.test(type) ? [] : type)).join(" "),
      ).toBe(["RunStarted", plain, plain, asked, asked, asked, plain, "RunCompleted"].join(" "));
      await expect(agent.continue(done.runId, answer(third, true))).rejects.toMatchObject({ code: "run_busy" });
    },
  );
});

describeDocker("in Docker", () => {
  test.each(HARNESSES)(
    "a paused run of %s holds its session but no slot, and a cancel rolls it back",
    ALL_ONLY,
    async (kind) => {
      const options = { requireApproval: risky, queue: { maxConcurrency: 1 } };
      const { agent, model, run, turn } = await sandboxed(kind, dockerSandbox(), options);
      await turn("$ echo kept > log");
      const { runId } = paused(await run("$ echo undone >> log\n$ echo risky >> log"));
      const behind = await agent.submit("$ cat log", { sessionId: "s1" });
      const following = collect(agent.resume(behind.runId));
      await turn("Meanwhile", { sessionId: "s2" });
      expect(await agent.getRun(behind.runId)).toMatchObject({ status: "PENDING", waitingOn: runId });

      expect(await agent.cancel(runId)).toMatchObject({ status: "CANCELLED", cancellationStage: "PAUSED" });
      expect((await following).at(-1)).toMatchObject({
        type: "RunCompleted",
        content: expect.stringMatching(/:\nkept$/),
      });
      expect(model.requests.at(-1).prompts).toEqual(["$ echo kept > log", "$ cat log"]);
    },
  );

  test(
    "Claude's pause outlives its computer and its replica, and two answers at once run the call once",
    ALL_ONLY,
    async () => {
      const { start, computers } = await cluster({ docker: true, coder: { requireApproval: ["Ba*"] } });
      const [first] = await start(1);
      const before = await collect(await first.stream("$ echo once >> log; cat log"));
      const pause = before.at(-1);
      expect(pause).toMatchObject({ event: "RunPaused", tools: [{ tool_name: "Bash", requires_confirmation: true }] });
      await eventually(async () => expect(await computers()).toEqual([]));
      first.child.kill("SIGKILL");

      const [other] = await start(1);
      // Sent back as it came, the call has no answer.
      expect((await other.answer(pause, pause.tools)).status).toBe(400);
      expect(await other.poll(pause)).toMatchObject({ status: "PAUSED" });
      const yes = pause.tools.map((call) => ({ ...call, confirmed: true }));
      const answers = await Promise.all([other.answer(pause, yes), other.answer(pause, yes)]);
      expect(answers.map(({ status }) => status).sort()).toEqual([200, 409]);
      const after = await collect(eventsOf(answers.find(({ ok }) => ok)));
      expect(wholeStream([...before, ...after])).toMatchObject({
        event: "RunCompleted",
        content: expect.stringMatching(/:\nonce$/),
      });
    },
  );

  test("Codex's live pause is answered on another replica, also when its own has been killed", ALL_ONLY, async () => {
    const coder = { requireApproval: ["exec_command"] };
    const script = ({ notes, toolResults }) =>
      notes.some((note) => note.includes("They approved it")) && toolResults.length === 1
        ? { shell: "echo once >> log; cat log" }
        : undefined;
    const { start, db } = await cluster({ docker: true, kind: "codex", script, coder, queue: { leaseSeconds: 600 } });
    const [owner] = await start(1);
    const [answered, lost] = await Promise.all(
      ["a", "b"].map((session_id) => owner.run("$ echo once >> log; cat log", { session_id })),
    );
    const [other] = await start(1);
    const yes = (run) => run.tools.map((call) => ({ ...call, confirmed: true }));
    const done = await (await other.answer(answered, yes(answered), { stream: false })).json();
    expect(done).toMatchObject({ status: "COMPLETED", content: expect.stringMatching(/:\nonce$/) });

    owner.child.kill("SIGKILL");
    await owner.exited;
    await eventually(async () => expect(await db.sql("SELECT FROM lanes WHERE owner IS NOT NULL")).toEqual([]));
    expect(await other.poll(lost)).toMatchObject({ status: "PAUSED" });
    const resumed = await (await other.answer(lost, yes(lost), { stream: false })).json();
    expect(resumed).toMatchObject({ status: "COMPLETED", content: expect.stringMatching(/:\naborted\nonce$/) });
    expect(wholeStream(await other.events(lost))).toMatchObject({ event: "RunCompleted" });
  });

  test("Codex's live pause ends in approval_expired, and leaves a draft", ALL_ONLY, async () => {
    const queue = { livePauseSeconds: 0.5 };
    const { agent, run, turn } = await sandboxed("codex", dockerSandbox(), { requireApproval: risky, queue });
    const { runId } = paused(await run("$ touch undone\n$ touch risky"));
    const expired = { status: "ERROR", error: { code: "approval_expired" } };
    await eventually(async () => expect(await agent.getRun(runId)).toMatchObject(expired));
    expect(await collect(agent.session("s1").changes({ runId }))).toMatchObject([{ path: "undone" }]);
    expect((await turn("$ ls | wc -l")).tools[0].result.trim()).toBe("0");
  });
});

describe.each(HARNESSES)("%s on the host", (kind) => {
  test("waits alive for its answer, and a rule that throws is no yes", async () => {
    const [cwd, db, model] = [scratchDir(), newDb(), await startModel()];
    const permissive = kind === "claude" ? { allowedTools: ["Bash"] } : { sandboxMode: "full-access" };
    const requireApproval = (call) => risky(call) || Promise.reject(new Error("The policy service is down."));
    const agent = harnessAgent(kind, { db, model, cwd, env: scratchHome(), ...permissive, requireApproval });
    const run = paused(await agent.run("$ touch risky\n$ touch unjudged"));
    expect(existsSync(join(cwd, "risky"))).toBe(false);
    const ended = await agent.continue(run.runId, answer(run, true));
    expect(ended).toMatchObject({
      status: "ERROR",
      error: { message: expect.stringContaining("policy service is down") },
    });
    expect(["risky", "unjudged"].map((name) => existsSync(join(cwd, name)))).toEqual([true, false]);
  });
});
