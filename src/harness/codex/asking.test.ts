import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { eventually, gate } from "../../../test/support/agents.js";
import { harnessRig, hostCall, replies } from "../../../test/support/harness-rig.js";
import { ALL_ONLY, onceOn } from "../../../test/support/tiers.js";
import { NO_QUESTIONS } from "../instructions.js";
import { codex } from "./definition.js";

const ASK = { ask: [{ text: "Which database?", options: ["Postgres", "SQLite"] }] };
const ARGS = {
  questions: [{ id: "q1", header: "DB", question: "Which database?", options: [{ label: "a", description: "" }] }],
};
const ASKING_SCRIPT = `await tools.message_user__request_user_input(${JSON.stringify(ARGS)});`;
const WAYS = {
  directly: ASK,
  "in a script": { tool: "exec", args: ASKING_SCRIPT },
  "without waiting": { tool: "request_user_input_async", args: { questions: [{ title: "Which database?" }] } },
};

const answering = (call) => ({
  type: "allow",
  answers: { [codex.questionsIn(call)[0].id]: ["MariaDB"] },
  note: "And be quick.",
});
const asking = (decide, more = {}) => ({ questions: true, approvals: false, decide, ...more });
const deferring = asking(() => ({ type: "defer" }));

test("questions are read from any arguments", () => {
  const questionsIn = (questions) => codex.questionsIn({ id: "1", name: "request_user_input", args: { questions } });
  for (const bad of [undefined, "text", [], [null, 1, { question: 3 }]]) expect(questionsIn(bad)).toBeUndefined();
  expect(codex.questionsIn({ id: "1", name: "other", args: ARGS })).toBeUndefined();
  const twice = { id: "same", question: "Which?", options: [null, { label: "a" }, { label: 2 }] };
  expect(questionsIn([twice, twice])).toEqual(
    ["1", "2"].map((id) => ({ id, text: "Which?", options: [{ label: "a" }], multiple: false, freeText: true })),
  );
});

test.for(Object.keys(WAYS))(
  "a question asked %s waits for its answer or its refusal",
  onceOn("without waiting"),
  async (way) => {
    const rig = await harnessRig("codex", { script: replies({ go: [WAYS[way], { text: "Done." }] }) });
    await rig.turn(
      "go",
      asking(() => ({ type: "deny", reason: "Decide yourself." })),
    );
    expect(rig.requests[1].raw).toContain("Decide yourself.");
    expect(rig.eventsOf("toolCompleted")).toMatchObject([{ result: "Decide yourself.", isError: true }]);

    expect((await rig.turn("go", asking(answering))).content).toBe("Done.");
    expect(rig.requests).toHaveLength(2);
    expect(rig.requests[1].raw).toMatch(/MariaDB.*And be quick\./);
    expect(rig.events.filter(({ id }) => id)).toMatchObject([
      { type: "toolStarted", name: "request_user_input" },
      { result: expect.stringContaining("MariaDB"), isError: false },
    ]);
  },
);

test.for(Object.keys(WAYS))(
  "a question asked %s pauses the turn, and a new process takes the answer",
  onceOn("directly"),
  async (way) => {
    const before = { shell: "sleep 0.2; echo once | tee -a log" };
    const go = [{ parallel: [before, WAYS[way]] }, undefined, { text: "Done." }];
    const rig = await harnessRig("codex", { script: replies({ go }) });
    const { deferred } = await rig.turn("go", deferring);
    expect(codex.questionsIn(deferred)).toMatchObject([{ text: "Which database?" }]);
    expect([rig.harness.pid, rig.eventsOf("toolCompleted").length]).toEqual([undefined, 1]);
    rig.expectExactUsage();

    await rig.moveTranscript();
    expect((await rig.turn("go", asking(answering, { deferred }))).content).toBe("Done.");
    expect(rig.asked).toEqual([deferred]);
    const [{ raw, prompts, toolResults }] = rig.requests;
    expect([prompts, toolResults[0]]).toEqual([["go"], "once\n"]);
    expect(raw).toMatch(/MariaDB.*And be quick\./);
    expect(raw).not.toContain('"output":"aborted"');
    expect(rig.events.filter(({ id }) => id)).toMatchObject([{ type: "toolCompleted", id: deferred.id }]);
    expect(readFileSync(join(rig.cwd, "log"), "utf8")).toBe("once\n");
    rig.expectExactUsage();
  },
);

test("after a pause the model learns what its script had done, and which calls never ran", ALL_ONLY, async () => {
  const script = { tool: "exec", args: `await tools.exec_command({ cmd: "echo $((6 * 7))" }); ${ASKING_SCRIPT}` };
  const rig = await harnessRig("codex", {
    script: replies({ one: [script], two: [{ parallel: [ASK, { shell: "touch later" }] }] }),
  });
  const resultsAfterPause = async (prompt) => {
    const { deferred } = await rig.turn(prompt, deferring);
    await rig.turn(
      prompt,
      asking(() => ({ type: "deny", reason: "No." }), { deferred }),
    );
    return rig.requests[0].toolResults;
  };
  expect(await resultsAfterPause("one")).toEqual([expect.stringMatching(/Do not repeat.*\n42\n/s)]);
  expect(await resultsAfterPause("two")).toEqual(["No.", expect.stringContaining("Make it again")]);
  expect(existsSync(join(rig.cwd, "later"))).toBe(false);
});

test("a question that a script left behind keeps the turn open until the model has its answer", ALL_ONLY, async () => {
  // Codex does not let a script yield while it asks, so this one asks during the model's last request.
  const wait = 'await tools.exec_command({ cmd: "until [ -e yielded ]; do sleep 0.05; done" });';
  const asked = gate();
  const script = async ({ toolResults }) => {
    if (toolResults.length === 0) return { tool: "exec", args: `yield_control(); ${wait} ${ASKING_SCRIPT}` };
    rig.writeAll({ "work/yielded": "" });
    await asked.opened;
    return { text: "Done." };
  };
  const rig = await harnessRig("codex", { script });
  const decide = async (call) => {
    asked.open();
    await eventually(() => expect(rig.transcriptText()).toContain('"task_complete"'));
    return answering(call);
  };
  await rig.turn("go", asking(decide));
  expect(rig.requests.at(-1).raw).toContain("MariaDB");
});

test("a question that is never answered gets no answer, and the next turn works", ALL_ONLY, async () => {
  const rig = await harnessRig("codex", { script: replies({ go: [ASK] }) });
  const { deferred } = await rig.turn("go", deferring);
  for (const more of [{ deferred }, {}]) {
    const stop = new AbortController();
    const never = () => new Promise(() => stop.abort(new Error("Stopped")));
    await expect(rig.turn("go", asking(never, { ...more, signal: stop.signal }))).rejects.toThrow("Stopped");
  }
  expect((await rig.turn("next", asking(answering))).content).toContain("You said: next");
  const outputs = rig.requests[0].body.input.flatMap(({ output }) => output ?? []);
  expect(outputs).toEqual(Array(2).fill(expect.stringContaining("aborted")));
});

test.for([true, false])(
  "without questions the model is told to ask in its answer (sandboxed: %s)",
  onceOn("false"),
  async (sandboxed) => {
    const rig = await harnessRig("codex", { sandboxed, script: replies({ go: [ASK] }) });
    await rig.turn("go");
    expect(rig.requests[0].raw.split(NO_QUESTIONS)).toHaveLength(2);
    expect(rig.requests[0].raw).not.toContain('"name":"request_user_input');
    expect(rig.requests[1].toolResults).toEqual([expect.stringContaining("unsupported")]);
  },
);

test("the note of an allowed call reaches the model or its subagent, and not the call's result", ALL_ONLY, async () => {
  const calls = [{ shell: "echo ran" }, hostCall("codex", "deploy", {})];
  const delegation = [
    { tool: "spawn_agent", namespace: "collaboration", args: { task_name: "w", message: "sub", fork_turns: "none" } },
    { tool: "wait_agent", namespace: "collaboration", args: { timeout_ms: 60_000 } },
  ];
  const rig = await harnessRig("codex", { script: replies({ go: [...calls, ...delegation], sub: calls }) });
  await rig.turn("go", {
    hostTools: [{ name: "deploy", description: "Deploys", inputSchema: {} }],
    decide: ({ name }) => ({ type: "allow", note: `A note on ${name}.` }),
    callTool: async () => ({ result: "deployed", isError: false }),
  });
  for (const prompt of ["go", "sub"]) {
    const [, first, second] = rig.requests.filter((request) => request.prompt === prompt);
    expect(first.raw).toContain("A note on exec_command.");
    expect(second.raw).toContain("A note on deploy.");
  }
  const results = rig.eventsOf("toolCompleted").map(({ result }) => result);
  expect(results.filter((result) => /ran|deployed/.test(result))).toEqual(["ran\n", "deployed", "ran\n", "deployed"]);
  expect(rig.eventsOf("toolStarted").filter(({ parentCallId }) => parentCallId)).toHaveLength(2);
});
