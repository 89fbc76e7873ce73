import { describe, expect, test } from "vitest";
import { z } from "zod";
import { collect, completed, functionAgent, newDb } from "../../test/support/agents.js";
import { TurnholdError } from "../index.js";

const echo = async ({ prompt }) => ({ content: prompt });

test("a turn is given its context and the conversation id of the one before", async () => {
  const turns = [];
  const agent = functionAgent({ db: newDb(), id: undefined, name: "My Helper!" }, async (turn) => {
    turns.push(turn);
    return { content: "", nativeId: `native-${turns.length}` };
  });
  const options = { sessionId: "s", userId: "ann", metadata: { tenant: "acme" } };
  await agent.run("one", options);
  const run = await agent.run("two", options);
  expect(turns.map(({ nativeId }) => nativeId)).toEqual([undefined, "native-1"]);
  expect(turns[1]).toMatchObject({ ...options, prompt: "two", runId: run.runId, agentId: "my-helper" });
  expect(run.metadata).toMatchObject({ tenant: "acme", conversation: { nativeId: "native-2" } });
});

test.each([
  ["an empty message", [" \n"], /must not be empty/],
  ["a message that is no string", [{ text: "hi" }], /expected string/],
  ["a message over the limit", ["é".repeat(600_000)], /at most 1048576 bytes/],
  ["a misspelt option", ["hi", { session_id: "s" }], /session_id/],
  ["a session id with a NUL", ["hi", { sessionId: "a\0b" }], /sessionId/],
  ["metadata that is not JSON", ["hi", { metadata: { at: () => 1 } }], /metadata\.at/],
  ["metadata that imitates turnhold's", ["hi", { metadata: { sandbox: {} } }], /keys that turnhold writes/],
  ["a schema for something other than an object", ["hi", { outputSchema: z.string() }], /must describe an object/],
  ["an asynchronous JSON Schema", ["hi", { outputSchema: { type: "object", $async: true } }], /\$async/],
  ["a broken JSON Schema", ["hi", { outputSchema: { type: "object", required: 5 } }], /outputSchema cannot be used/],
])("%s is refused, and nothing is stored", async (_, args, message) => {
  const db = newDb();
  const error = await functionAgent({ db }, echo)
    .run(...args)
    .catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "invalid_request", message: expect.stringMatching(message) });
  expect(await db.sql("SELECT FROM sessions")).toEqual([]);
});

test("a custom agent cannot be given a sandbox", () => {
  expect(() => functionAgent({ sandbox: {} }, echo)).toThrow(/host only/);
});

test("an agent sees only its own runs", async () => {
  const db = newDb();
  const { runId } = await functionAgent({ db }, echo).run("hi");
  const other = functionAgent({ db, id: "other" }, echo);
  expect(await other.getRun(runId)).toBeUndefined();
  expect(await other.getRun("not-a-run")).toBeUndefined();
  await expect(other.cancel(runId)).rejects.toMatchObject({ code: "run_not_found" });
});

test.each([
  ["throws", () => Promise.reject(new Error("boom")), /boom/],
  ["answers nonsense", async () => "text", /bad answer/],
  ["emits nonsense without awaiting it", async ({ emit }) => emit({ type: "text" }) && { content: "" }, /bad event/],
])("an agent that %s gives a failed run, and its session goes on", async (_, work, message) => {
  const db = newDb();
  const run = await functionAgent({ db }, work).run("hi", { sessionId: "s" });
  expect(run).toMatchObject({
    status: "ERROR",
    input: "hi",
    error: { code: "harness_failed", message: expect.stringMatching(message) },
  });
  completed(await functionAgent({ db }, echo).run("again", { sessionId: "s" }));
});

describe("structured output", () => {
  const schema = z.object({
    n: z.number().refine((n) => n % 2 === 0, "must be even"),
    at: z.iso.date().transform((day) => new Date(day)),
  });

  test("is parsed by a zod schema, refinements and transforms included", async () => {
    const agent = functionAgent({ db: newDb(), outputSchema: schema }, echo);
    const output = { n: 2, at: new Date("2026-01-02") };
    expect((await agent.run('{"n":2,"at":"2026-01-02"}')).output).toEqual(output);
    expect((await collect(agent.stream('{"n":2,"at":"2026-01-02"}'))).at(-1).output).toEqual(output);
    expect((await agent.run('{"n":3,"at":"2026-01-02"}')).error).toMatchObject({
      code: "output_invalid",
      message: expect.stringContaining("/n must be even"),
    });
    expect((await agent.run("no JSON")).error.code).toBe("output_invalid");
  });

  test.each([undefined, "https://json-schema.org/draft/2020-12/schema"])(
    "is checked against a run's JSON Schema (%s)",
    async ($schema) => {
      const agent = functionAgent({ db: newDb(), outputSchema: schema }, echo);
      const outputSchema = {
        $schema,
        type: "object",
        properties: { mail: { type: "string", format: "email" } },
        required: ["mail"],
      };
      expect((await agent.run('{"mail":"a@example.com"}', { outputSchema })).output).toEqual({ mail: "a@example.com" });
      expect((await agent.run('{"mail":"nope"}', { outputSchema })).error.message).toContain("/mail");
    },
  );
});

test.each([
  ["a pattern that backtracks", { properties: { a: { type: "string", pattern: "^(a+)+$" } } }],
  ["a reference to itself", { allOf: [{ $ref: "#" }] }],
])("a JSON Schema with %s fails its run, and not the process", async (_, schema) => {
  const run = await functionAgent({ db: newDb() }, echo).run(`{"a":"${"a".repeat(60)}!"}`, {
    outputSchema: { type: "object", ...schema },
  });
  expect(run.error).toMatchObject({ code: "output_invalid", message: expect.stringContaining("checking it failed") });
});

test("retries run a failed turn again, mark the abandoned attempt, and add up the tokens", async () => {
  let tries = 0;
  const usage = { inputTokens: 10, outputTokens: 1, cacheReadTokens: 0, cacheWriteTokens: 0 };
  const agent = functionAgent({ db: newDb(), retries: 2, delayBetweenRetries: 0 }, async ({ prompt, emit }) => {
    await emit({ type: "usage", usage });
    if (++tries < 3 || prompt !== "third time lucky")
      throw new TurnholdError(prompt === "key" ? "model_unauthorized" : "model_unavailable", "no");
    return { content: "yes" };
  });
  const events = await collect(agent.stream("third time lucky"));
  expect(events.map(({ type, index }) => [index, type])).toEqual([
    ...["RunStarted", "RunRetried", "RunRetried", "RunCompleted"].entries(),
  ]);
  expect(events.at(-1).usage.inputTokens).toBe(30);
  expect(await agent.run("never")).toMatchObject({ status: "ERROR", attempts: 3 });
  expect(await agent.run("key")).toMatchObject({ status: "ERROR", attempts: 1 });
});

test("exponential backoff doubles the wait before each retry", async () => {
  const db = newDb();
  const agent = functionAgent({ db, retries: 2, delayBetweenRetries: 1000, exponentialBackoff: true }, () =>
    Promise.reject(new Error("no")),
  );
  const waits = [];
  await collect(agent.stream("go"), async ({ type }) => {
    if (type !== "RunRetried") return;
    const [{ wait }] = await db.sql(
      "SELECT round(extract(epoch FROM ready_at - now()) / 1000)::int AS wait FROM lanes",
    );
    waits.push(wait);
    await db.sql("UPDATE lanes SET ready_at = now()");
  });
  expect(waits).toEqual([1, 2]);
});

test("a lost conversation starts again and says so, unless requireNativeResume is set", async () => {
  const db = newDb();
  const forgetful = async ({ nativeId }) => {
    if (nativeId) throw new TurnholdError("native_state_missing", "gone");
    return { content: "", nativeId: crypto.randomUUID() };
  };
  const first = await functionAgent({ db }, forgetful).run("one", { sessionId: "s" });
  const strict = await functionAgent({ db, requireNativeResume: true }, forgetful).run("two", { sessionId: "s" });
  const lenient = await functionAgent({ db }, forgetful).run("three", { sessionId: "s" });
  expect(first.metadata.conversation.restarted).toBeUndefined();
  expect(strict.error.code).toBe("native_state_missing");
  expect(completed(lenient).metadata.conversation.restarted).toBe(true);
});

describe.each([
  ["the run's events", "ALTER TABLE events ADD CHECK (body::text NOT LIKE '%RunContent%')"],
  ["the conversation's id", "ALTER TABLE sessions ADD CHECK (native_id IS NULL)"],
])("when the database refuses %s", (what, sabotage) => {
  const run = async (strictPersistence) => {
    const db = newDb();
    await db.sql(sabotage);
    return functionAgent({ db, strictPersistence }, async ({ emit }) => {
      await emit({ type: "text", text: "hi" });
      return { content: "hi", nativeId: "n" };
    }).run("go");
  };

  test("the run completes with a warning", async () => {
    expect(completed(await run(false)).metadata.warnings).toEqual([`Could not store ${what}`]);
  });

  test("strictPersistence fails the run", async () => {
    expect((await run(true)).error).toMatchObject({
      code: "persistence_failed",
      message: expect.stringContaining(what),
    });
  });
});

test("run() throws, rather than waits for ever, when the run's end cannot be stored", async () => {
  const db = newDb();
  await db.sql("ALTER TABLE runs ADD CHECK (finished_at IS NULL)");
  await expect(functionAgent({ db }, echo).run("go")).rejects.toMatchObject({ code: "persistence_failed" });
});

test("a long tool output is cut and marked, and storeEvents puts the chosen events on the run", async () => {
  const agent = functionAgent({ db: newDb(), maxToolOutputBytes: 1000, storeEvents: true }, async ({ emit }) => {
    await emit({ type: "text", text: "skipped" });
    await emit({ type: "toolStarted", id: "t", name: "cat", args: {} });
    await emit({ type: "toolCompleted", id: "t", result: "🎉".repeat(5000), isError: false });
    return { content: "x".repeat(5000) };
  });
  const run = await agent.run("go");
  expect(run.tools[0].result).toMatch(/^(🎉)+\n\[output cut: 20000 bytes in all\]$/u);
  expect(Buffer.byteLength(run.tools[0].result)).toBeLessThanOrEqual(1000);
  expect(run.content).toHaveLength(5000);
  expect(run.events.map(({ type }) => type)).toEqual([
    "RunStarted",
    "ToolCallStarted",
    "ToolCallCompleted",
    "RunCompleted",
  ]);
});
