import { expect, test } from "vitest";
import { gitTokenIn, policyOf } from "./policy.js";

const scopedTo = (url) => gitTokenIn({ TURNHOLD_GIT_TOKEN: "made-up", TURNHOLD_GIT_TOKEN_URL: url });

test("the git token goes only to the URL that it is for, and to those below", () => {
  const given = ["https://git.example/acme", "https://git.example/acme/app.git"];
  const others = [
    "https://git.example/acme-evil/app",
    "https://git.example:8443/acme/app",
    "http://git.example/acme/app",
    "https://other.example/acme/app",
    "git@git.example:acme/app",
  ];
  expect([...given, ...others].filter(scopedTo("https://GIT.example:443/acme"))).toEqual(given);
  expect([given[1], "https://git.example.evil.example/app"].map(scopedTo("https://git.example"))).toEqual([
    "made-up",
    undefined,
  ]);
});

test("a git token that does not say whose it is is refused", () => {
  for (const url of [undefined, "", "git.example", "ssh://git.example", "https://me@git.example"])
    expect(() => scopedTo(url)).toThrow(/Set TURNHOLD_GIT_TOKEN_URL/);
  expect(gitTokenIn({})("https://git.example/app")).toBeUndefined();
});

test("--git-identity takes a name and an address as git prints them", () => {
  expect(policyOf({ gitIdentity: "Ada L. <ada@example.com>" }).gitIdentity).toEqual({
    name: "Ada L.",
    email: "ada@example.com",
  });
  for (const gitIdentity of ["", "Ada", "<ada@example.com>", "Ada <>"])
    expect(() => policyOf({ gitIdentity })).toThrow(/needs a name and an address/);
});

test("--allow-push names whole branches, and other refs only in full", () => {
  const { allowPush } = policyOf({ allowPush: ["bot/*", "v1.x", "refs/tags/rc-*"] }).workspaces;
  const allowed = ["heads/bot/a", "heads/bot/a/b", "heads/v1.x", "tags/rc-1"];
  const others = ["heads/bot", "heads/robot/a", "heads/v1-x", "heads/v1.x2", "tags/bot/a", "heads/refs/tags/rc-1"];
  expect([...allowed, ...others].filter((ref) => allowPush("", `refs/${ref}`))).toEqual(allowed);
  for (const pattern of ["", "bot/", "bot/?"]) expect(() => policyOf({ allowPush: [pattern] })).toThrow(/"bot\/\*"/);
});
