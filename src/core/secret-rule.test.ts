import { expect, test } from "vitest";
import { parse } from "./parse.js";
import { secretRulesSchema } from "./secret-rule.js";

const headers = () => ({});
const read = (rule) =>
  parse(secretRulesSchema, [{ host: "example.com", headers, ...rule }], "invalid_settings", "it")[0];

test("a rule is given in one spelling", () => {
  expect(read({ host: "NPM.Example.com.:8443", paths: ["/a/", "/"], methods: ["get"], during: "setup" })).toEqual({
    ...{ host: "npm.example.com:8443", paths: ["/a", "/"], methods: ["GET"], during: "setup", headers },
  });
  expect(["fd00:0::1", "[fd00::1]:8443"].map((host) => read({ host }).host)).toEqual(["[fd00::1]", "[fd00::1]:8443"]);
});

test.each([
  [{ host: "https://example.com" }, "no scheme, path or range"],
  [{ host: "10.0.0.0/24" }, "no scheme, path or range"],
  [{ host: "*.example.com" }, "the agent would choose who gets the secret"],
  [{ host: "example.com:0" }, 'must be like "example.com"'],
  [{ host: "localhost" }, "needs a port from 1024"],
  [{ host: "127.0.0.1:443" }, "needs a port from 1024"],
  [{ paths: [] }, "Leave it out to match all"],
  [{ paths: ["api"] }, 'must begin with "/"'],
  [{ paths: ["/api/*"] }, "stands for itself and all below it"],
  [{ paths: ["/api?a=b"] }, "no query"],
  [{ paths: ["/api/%2e./x"] }, 'no ".", ".."'],
  [{ methods: ["trace"] }, "send the secret back"],
  [{ during: "turn" }, 'must be "setup"'],
  [{ headers: { authorization: "x" } }, "must be a function"],
  [{ path: "/a" }, '"path"'],
])("%j is refused", (rule, message) => {
  expect(() => read(rule)).toThrow(message);
});

test("a refusal does not repeat a password that was written into the host", () => {
  expect(() => read({ host: "https://me:hunter2@example.com" })).toThrow(/^(?!.*hunter2).*no user name/);
});
