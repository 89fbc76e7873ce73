import { expect, test } from "vitest";
import { EchoMask, secretsIn } from "./echoes.js";

const base64 = (text) => Buffer.from(text).toString("base64");

test.each([
  ["authorization", "Bearer abcdefgh", ["abcdefgh"]],
  ["authorization", "Bearer abc", ["Bearer abc", "Bearer%20abc"]],
  ["x-key", "abcd/efg+", ["abcd/efg+", "abcd%2Fefg%2B", "abcd\\/efg+"]],
  ["authorization", `Basic ${base64("x-access-token:abcdefgh")}`, [base64("x-access-token:abcdefgh"), "abcdefgh"]],
  ["authorization", `Basic ${base64("abcdefgh:x-oauth-basic")}`, [base64("abcdefgh:x-oauth-basic"), "abcdefgh"]],
  ["cookie", "a=abcdefgh; b=1", ["a=abcdefgh; b=1", "abcdefgh"]],
  ["x-tenant", "t1", []],
  ["accept", "application/json", []],
])("of %s: %s, the secrets include %j", (name, value, secrets) => {
  const found = secretsIn(new Map([[name, value]])).map(String);
  expect(found).toEqual(secrets.length > 0 ? expect.arrayContaining(secrets) : []);
  expect(found).not.toContain("x-access-token");
});

test("wherever a stream is cut, its secrets are masked, also those that overlap, and nothing else changes", () => {
  const secrets = ["abcdabcd", "cdabcdXYZ-longer"].map((text) => Buffer.from(text));
  const text = "ab abcdabcdabcd\nabcdabc abcdabcdXYZ-longer.abcdabcd";
  const wanted = "ab ************\nabcdabc ******************.********";
  for (let first = 0; first <= text.length; first++) {
    for (let second = first; second <= text.length; second++) {
      const mask = new EchoMask(secrets);
      const pieces = [text.slice(0, first), text.slice(first, second), text.slice(second)];
      expect([...pieces.map((piece) => mask.push(Buffer.from(piece))), mask.end()].join("")).toBe(wanted);
    }
  }
});

test("what is held back does not tell how a secret begins", () => {
  const passed = (text) => new EchoMask([Buffer.from("abcdefgh")]).push(Buffer.from(text)).length;
  expect(passed("a guess: abc")).toBe(passed("a guess: xyz"));
});
