import { expect, onTestFinished, test } from "vitest";
import { ClaudeGate } from "./claude/gate.js";
import { CodexGate } from "./codex/gate.js";
import { openToolPort } from "./codex/tool-port.js";

test("a call that ran without passing the hook stops the turn, when approvals are on", () => {
  const result = { type: "user", message: { content: [{ type: "tool_result", tool_use_id: "t1" }] } };
  for (const [Gate, seen] of [
    [ClaudeGate, result],
    [CodexGate, { type: "commandExecution", id: "t1" }],
  ]) {
    expect(() => new Gate({ approvals: true }).observe(seen)).toThrow(/without asking for approval/);
    expect(() => new Gate({}).observe(seen)).not.toThrow();
  }
});

test("the tool port answers only its own Codex, and allows nothing between turns", async () => {
  const port = await openToolPort(new CodexGate({ approvals: true }));
  onTestFinished(port.close);
  const body = JSON.stringify({ id: 1, method: "tools/call", params: { name: "turnhold.decide" } });
  const post = (headers) => fetch(port.url, { method: "POST", headers, body });
  expect((await post({})).status).toBe(403);
  expect((await post({ authorization: `Bearer ${"0".repeat(48)}` })).status).toBe(403);
  expect(await (await post(port.headers)).json()).toMatchObject({ result: { isError: true } });
});
