import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { eventually } from "../../test/support/agents.js";
import { harnessRig, isRunning, replies } from "../../test/support/harness-rig.js";

const GATED = "until [ -e go ]; do sleep 0.05; done; echo whole > report";
const warnings = (rig) => rig.eventsOf("warning").map(({ message }) => message);
const streamed = (rig) =>
  rig
    .eventsOf("text")
    .map(({ text }) => text)
    .join("");

/** Makes the call, answers, and then gives these replies to what it is told. */
function afterAnswer(call, ...later) {
  let step = 0;
  return (request) => {
    if (request.prompt !== "go") return undefined;
    const reply = [call, { text: "Started." }, ...later][step++];
    return typeof reply === "function" ? reply(request) : (reply ?? { text: "Started." });
  };
}

describe("claude", () => {
  test.each([
    ["is started in the background", { background: true }],
    ["passes its timeout", { timeout: 500 }],
  ])("a command that %s is waited for, and the model answers again", async (_, how) => {
    const rig = await harnessRig("claude", { script: afterAnswer({ shell: GATED, ...how }, { text: "It is whole." }) });
    const onEvent = () => streamed(rig) === "Started." && rig.write(join(rig.cwd, "go"), "");
    const { content } = await rig.turn("go", { onEvent });
    expect([content, streamed(rig)]).toEqual(Array(2).fill("Started.\n\nIt is whole."));
    expect(existsSync(join(rig.cwd, "report"))).toBe(true);
    expect(rig.requests.at(-1).notes).toEqual([expect.stringContaining("<status>completed</status>")]);
    expect(warnings(rig)).toEqual([]);
    rig.expectExactUsage();

    const { pid } = rig.harness;
    expect((await rig.turn("next")).content).toBe("[scripted] This is turn 2. You said: next");
    expect(rig.harness.pid).toBe(pid);
    rig.expectExactUsage();
  });

  test("the model hears of a command that ends while it writes its answer", async () => {
    const script = async ({ toolResults, notes }) => {
      if (toolResults.length === 0) return { shell: GATED, background: true };
      if (notes.length > 0) return { text: "It is whole." };
      rig.write(join(rig.cwd, "go"), "");
      await eventually(() => expect(rig.transcriptText()).toMatch(/enqueue.*<task-notification>/));
      return { text: "Started." };
    };
    const rig = await harnessRig("claude", { script });
    expect((await rig.turn("go")).content).toBe("Started.\n\nIt is whole.");
  });

  test("the model is asked about a command that goes on, and may stop it", async () => {
    const stop = ({ notes }) => ({ tool: "TaskStop", args: { task_id: /task (\w+),/.exec(notes[0])[1] } });
    const script = afterAnswer({ shell: GATED, background: true }, stop, { text: "I stopped it." });
    const rig = await harnessRig("claude", { script, settings: { backgroundWaitSeconds: 1 } });
    expect((await rig.turn("go")).content).toBe("Started.\n\nI stopped it.");
    expect(warnings(rig)).toEqual([]);
  });

  test.each([
    ["backgroundWaitSeconds", { settings: { backgroundWaitSeconds: 0.5 } }],
    ["the turn's time limit", { timeLeftMs: 2000 }],
    ["maxTurns", { settings: { maxTurns: 2 } }],
  ])("%s ends the wait, the command is named, and the next turn is an ordinary one", async (_, request) => {
    const calls = [];
    const rig = await harnessRig("claude", { script: replies({ go: calls }) });
    const { command, pid } = rig.endlessCommand();
    calls.push(
      { shell: command, background: true },
      pid.then(() => ({ text: "Started." })),
    );
    expect((await rig.turn("go", request)).content).toBe("Started.");
    expect(warnings(rig)).toEqual([expect.stringMatching(/^Killed when the turn ended: .*tail -f/)]);
    await rig.harness.settle();
    expect(isRunning(await pid)).toBe(false);
    expect((await rig.turn("next")).content).toBe("[scripted] This is turn 2. You said: next");
    expect(rig.requests).toHaveLength(1);
  });

  test("the wait for a subagent that was sent more work has the same bound", async () => {
    const steps = [
      () => ({ tool: "Agent", args: { description: "Research", prompt: "first" } }),
      ([report]) => ({ tool: "SendMessage", args: { to: /agentId: (\w+)/.exec(report)[1], message: "hang-now" } }),
    ];
    const script = ({ prompt, raw, toolResults }) => {
      if (prompt === "go") return steps[toolResults.length]?.(toolResults) ?? { text: "Started." };
      return raw.includes("hang-now") ? { hang: true } : undefined;
    };
    const rig = await harnessRig("claude", { script, settings: { backgroundWaitSeconds: 0.5 } });
    expect((await rig.turn("go")).content).toBe("Started.");
    expect(warnings(rig)).toEqual(["Killed when the turn ended: Research"]);
  });

  const afterCall = (hook) => ({
    "work/.claude/settings.json": { hooks: { PostToolUse: [{ hooks: [{ type: "command", ...hook }] }] } },
  });

  test("a hook in the background is waited for, and the answer that it causes belongs to its own turn", async () => {
    const rig = await harnessRig("claude", { script: afterAnswer({ shell: "true" }, { text: "I saw the failure." }) });
    rig.writeAll(afterCall({ command: `${GATED}; echo Failed >&2; exit 2`, asyncRewake: true }));
    const onEvent = () => streamed(rig) === "Started." && rig.write(join(rig.cwd, "go"), "");
    expect((await rig.turn("go", { onEvent })).content).toBe("Started.\n\nI saw the failure.");
    expect(warnings(rig)).toEqual([]);
  });

  test("a hook that goes on is named, and the model is not asked about it", async () => {
    const rig = await harnessRig("claude", { settings: { backgroundWaitSeconds: 0.5 } });
    rig.writeAll(afterCall({ command: GATED, async: true }));
    await rig.turn("$ true");
    expect([rig.requests.length, warnings(rig)]).toEqual([
      2,
      ["Killed when the turn ended: the hook PostToolUse:Bash"],
    ]);
  });

  test("a cancel ends the wait", async () => {
    const rig = await harnessRig("claude", { script: afterAnswer({ shell: GATED, background: true }) });
    const cancel = new AbortController();
    const turn = rig.turn("go", { signal: cancel.signal });
    await eventually(() => expect(rig.transcriptText()).toContain("Started."));
    cancel.abort(new Error("Cancelled"));
    await expect(turn).rejects.toThrow("Cancelled");
  });

  test("a pause for an approval names the command that it kills", async () => {
    const rig = await harnessRig("claude", {
      script: replies({ go: [{ shell: GATED, background: true }, { shell: "risky" }] }),
    });
    const decide = ({ args }) => ({ type: args.command === "risky" ? "defer" : "allow" });
    expect((await rig.turn("go", { decide })).deferred.args.command).toBe("risky");
    expect(warnings(rig)).toEqual([`Killed when the turn paused: ${GATED}`]);
  });

  test("a structured answer survives a later reply that has none", async () => {
    const script = ({ toolResults, notes }) =>
      notes.length > 0
        ? { text: "Noted." }
        : ([{ shell: GATED, background: true }, { output: { n: 1 } }][toolResults.length] ?? { text: "Done." });
    const rig = await harnessRig("claude", { script, settings: { backgroundWaitSeconds: 0 } });
    const { output } = await rig.turn("go", {
      outputSchema: { type: "object", properties: { n: { type: "number" } } },
    });
    expect([output, rig.requests.at(-1).notes.length > 0]).toEqual([{ n: 1 }, true]);
  });
});

describe("codex", () => {
  test("the model is told of a command that still runs, and may wait for it", async () => {
    const wait = ({ notes }) => {
      rig.write(join(rig.cwd, "go"), "");
      const session_id = Number(/session (\d+),/.exec(notes[0])[1]);
      return { tool: "write_stdin", args: { session_id, chars: "", yield_time_ms: 60_000 } };
    };
    const rig = await harnessRig("codex", {
      script: afterAnswer({ shell: GATED, background: true }, wait, { text: "It is whole." }),
    });
    expect((await rig.turn("go")).content).toBe("Started.\n\nIt is whole.");
    expect([existsSync(join(rig.cwd, "report")), warnings(rig)]).toEqual([true, []]);
    expect(rig.eventsOf("toolCompleted")).toMatchObject([{ result: "", isError: false }]);
    rig.expectExactUsage();
  });

  const spawn = {
    tool: "spawn_agent",
    namespace: "collaboration",
    args: { task_name: "w", message: "hang", fork_turns: "none" },
  };
  test.each([
    ["command", { shell: GATED, background: true }, "echo whole"],
    [
      "script",
      { tool: "exec", args: "yield_control(); await new Promise((done) => setTimeout(done, 600000));" },
      "yield_control",
    ],
    ["subagent", spawn, "the subagent /root/w"],
  ])("a %s that the model leaves running after one note is named", async (_, call, name) => {
    const main = afterAnswer(call);
    const rig = await harnessRig("codex", { script: (request) => main(request) ?? { hang: true } });
    expect((await rig.turn("go")).content).toBe("Started.");
    expect(rig.requests.findLast(({ prompt }) => prompt === "go").notes).toEqual([expect.stringContaining(name)]);
    expect(warnings(rig)).toEqual([expect.stringContaining(name)]);
  });

  test("a script that the model has waited for is not running", async () => {
    const wait = ({ toolResults }) => ({ tool: "wait", args: { cell_id: /cell ID (\S+)/.exec(toolResults[0])[1] } });
    const steps = [
      () => ({ tool: "exec", args: "yield_control(); await new Promise((done) => setTimeout(done, 50));" }),
      wait,
    ];
    const rig = await harnessRig("codex", { script: (request) => steps[request.toolResults.length]?.(request) });
    await rig.turn("go");
    expect([rig.requests.length, warnings(rig)]).toEqual([3, []]);
  });
});
