import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { harnessRig, replies } from "../../../test/support/harness-rig.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";
import { questionsIn } from "./questions.js";

const ask = {
  ask: [
    { text: "Which database?", options: ["Postgres", "SQLite"] },
    { text: "Which systems?", options: ["Linux", "macOS"], multiple: true },
  ],
};
const answers = { 1: ["DuckDB"], 2: ["Linux", "macOS"] };
const asking = (verdict) => ({ questions: true, approvals: false, decide: () => verdict });

test("a question pauses the turn, and a new process gives the model its answers and the note", async () => {
  const script = replies({ go: [{ parallel: [{ shell: "echo >> before" }, ask, { shell: "touch after" }] }] });
  const rig = await harnessRig("claude", { script });
  const { deferred } = await rig.turn("go", asking({ type: "defer" }));
  expect(rig.asked).toEqual([deferred]);
  expect(questionsIn(deferred)).toMatchObject([
    { id: "1", text: "Which database?", options: [{ label: "Postgres" }, { label: "SQLite" }], multiple: false },
    { id: "2", multiple: true, freeText: true },
  ]);
  expect(readdirSync(rig.cwd)).toEqual(["before"]);

  await rig.moveTranscript();
  await rig.turn("go", { deferred, ...asking({ type: "allow", answers, note: "Keep it small." }) });
  expect(rig.requests[0].toolResults.join()).toMatch(/"Which database\?"="DuckDB".*"Which systems\?"="Linux, macOS"/);
  expect(rig.requests[0].raw).toContain("Keep it small.");
});

test("a question that was given up stays unanswered, and the next turn is an ordinary one", ALL_ONLY, async () => {
  const rig = await harnessRig("claude", { script: replies({ go: [ask] }) });
  await rig.turn("go", asking({ type: "defer" }));
  expect((await rig.turn("next", { questions: true })).content).toContain("You said: next");
  expect([rig.requests.length, rig.asked]).toEqual([1, []]);
});

test.for(["default", "acceptEdits", "dontAsk", "plan", "auto"])(
  "in the mode %s a question is answered, and other calls may do what they could before",
  ALL_ONLY,
  async (permissionMode) => {
    // In two modes a command goes to a classifier at the provider, which the scripted model does not have.
    const commands = /plan|auto/.test(permissionMode) ? [] : ["touch allowed", "sh -c 'echo > other'"];
    const script = replies({ go: [...commands.map((shell) => ({ shell })), ask] });
    const settings = { permissionMode, tools: ["Bash"], allowedTools: ["Bash(touch:*)"] };
    const rig = await harnessRig("claude", { script, settings, sandboxed: false });
    const failed = () => rig.eventsOf("toolCompleted").map(({ isError }) => isError);
    await rig.turn("go");
    const before = [false, true].slice(0, commands.length);
    expect(failed()).toEqual([...before, true]);
    expect(rig.requests[0].body.tools.map(({ name }) => name)).not.toContain("AskUserQuestion");

    await rig.turn("go", asking({ type: "allow", answers }));
    expect(failed()).toEqual([...before, false]);
    expect(rig.asked).toMatchObject([{ name: "AskUserQuestion" }]);
  },
);

test("with questions, a hook of the repository's can still grant a permission", ALL_ONLY, async () => {
  const rig = await harnessRig("claude", { sandboxed: false, settings: { settingSources: ["project"] } });
  const grant = { hookSpecificOutput: { hookEventName: "PermissionRequest", decision: { behavior: "allow" } } };
  const command = `grep -q granted && sleep 0.5 && echo '${JSON.stringify(grant)}'; true`;
  rig.writeAll({
    "work/.claude/settings.json": { hooks: { PermissionRequest: [{ hooks: [{ type: "command", command }] }] } },
  });
  await rig.turn("$ touch granted\n$ touch denied", { questions: true });
  expect(readdirSync(rig.cwd)).toEqual([".claude", "granted"]);
});

test("the model's own answers never pass for the user's, and it cannot enter plan mode", ALL_ONLY, async () => {
  const options = ["a", "b"].map((label) => ({ label, description: label }));
  const args = {
    questions: [{ question: "Which?", header: "Pick", options, multiSelect: false }],
    answers: { "Which?": "a" },
  };
  const calls = [{ tool: "AskUserQuestion", args }, { tool: "EnterPlanMode", args: {} }, { shell: "touch made" }];
  const rig = await harnessRig("claude", { script: replies({ go: calls }) });
  await rig.turn("go", asking({ type: "allow" }));
  expect(rig.eventsOf("toolCompleted").map(({ isError }) => isError)).toEqual([true, true, false]);
});

test("an approval's note reaches the model, and is no part of the call's result", async () => {
  const rig = await harnessRig("claude");
  await rig.turn("$ echo hi", { decide: () => ({ type: "allow", note: "Only this once." }) });
  expect(rig.eventsOf("toolCompleted")).toMatchObject([{ result: "hi" }]);
  expect(rig.requests[1].raw).toContain("Only this once.");
});

test("malformed arguments hold no questions", () => {
  const read = (questions) => questionsIn({ id: "call", name: "AskUserQuestion", args: { questions } });
  for (const questions of [undefined, "Which?", [], [null, 1, { question: 2 }]])
    expect(read(questions)).toBeUndefined();
  expect(read([{ question: "Which?", options: [null, { label: 1 }], header: {} }])).toEqual([
    { id: "1", text: "Which?", options: [], multiple: false, freeText: true },
  ]);
});
