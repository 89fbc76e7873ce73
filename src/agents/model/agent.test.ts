import { createAnthropic } from "@ai-sdk/anthropic";
import * as sdk from "ai";
import { createAnthropic as anthropicFor7 } from "ai-7-anthropic";
import { expect, test } from "vitest";
import { z } from "zod";
import { collect, completed, gate, newDb, startModel, usageOf } from "../../../test/support/agents.js";
import { approveAll, languageModel, notingTool } from "../../../test/support/providers.js";
import { Agent } from "./agent.js";

async function start(options = {}, script?) {
  const scripted = await startModel(script);
  const db = newDb();
  const make = (more = {}) =>
    new Agent({ id: "a", db, model: languageModel("anthropic", scripted), modelRetries: 0, ...options, ...more });
  /** Ends the lease on the running run, as a long stall would. Its attempt then wakes, and another replica joins in. */
  const takeOver = async (wake) => {
    const [{ id }] = await db.sql(
      "UPDATE lanes SET fence = fence + 1, ready_at = now() WHERE owner IS NOT NULL RETURNING head_run_id AS id",
    );
    wake();
    await collect(make({ db: newDb({ schema: db.schema }) }).resume(id));
  };
  return { scripted, db, make, takeOver, agent: make() };
}

const s = { sessionId: "s" };

test("a run pauses twice, holds its session meanwhile, and makes only the approved calls, once", async () => {
  const made = [];
  const pay = (n) => ({ tool: "pay", args: { n } });
  const replies = { 0: { parallel: [pay(1), pay(200), pay(300)] }, 3: pay(400) };
  const { scripted, agent, make, db } = await start(
    { tools: [notingTool("pay", made, { requireApproval: ({ n }) => n > 100 })] },
    ({ prompt, toolResults }) => (prompt === "go" ? replies[toolResults.length] : undefined),
  );
  const first = await agent.run("go", s);
  const [allowed, denied] = first.pendingApprovals;
  const behind = await agent.submit("next", s);
  expect(await agent.getRun(behind.runId)).toMatchObject({ status: "PENDING", waitingOn: first.runId });

  // The denial holds although this replica's rule would have let the call through.
  const lax = make({
    db: newDb({ schema: db.schema }),
    tools: [notingTool("pay", made)],
    requireApproval: ({ args }) => args.n === 400,
  });
  const second = await lax.continue(first.runId, [
    { callId: allowed.id, approved: true },
    { callId: denied.id, approved: false, note: "Too much" },
  ]);
  expect([second.pendingApprovals.map(({ args }) => args), made]).toEqual([[{ n: 400 }], ["pay 1", "pay 200"]]);
  const done = completed(await agent.continue(first.runId, approveAll(second)));
  expect(made).toEqual(["pay 1", "pay 200", "pay 400"]);
  expect(done.tools.map(({ isError }) => isError)).toEqual([false, false, true, false]);
  expect(scripted.requests.map(({ toolResults }) => toolResults.length)).toEqual([0, 3, 4]);
  expect(scripted.requests[2].toolResults[2]).toContain("They said: Too much");
  expect(done.usage).toEqual(usageOf(scripted.requests));
  expect((await collect(agent.resume(behind.runId))).at(-1).content).toContain("This is turn 2.");
});

test("a retry repeats no reply and no call, even one that was cut short, but asks again for a bad answer", async () => {
  const made = [];
  const [running, late] = [gate(), gate()];
  const stuck = notingTool("stuck", made, {
    execute: () => {
      made.push("stuck");
      running.open();
      return late.opened;
    },
  });
  const endings = [{ status: 500 }, { output: { ok: "no" } }, { output: { ok: true } }];
  const { scripted, agent, takeOver } = await start(
    {
      tools: [notingTool("pay", made), stuck],
      requireApproval: ["p*"],
      outputSchema: z.object({ ok: z.boolean() }),
      retries: 3,
      delayBetweenRetries: 0,
    },
    ({ toolResults }) => (toolResults.length === 2 ? endings.shift() : undefined),
  );
  const paused = await agent.run('@ pay {"n":1}\n@ stuck {"n":2}');
  const continued = agent.continue(paused.runId, approveAll(paused));
  await running.opened;
  await takeOver(() => late.open("Too late to count"));
  const run = completed(await continued);
  expect(made).toEqual(["pay 1", "stuck"]);
  expect(scripted.requests.map(({ toolResults }) => toolResults.length)).toEqual([0, 1, 2, 2, 2]);
  expect(run.tools.map(({ result }) => result)).toEqual(["pay did 1", expect.stringContaining("may or may not")]);
  expect([run.output, run.usage]).toEqual([{ ok: true }, usageOf(scripted.requests)]);
});

test("a run whose replica is lost goes on unasked after a read-only call, and fails after any other", async () => {
  const made = [];
  let held: ReturnType<typeof gate> | undefined;
  const tools = [notingTool("look", made, { readOnly: true }), notingTool("pay", made)];
  const { scripted, agent, takeOver } = await start({ tools }, ({ toolResults }) =>
    toolResults.length === 1 ? held?.opened : undefined,
  );
  const lose = async (message) => {
    const late = gate();
    held = late;
    const first = agent.run(message);
    await scripted.waitForRequest(({ prompt, toolResults }) => prompt === message && toolResults.length === 1);
    held = undefined;
    await takeOver(() => late.open({ status: 400 }));
    return first;
  };
  const run = completed(await lose('@ look {"n":1}'));
  expect(run).toMatchObject({ attempts: 2, tools: [{ result: "look did 1" }], usage: usageOf(scripted.requests) });
  expect((await lose('@ pay {"n":2}')).error.code).toBe("lease_lost");
  expect(made).toEqual(["look 1", "pay 2"]);
});

test("a bad call is the model's to hear of, and the step limit ends a run before calls that nobody would read", async () => {
  const made = [];
  const boom = notingTool("boom", made, { execute: () => Promise.reject(new Error("It broke")) });
  const parallel = [
    { tool: "nope", args: {} },
    { tool: "look", args: { n: "x" } },
    { tool: "look", args: "text" },
    { tool: "boom", args: { n: 1 } },
  ];
  const { scripted, agent } = await start(
    { tools: [notingTool("look", made), boom], maxSteps: 3 },
    ({ toolResults }) => (toolResults.length === 0 ? { parallel } : { tool: "look", args: { n: toolResults.length } }),
  );
  expect((await agent.run("go")).error).toMatchObject({
    code: "limit_reached",
    message: expect.stringContaining("maxSteps"),
  });
  expect(scripted.requests.at(-1).toolResults).toEqual([
    'There is no tool "nope".',
    expect.stringContaining("expected number"),
    expect.stringContaining("not a JSON object"),
    "It broke",
    "look did 4",
  ]);
  expect(made).toEqual(["look 4"]);
});

test("a cancel reaches a running tool, and a cancelled pause never makes its call", async () => {
  const made = [];
  const running = gate();
  const slow = notingTool("slow", made, {
    execute: (_, context) => {
      running.open(context);
      return new Promise(() => {});
    },
  });
  const { agent } = await start({ tools: [slow, notingTool("pay", made, { requireApproval: true })] });
  const run = agent.run('@ slow {"n":1}', s);
  const { runId, signal } = await running.opened;
  await agent.cancel(runId);
  expect([(await run).status, signal.aborted]).toEqual(["CANCELLED", true]);
  await agent.cancel((await agent.run('@ pay {"n":1}', s)).runId);
  expect([(await agent.run("hi", s)).content, made]).toEqual([expect.stringContaining("turn 1."), []]);
});

test("history is bounded by whole runs, and one too large keeps its answer and loses its calls with their results", async () => {
  const big = notingTool("big", [], { execute: () => "x".repeat(5000) });
  const { scripted, agent, make } = await start({ tools: [big] }, ({ toolResults }) =>
    toolResults.length > 0 ? { text: "It was big" } : undefined,
  );
  const image = Buffer.from(`GIF89a${"y".repeat(100)}`);
  await agent.run("one \0 \ud800", { ...s, images: [image] });
  await agent.run('@ big {"n":1}', s);
  const ask = async (options) => {
    completed(await make(options).run("?", s));
    return scripted.requests.at(-1);
  };
  const condensed = await ask({ history: { maxBytes: 2000 }, attachments: { maxBytes: 50 } });
  expect(condensed.prompts).toEqual(["one \0 \ufffd", '@ big {"n":1}', "?"]);
  expect(condensed.raw).toMatch(/not shown to you.*It was big/);
  expect(condensed.raw).not.toMatch(/tool_use|tool_result|"image"/);
  const latest = await ask({ history: { maxRuns: 2 } });
  expect(latest.prompts).toEqual(['@ big {"n":1}', "?", "?"]);
  expect(latest.raw).toMatch(/tool_use.*tool_result/);
  expect((await ask({ history: { maxBytes: 300 } })).prompts).toEqual(["?", "?"]);
  expect((await ask({ history: { maxRuns: 0 } })).prompts).toEqual(["?"]);
});

test("history in format 1 opens, on its provider and on another, and any other is refused before the model is asked", async () => {
  // Never change this text: databases hold its like.
  const stored = `{"format":1,"prompt":"old","attachments":[],"steps":[
    {"provider":"anthropic.messages","parts":[{"type":"reasoning","text":"Hmm","metadata":{"anthropic":{"signature":"sig_0123456789abcdef01234567"}}},
      {"type":"call","id":"c1","name":"look","args":{"n":1}}],"outcomes":[{"result":"seen","isError":false}]},
    {"provider":"anthropic.messages","parts":[{"type":"text","text":"Done"}],"outcomes":[]}]}`;
  const { scripted, agent, db, make } = await start();
  const { runId } = await agent.run("one", s);
  const store = (body) => db.sql("UPDATE history SET body = $2 WHERE run_id = $1", [runId, body]);
  await store(stored);
  completed(await agent.run("two", s));
  expect(scripted.requests[1].body.messages.slice(0, 4).flatMap(({ content }) => content)).toMatchObject([
    { text: "old" },
    { thinking: "Hmm", signature: "sig_0123456789abcdef01234567" },
    { id: "c1", name: "look", input: { n: 1 } },
    { tool_use_id: "c1", content: "seen" },
    { text: "Done" },
  ]);
  completed(await make({ model: languageModel("openai", scripted) }).run("three", s));
  expect(scripted.requests[2].raw).toMatch(/"call_id":"c1".*seen/);
  expect(scripted.requests[2].raw).not.toContain("Hmm");

  await store('{"format":2}');
  expect((await agent.run("four", s)).error.code).toBe("schema_incompatible");
  await store(stored.replace('{"result":"seen","isError":false}', ""));
  expect((await agent.run("five", s)).error.code).toBe("native_state_missing");
  expect(scripted.requests).toHaveLength(3);
});

test("an approval's note reaches the tool and the model, also after a later pause, and reasoning is reported once", async () => {
  const pay = notingTool("pay", [], {
    requireApproval: true,
    execute: (_, { approvalNote }) => `Paid: ${approvalNote}`,
  });
  const replies = [1, 2].map((n) => ({ tool: "pay", args: { n }, reasoning: `Thought ${n}` }));
  const { scripted, agent } = await start({ tools: [pay] }, () => replies.shift() ?? { text: "Done" });
  const first = await agent.run("go");
  const second = await agent.continue(first.runId, [{ ...approveAll(first)[0], note: "In euros" }]);
  const done = completed(await agent.continue(first.runId, approveAll(second)));
  expect(done.tools.map(({ result }) => result)).toEqual(["Paid: In euros", "Paid: undefined"]);
  expect(scripted.requests[2].toolResults).toEqual([
    "Paid: In euros\n\nThe user approved this call, and said: In euros",
    "Paid: undefined",
  ]);
  const deltas = (await collect(agent.resume(first.runId))).filter(({ type }) => type === "ReasoningContentDelta");
  expect(deltas.map(({ content }) => content).join("")).toBe("Thought 1\n\nThought 2");
});

test("a run chooses its model and adds instructions, and fails before any call once it has passed its maxTokens", async () => {
  const made = [];
  const { scripted, agent, make } = await start({ instructions: "Be brief.", tools: [notingTool("pay", made)] });
  const choosing = make({ model: ({ model }) => languageModel("anthropic", scripted, "made-up", model) });
  const run = completed(await choosing.run("hi", { model: "claude-opus-4-5", instructions: "In French." }));
  expect([run.model, scripted.requests[0].body.system[0].text]).toEqual(["claude-opus-4-5", "Be brief.\n\nIn French."]);
  await expect(agent.run("hi", { model: "other" })).rejects.toThrow("whose model is a function");
  expect(() => make({ choices: { model: ["other"] } })).toThrow("whose model is a function");

  const { error } = await agent.run('@ pay {"n":1}', { maxTokens: 1 });
  expect([error, made]).toEqual([{ code: "limit_reached", message: expect.stringContaining("maxTokens of 1:") }, []]);
  completed(await agent.run('@ pay {"n":1}', { maxTokens: 1_000_000 }));
});

test("a run whose history cannot be stored does not complete", async () => {
  const { agent, db } = await start();
  await db.sql("ALTER TABLE history ADD CHECK (false)");
  expect((await agent.run("hi")).error.code).toBe("persistence_failed");
});

test("a model function picks each run's key, a 429 is asked again, and what cannot be sent says why", async () => {
  const faults = [{ status: 429, headers: { "retry-after-ms": "1" } }];
  const { scripted, make } = await start({}, () => faults.shift());
  const models = {
    ann: () => languageModel("anthropic", scripted, "key-of-ann"),
    pasted: () => languageModel("anthropic", scripted, "first-half\nsecond-half"),
    keyless: () => createAnthropic({ baseURL: scripted.openaiUrl })("claude-sonnet-4-5"),
    named: () => "openai/gpt-5",
    unknown: () => Promise.reject(new Error("No tenant has sk-abcdefgh")),
  };
  const agent = make({ model: ({ userId }) => models[userId](), modelRetries: 1 });
  expect(completed(await agent.run("hi", { userId: "ann" })).model).toBe("claude-sonnet-4-5");
  const errorOf = async (userId, files?) => Object.values((await agent.run("hi", { userId, files })).error).join(" ");
  expect(await errorOf("pasted")).toMatch(/^credentials_missing The API key, [^"]*$/);
  expect(await errorOf("keyless")).toMatch(/^credentials_missing .*ANTHROPIC_API_KEY/);
  expect(await errorOf("named")).toMatch(/^invalid_settings .*gateway/);
  expect(await errorOf("unknown")).toMatch(/^credentials_missing .*No tenant has \[redacted\]$/);
  expect(await errorOf("ann", [Buffer.from([0, 1])])).toMatch(/^invalid_request .*cannot read the attachment/);
  await expect(errorOf("ann", [new URL(scripted.openaiUrl)])).rejects.toThrow("never fetched");
  expect(scripted.requests.map(({ headers }) => headers["x-api-key"])).toEqual(["key-of-ann", "key-of-ann"]);
});

test("a stream that reports an error or just ends fails the run, and a model with no response format answers by a tool", async () => {
  const { scripted, make } = await start({}, ({ prompt }) => (prompt === "shape" ? { output: { n: 1 } } : undefined));
  const endingWith = async (ending) => {
    const spoil = async (...request) => {
      const response = await fetch(...request);
      return new Response((await response.text()).replace(/event: content_block_stop.*/s, ending), response);
    };
    const provider = createAnthropic({ apiKey: "made-up", baseURL: scripted.openaiUrl, fetch: spoil });
    return (await make({ model: provider("claude-sonnet-4-5") }).run("hi")).error?.code;
  };
  const error = (type) => `data: ${JSON.stringify({ type: "error", error: { type, message: "No" } })}\n\n`;
  expect(await endingWith("")).toBe("model_unreachable");
  expect(await endingWith(error("overloaded_error"))).toBe("model_unavailable");
  expect(await endingWith(error("rate_limit_error"))).toBe("model_rate_limited");

  const byTool = make({ providerOptions: { anthropic: { structuredOutputMode: "jsonTool" } } });
  const run = completed(await byTool.run("shape", { outputSchema: z.object({ n: z.number() }) }));
  expect([run.output, scripted.requests.at(-1).body.tools]).toMatchObject([{ n: 1 }, [{ name: "json" }]]);
});

test("bad options are refused with the remedy", () => {
  const provider = createAnthropic({ apiKey: "made-up", baseURL: "http://127.0.0.1:1" });
  const make = (options) => () => new Agent({ id: "a", model: provider("claude-sonnet-4-5"), ...options });
  expect(make({ model: "openai/gpt-5" })).toThrow("gateway");
  expect(make({ model: undefined })).toThrow("model: must be a provider's language model");
  expect(make({ model: provider })).toThrow("must be a provider's language model");
  expect(make({ sandbox: {} })).toThrow("use ClaudeAgent");
  expect(make({ system: "x" })).toThrow('no option "system"');
  expect(make({ maxSteps: 0 })).toThrow("maxSteps");
});

test.skipIf("StreamProviderError" in sdk)("a provider package for ai 7 on ai 6 fails with the remedy", async () => {
  const { make } = await start();
  const model = anthropicFor7({ apiKey: "made-up", baseURL: "http://127.0.0.1:1" })("claude-sonnet-4-5");
  const { error } = await make({ model }).run("hi");
  expect(error).toEqual({ code: "invalid_settings", message: expect.stringContaining("Install ai@7") });
});
