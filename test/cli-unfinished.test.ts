import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { openLocalSession } from "../src/cli/sessions/local.js";
import { AgentServer } from "../src/index.js";
import { gate, KEY, sandboxed, scratchDir, startModel } from "./support/agents.js";
import { newDatabaseUrl } from "./support/database.js";
import { startApi } from "./support/http.js";
import { startNode } from "./support/processes.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ending, line, withScriptedGuest } from "./support/scripted-guest.js";
import { CTRL_C, CTRL_D, terminal } from "./support/terminal.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const STEP = "$ echo step >> log";
const [REFUSED, HANGS] = [{ status: 401 }, { hang: true, text: "Thinking" }];

/** Gives each of these replies once, to the requests that follow the first step, and from then on finishes. */
function afterStep(...replies) {
  let stepped = false;
  return ({ prompt }) => {
    if (stepped) return replies.shift() ?? { text: "All done" };
    stepped = prompt === STEP;
    return undefined;
  };
}

const failsOnce = () => afterStep(REFUSED);

async function served(script) {
  const { agent } = await sandboxed("claude", localSandbox(), { script });
  const server = new AgentServer({ agents: [agent], logger: false });
  const { url } = await server.listen({ port: 0 });
  onTestFinished(() => server.close());
  return { agent, url };
}

const WAYS = {
  async locally(script) {
    const model = await startModel(script);
    const access = { ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: model.anthropicUrl };
    const env = { ...access, HOME: scratchDir(), DATABASE_URL: await newDatabaseUrl() };
    return { env, where: [], turnFlags: ["--sandbox", "local"] };
  },
  async remotely(script) {
    const { url } = await served(script);
    return { env: {}, where: ["--url", url], turnFlags: ["--url", url] };
  },
};

async function user(way, script) {
  const { env, where, turnFlags } = await WAYS[way](script);
  const start = (...args) => startNode("dist/cli/main.js", args, env);
  return {
    turn: (...args) => start(...args, "--session", "s1", ...turnFlags),
    sessions: (...args) => start("sessions", ...args, ...where).exited,
    /** Runs the command that was printed after this label, as it stands. */
    paste: ({ stderr }, label) => start(...new RegExp(`^${label}: +turnhold (.*)$`, "m").exec(stderr)[1].split(" ")),
  };
}

describeLocal("the commands that are printed for unfinished work", () => {
  describe.each(Object.keys(WAYS))("%s", (way) => {
    test("a failed turn lists its changes, and Continue goes on from them", onceOn("remotely"), async () => {
      const { turn, sessions, paste } = await user(way, failsOnce());
      const failed = await turn("run", STEP).exited;
      expect(failed).toMatchObject({ code: 1, stderr: expect.stringMatching(/as a draft until .*\nA log\n/) });
      expect((await paste(failed, "See").exited).stdout).toContain("+step");
      expect(await paste(failed, "Continue").exited).toMatchObject({ code: 0, stdout: "All done\n" });
      expect((await sessions("diff", "s1")).stdout.match(/^\+step$/gm)).toHaveLength(1);
    });

    test("SIGTERM leaves a draft, which Keep makes the session's state", ALL_ONLY, async () => {
      const { turn, sessions, paste } = await user(way, afterStep(HANGS));
      const { child, printed, exited } = turn("run", STEP);
      await printed(/Thinking/);
      child.kill("SIGTERM");
      const cancelled = await exited;
      expect(cancelled.code).toBe(130);
      expect((await sessions("show", "s1")).stdout).toMatch(/^1 .*CANCELLED +draft/m);
      expect((await paste(cancelled, "Keep").exited).stdout).toMatch(/^Kept .*changed 1 file/);
      expect((await sessions("show", "s1")).stdout).toMatch(/^2 .*KEPT +current +1 /m);
    });
  });

  test("Discard deletes the draft", ALL_ONLY, async () => {
    const { turn, sessions, paste } = await user("locally", failsOnce());
    expect((await paste(await turn("run", STEP).exited, "Discard").exited).code).toBe(0);
    expect(await sessions("keep", "s1", "1")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^draft_not_found/),
    });
  });

  test("the rewind after an interrupted retry goes back to the last finished turn", ALL_ONLY, async () => {
    const { turn, sessions, paste } = await user("locally", afterStep(REFUSED, HANGS));
    await turn("run", "$ touch finished").exited;
    await turn("run", STEP).exited;
    const { child, printed, exited } = turn("retry", "2", "--max-tokens", "900000");
    await printed(/Thinking/);
    child.kill("SIGINT");
    const interrupted = await exited;
    expect(interrupted.code).toBe(4);
    await paste(interrupted, "To discard it").exited;
    expect((await sessions("diff", "s1", "--name-status")).stdout).toBe("A\tfinished\n");
  });

  test("a draft that the session has moved on from can be forked, but not retried", ALL_ONLY, async () => {
    const { turn, sessions } = await user("remotely", failsOnce());
    await turn("run", STEP).exited;
    await turn("run", "Something else").exited;
    expect((await sessions("show", "s1")).stdout).toMatch(/^1 .*ERROR +old draft/m);
    expect((await turn("retry", "1").exited).stderr).toMatch(/^session_moved_on/);
    await sessions("fork", "s1", "s2", "--at", "1");
    expect((await sessions("diff", "s2", "--name-status")).stdout).toBe("A\tlog\n");
  });

  test("a turn that someone else interrupts is no success, in JSON too", ALL_ONLY, async () => {
    const thinking = gate();
    const { agent, url } = await served(() => {
      thinking.open();
      return HANGS;
    });
    const { exited } = startNode("dist/cli/main.js", ["run", "Think", "--session", "s1", "--json", "--url", url]);
    await thinking.opened;
    await agent.interrupt((await agent.listRuns("s1")).runs[0].runId);
    const { code, stdout } = await exited;
    expect([code, JSON.parse(stdout).stop_reason]).toEqual([4, "interrupted"]);
  });
});

test("keeping a draft without its agent drops no checkpoint that the agent would keep", ALL_ONLY, async () => {
  const { db, turn, runWith } = await withScriptedGuest({ checkpoints: { keep: 100 } });
  for (let turns = 0; turns < 50; turns++) await turn("go");
  const conversation = { nativeId: ending().result.nativeId, harnessVersion: "1" };
  const routes = {
    turn: () => line({ type: "text", text: "Not JSON" }) + line(ending()),
    hold: () => line({ conversation, eventCount: 1, answer: "", running: [] }),
  };
  const { runId } = await runWith(routes, { outputSchema: z.object({ missing: z.string() }) });
  const session = await openLocalSession(db, "s1");
  await session.keep(runId);
  expect(await session.checkpoints()).toHaveLength(51);
});

test("a second Ctrl-C cancels a turn whose interrupt has yet to commit", ALL_ONLY, async () => {
  const [begun, interrupted, capturing] = [gate(), gate(), gate()];
  const { agent, db, guest, recoveryPoint } = await withScriptedGuest();
  guest.routes = {
    async turn() {
      begun.open();
      await interrupted.opened;
      return line(ending({ interrupted: true }));
    },
    interrupt: () => interrupted.open(),
    capture() {
      capturing.open();
      return gate().opened;
    },
  };
  const url = await (await startApi({ db, agents: [agent] })).listen();
  const { child, printed, exited } = startNode("dist/cli/main.js", [
    "run",
    "go",
    "--agent",
    "coder",
    "--session",
    "s1",
    "--url",
    url,
  ]);
  await begun.opened;
  child.kill("SIGINT");
  await capturing.opened;
  // Until one is no longer taken for the echo of the first.
  const pressing = setInterval(() => child.kill("SIGINT"), 100);
  await printed(/Cancelling/).finally(() => clearInterval(pressing));
  expect(await exited).toMatchObject({ code: 130, stderr: expect.stringContaining("Cancelled.") });
  expect(await recoveryPoint()).toBeNull();
});

describeLocal("chat at a terminal", () => {
  async function chat(script) {
    const { agent, url } = await served(script);
    const { shows, answer, exited } = terminal(`chat --url ${url} --session s1`);
    await answer("you> ", `${STEP}\r`);
    const leave = async () => {
      await answer("you> ", CTRL_D);
      await exited;
      const { runs } = await agent.listRuns("s1");
      return runs.map(({ kind, status, draft }) => `${kind} ${status}${draft ? " draft" : ""}`);
    };
    return { shows, answer, leave };
  }

  test.for([
    ["c", "All done", /^turn ERROR.*,turn COMPLETED$/],
    ["k", "Kept.", /^turn ERROR.*,keep COMPLETED$/],
    ["d", "Discarded.", /^turn ERROR$/],
    ["", "turnhold retry", /^turn ERROR draft$/],
  ])("answering %j about a draft shows %j", onceOn("Kept"), async ([key, words, runs]) => {
    const { shows, answer, leave } = await chat(failsOnce());
    await shows("A log");
    await answer("Continue, keep or discard", `${key}\r`);
    await shows(words);
    expect((await leave()).join()).toMatch(runs);
  });

  test("a second Ctrl-C that comes after the commit offers the rewind", ALL_ONLY, async () => {
    const { shows, answer, leave } = await chat(afterStep(HANGS));
    await answer("Thinking", CTRL_C);
    await answer("you> ", CTRL_C);
    await answer("Discard it?", "y\r");
    await shows("Discarded.");
    expect(await leave()).toEqual(["turn COMPLETED", "rewind COMPLETED"]);
  });
});
