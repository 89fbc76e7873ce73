import { expect, test } from "vitest";
import { say } from "./block.js";

const spot = (parent) => ({ key: `${parent} answer`, parent, index: 0 });
const group = (key, parent) => ({ kind: "group", key, parent, index: 0, title: key, label: "", status: "RUNNING" });
const texts = (blocks) => blocks.filter(({ kind }) => kind === "text").map(({ parent, text }) => `${parent}: ${text}`);

/** The workflow "inner", with its step "draft", runs beside the step "lint". */
const sideBySide = () => [group("inner", "run"), group("lint", "run"), group("draft", "inner")];

test("a workflow does not repeat its last step's answer after a step beside it has spoken", () => {
  const blocks = sideBySide();
  say(blocks, spot("draft"), "Written");
  say(blocks, spot("lint"), "Clean");
  say(blocks, spot("inner"), "Written");
  expect(texts(blocks)).toEqual(["draft: Written", "lint: Clean"]);
});

test("a workflow does not repeat the answer of a step that streamed other words", () => {
  const blocks = [...sideBySide(), { kind: "text", ...spot("draft"), text: "Let me see. Written" }];
  say(blocks, spot("draft"), "Written");
  say(blocks, spot("inner"), "Written");
  expect(texts(blocks)).toEqual(["draft: Let me see. Written"]);
});

test("a workflow's own answer is shown, although a step beside it gave the same", () => {
  const blocks = sideBySide();
  say(blocks, spot("draft"), "Written");
  say(blocks, spot("lint"), "Clean");
  say(blocks, spot("inner"), "Clean");
  expect(texts(blocks)).toEqual(["draft: Written", "lint: Clean", "inner: Clean"]);
});
