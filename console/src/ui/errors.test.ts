import { expect, test } from "vitest";
import { z } from "zod";
import { TurnholdClient } from "../../../src/client/index.js";
import { AgentFactory } from "../../../src/index.js";
import { faulty } from "../../../test/support/faulty-fetch.js";
import { JWT, signedIn, startApi } from "../../../test/support/http.js";
import { explain, mayHaveArrived } from "./errors.js";

const clientOf = (fetch, headers?) => new TurnholdClient({ url: "http://localhost", fetch, headers, retrySeconds: 0 });
const failureOf = (call) =>
  call.then(
    () => expect.unreachable(),
    (error) => error,
  );

test("the server's refusals are said without its fields, scopes and settings", async () => {
  const api = await startApi({ jwt: JWT, maxBodyBytes: 100_000 });
  const as = async (claims) => clientOf(faulty(api), await signedIn({ sub: "ada", ...claims }));
  const [ada, expired, scopeless] = await Promise.all([{ scopes: ["agent_os:admin"] }, { exp: 1 }, {}].map(as));
  const calls = [
    expired.me(),
    scopeless.sessions.list(),
    ada.sessions.get("gone"),
    ada.agent("fn").submit({ message: "x".repeat(200_000) }),
    ada.agent("fn").submit({}),
  ];
  expect((await Promise.all(calls.map(failureOf))).map(explain)).toEqual([
    "You are no longer signed in. Sign in again.",
    "You do not have permission to do this. Ask whoever runs this server for access.",
    "This session is no longer there. It may have been deleted.",
    "This is more than the server takes at once. Send less, or smaller files.",
    "The message is missing.",
  ]);
});

test("a factory's refusal of its input names each field, without the schema's words", async () => {
  const inputSchema = z.object({ tone: z.string(), depth: z.number(), style: z.enum(["a", "b"]) });
  const api = await startApi({ agents: [new AgentFactory({ id: "f", inputSchema, factory: expect.unreachable })] });
  const factory = clientOf(faulty(api)).agent("f");
  const error = await failureOf(factory.submit({ message: "hi", factory_input: { depth: "3", style: "c" } }));
  expect(explain(error)).toBe(
    '“tone” in the factory input is missing. “depth” in the factory input must be a number. “style” in the factory input must be one of "a", "b".',
  );
});

test.each([
  [200, /^Something between you and the server answered/, false],
  [413, /^This is more than the server takes/, false],
  [429, /^There have been too many requests/, false],
  [502, /^The server is not available/, true],
  [504, /^The server took too long/, true],
])("a proxy's page with the status %i is said by its cause", async (status, words, isInDoubt) => {
  const page = async () => new Response("<html>nginx</html>", { status, headers: { "content-type": "text/html" } });
  const error = await failureOf(clientOf(page).me());
  expect([explain(error), mayHaveArrived(error)]).toEqual([expect.stringMatching(words), isInDoubt]);
});

test("a request that got no answer may have arrived", async () => {
  const error = await failureOf(clientOf(() => Promise.reject(new TypeError("Failed to fetch"))).me());
  expect([explain(error), mayHaveArrived(error)]).toEqual([expect.stringMatching(/^The server did not answer/), true]);
});
