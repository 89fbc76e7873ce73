import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { shellLine } from "./shell-line.js";

test("a shell reads back the very words that it was given", () => {
  const words = ["", "a b", "it's", "$HOME", "`id`", "*", "~", "a\nb", "é", "a;b", "\\"];
  const output = execFileSync("sh", ["-c", shellLine(["printf", "%s\\0", ...words])], { env: {}, encoding: "utf8" });
  expect(output.split("\0").slice(0, -1)).toEqual(words);
});

test("only the words that need quotes get them", () => {
  expect(shellLine(["npm", "--include=optional", "@a/b@1.0", "=a"])).toBe("npm --include=optional @a/b@1.0 '=a'");
});
