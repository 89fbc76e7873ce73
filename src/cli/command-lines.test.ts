import { expect, test } from "vitest";
import { continueLine, retryLine, sessionsLine } from "./command-lines.js";

test("the line that goes on with a paused run keeps who its commits are by", () => {
  expect(continueLine("s1", { gitIdentity: "Ada <ada@example.com>" })).toBe(
    "turnhold continue --session s1 --git-identity 'Ada <ada@example.com>'",
  );
});

const flags = { dataDir: "my data", requireApproval: ["Bash"], maxTokens: 500 };

test("the line that retries a run keeps its limits", () => {
  expect(retryLine({ run_id: "r1", session_id: "s1" }, flags)).toBe(
    "turnhold retry r1 --session s1 --data-dir 'my data' --require-approval Bash --max-tokens 500",
  );
});

test("a line for turnhold sessions has only the flags that it takes", () => {
  expect(sessionsLine(["keep", "s1", "r1"], flags)).toBe("turnhold sessions keep s1 r1 --data-dir 'my data'");
});
