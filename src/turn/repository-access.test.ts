import { expect, test, vi } from "vitest";
import { accessTo } from "./repository-access.js";

const OWN = "https://example.com/app";
const [NEAR, FAR] = ["https://example.com/lib", "https://example.org/lib"];
const access = (rules, own = OWN) => accessTo(own, { ...rules, signal: new AbortController().signal });

let made = 0;

test.for([
  ["one token for all", () => "own", undefined],
  ["one token under several users", (url) => `${new URL(url).host}:own`, undefined],
  ["a new token each time", () => `own-${made++}`, undefined],
  ["two tokens in turn", () => `own-${made++ % 2}`, undefined],
  ["a token for each host", (url) => (url === FAR ? "far" : "own"), "far"],
])("with %s, another origin never gets the repository's", async ([, gitToken, far]) => {
  const { token } = access({ gitToken: async (url) => gitToken(url) });
  expect([await token(NEAR), await token(FAR)]).toEqual([expect.stringContaining("own"), far]);
});

test.for([
  [NEAR, OWN, undefined, undefined],
  [FAR, OWN, undefined, /another origin/],
  ["http://example.com/lib", OWN, undefined, /another origin/],
  ["ssh://git@example.com/lib", "git@example.com:app", undefined, undefined],
  ["file:///srv/lib", "file:///srv/app", undefined, undefined],
  [FAR, OWN, async () => true, undefined],
  [NEAR, OWN, () => "yes", /does not allow/],
  ["file:///srv/lib", OWN, () => true, /file URLs/],
  ["git@example.com:lib", "file:///srv/app", () => true, /ssh URLs/],
])("the submodule %s of %s, with the rule %s, has the refusal %s", async ([url, own, allowRepository, refusal]) => {
  const given = await access({ allowRepository }, own).refusalOfSubmodule(url);
  expect(given).toEqual(refusal && expect.stringMatching(refusal));
});

test("a rule that throws refuses, and only the operator reads why", async () => {
  const warned = vi.spyOn(process, "emitWarning").mockImplementationOnce(() => {});
  const { refusalOfSubmodule } = access({ allowRepository: () => Promise.reject(new Error("hush")) });
  expect(await refusalOfSubmodule(NEAR)).toBe("the workspaces.allowRepository rule failed");
  expect(String(warned.mock.calls[0][0])).toContain("hush");
});
