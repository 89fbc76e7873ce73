import { expect, test } from "vitest";
import { continueLine } from "./continue-line.js";

test("the line that goes on with a paused run keeps who its commits are by", () => {
  expect(continueLine("s1", { gitIdentity: "Ada <ada@example.com>" })).toBe(
    "turnhold continue --session s1 --git-identity 'Ada <ada@example.com>'",
  );
});
