import { expect, test } from "vitest";
import { readVerdict } from "./approvals.js";
import { approvalsFrom } from "./continue.js";
import { readAnswer } from "./questions.js";

const options = [{ label: "Postgres" }, { label: "SQLite" }, { label: "7" }];
const question = { id: "q", text: "Which?", options, multiple: false, freeText: true };

test.each([
  ["2", {}, ["SQLite"]],
  ["2, 1 2", { multiple: true }, ["SQLite", "Postgres"]],
  ["SQLite", { freeText: false }, ["SQLite"]],
  ["neither, thanks", { multiple: true }, ["neither, thanks"]],
  ['"8080"', {}, ["8080"]],
  ["8080", { options: [] }, ["8080"]],
])("%j to a question with %j is the answer %j", (typed, more, given) => {
  expect(readAnswer({ ...question, ...more }, typed)).toEqual({ given });
});

test.each([
  [" ", {}, /no answer/],
  ['""', {}, /no answer/],
  ["0", {}, /no option 0/],
  ["8080", {}, /put it in quotes/],
  ["1,2", {}, /one answer/],
  ["MySQL", { freeText: false }, /only Postgres/],
])("%j to a question with %j is no answer", (typed, more, fault) => {
  expect(readAnswer({ ...question, ...more }, typed)).toEqual({ fault: expect.stringMatching(fault) });
});

test.each([
  ["Y", true, undefined],
  ["yes: staging only", true, "staging only"],
  ["yes but not yet", false, "yes but not yet"],
  ["no", false, undefined],
  ["n: too risky", false, "too risky"],
  ["", false, undefined],
])("%j at an approval approves: %j, with the note %j", (line, approved, note) => {
  expect(readVerdict(line)).toEqual({ approved, note });
});

const asks = { tool_call_id: "a", questions: [{ ...question, free_text: true }] };
const call = { tool_call_id: "c" };

test("--approve answers no question, and --answer approves no call", () => {
  expect(() => approvalsFrom([asks, call], { approve: "1" })).toThrow(/one --answer for each/);
  expect(() => approvalsFrom([asks, call], { answer: ["1"] })).toThrow(/also waits for an approval/);
  expect(() => approvalsFrom([call], { answer: ["y"] })).toThrow(/asks no question/);
});

test("--deny refuses whatever --answer leaves", () => {
  expect([{ deny: "later" }, { deny: true, answer: ["2"] }].map((flags) => approvalsFrom([asks, call], flags))).toEqual(
    [
      ["a", "c"].map((callId) => ({ callId, approved: false, note: "later" })),
      [
        { callId: "a", approved: true, answers: { q: ["SQLite"] } },
        { callId: "c", approved: false },
      ],
    ],
  );
});
