import { expect, test } from "vitest";
import { secretsOf } from "./secrets.js";

const env = { TOKEN: "made-up\n", LOGIN: "ada:pass", EMPTY: "" };

test("each form of a secret's flag gives its host, its path and its header", () => {
  const secret = ["a.example=TOKEN", "b.example:8443/npm=x-api-key:TOKEN", "https://c.example/=basic:LOGIN"];
  const rules = secretsOf({ secret, setupSecret: ["d.example=TOKEN"] }, env);
  expect(rules.map((rule) => ({ ...rule, headers: rule.headers() }))).toEqual([
    { host: "d.example", during: "setup", headers: { authorization: "Bearer made-up" } },
    { host: "a.example", headers: { authorization: "Bearer made-up" } },
    { host: "b.example:8443", paths: ["/npm"], headers: { "x-api-key": "made-up" } },
    { host: "c.example", headers: { authorization: `Basic ${btoa("ada:pass")}` } },
  ]);
});

test("a value in place of a variable's name is refused, and not repeated", () => {
  const mistakes = [
    "a.example=canary_1",
    "a.example=canary-1",
    "canary",
    "me:canary@a.example=TOKEN",
    "a.example=EMPTY",
  ];
  for (const text of mistakes) expect(() => secretsOf({ secret: [text] }, env)).toThrow(/^(?!.*canary)--secret .*name/);
});
