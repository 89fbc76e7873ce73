import { describe, expect, test } from "vitest";
import { z } from "zod";
import { collect, completed, newDb, startModel, usageOf } from "../../../test/support/agents.js";
import { approveAll, languageModel, notingTool, PROVIDERS } from "../../../test/support/providers.js";
import { onceOn } from "../../../test/support/tiers.js";
import { ChartTools } from "../../tools/index.js";
import { Agent } from "./agent.js";

// Nothing in its shape says that it is a key.
const KEY = "plain-canary";
const PNG = Buffer.from("\x89PNG\r\n\x1a\npixels", "latin1");
const PDF = Buffer.from("%PDF-1.7 pages");
const CHART = { chart_type: "pie", data: [{ a: "x", n: 1 }], config: { n: "N" }, name_key: "a", value_key: "n" };

describe.each(PROVIDERS)("an Agent on %s", (provider) => {
  async function start(script, options = {}) {
    const scripted = await startModel(script);
    const first = newDb();
    const model = languageModel(provider, scripted, KEY);
    const replica = (db = newDb({ schema: first.schema })) =>
      new Agent({ id: "a", db, model, modelRetries: 0, ...options });
    return { scripted, replica, agent: replica(first) };
  }

  test("a reply that breaks off is taken back and asked for again", onceOn("anthropic"), async () => {
    const replies = [{ cut: true, text: "Lost" }, { streamError: "overloaded", text: "Gone" }, { text: "Whole" }];
    const { agent } = await start(() => replies.shift(), { modelRetries: 2 });
    const events = await collect(agent.stream("hi"));
    const add = (text, { type, content, length }) =>
      type === "RunContent" ? text + content : type === "RunContentRetracted" ? text.slice(0, -length) : text;
    expect(events.reduce(add, "")).toBe("Whole");
    expect(events.at(-1)).toMatchObject({ type: "RunCompleted", content: "Whole" });
  });

  test("streams, pauses, and gives the next turn its calls, signatures and attachments on another replica", async () => {
    const made = [];
    const tools = [notingTool("look", made), notingTool("pay", made, { requireApproval: true }), new ChartTools()];
    const parallel = [
      { tool: "look", args: { n: 1 } },
      { tool: "pay", args: { n: 2 } },
      { tool: "create_chart", args: CHART },
    ];
    const { scripted, agent, replica } = await start(
      ({ prompt, toolResults }) => {
        if (prompt !== "go") return undefined;
        return toolResults.length > 0 ? { text: "All done", reasoning: "Second" } : { parallel, reasoning: "First" };
      },
      { tools, instructions: "Be brief.", modelSettings: { maxOutputTokens: 777 } },
    );
    const files = [PNG, PDF, { name: "link.txt", content: Buffer.from(`${scripted.anthropicUrl}/é`) }];
    const paused = await agent.run("go", { sessionId: "s", files });
    expect(paused).toMatchObject({ status: "PAUSED", pendingApprovals: [{ name: "pay", args: { n: 2 } }] });
    expect(made).toEqual(["look 1"]);

    const other = replica();
    const events = await collect(other.continueStream(paused.runId, approveAll(paused)));
    expect(events.map(({ type }) => type).join()).toMatch(
      /^RunContinued,ToolCallCompleted,(ReasoningContentDelta,)+(RunContent,)+UsageUpdated,RunCompleted$/,
    );
    expect(events.at(-1)).toMatchObject({ content: "All done", usage: usageOf(scripted.requests) });
    expect(made).toEqual(["look 1", "pay 2"]);
    expect(scripted.requests[1].toolResults).toEqual(["look did 1", "pay did 2", expect.stringMatching(/^```chart/)]);

    const next = completed(await agent.run("again", { sessionId: "s" }));
    const { raw, body, prompts, usage } = scripted.requests[2];
    expect([prompts, next.usage]).toEqual([["go", "again"], usage]);
    expect(new Set(raw.match(/sig_[0-9a-f]{24}/g)).size).toBe(2);
    const sent = ["First", "Second", "pay did 2", "Be brief.", "You can show charts", ":777", "link.txt", "/é"];
    for (const text of [...sent, PNG.toString("base64"), PDF.toString("base64")]) expect(raw).toContain(text);
    expect(raw).not.toMatch(/item_reference|skip_thought_signature/);
    if (provider === "openai")
      expect(body).toMatchObject({ store: false, tools: tools.map(() => ({ strict: false })) });
  });

  test("gives structured output after a tool call, and fails on an answer that does not fit", async () => {
    const outputSchema = z.object({ total: z.number(), note: z.string().optional() });
    const { scripted, agent } = await start(
      ({ prompt, toolResults }) => {
        if (prompt === "wrong") return { output: { total: "many" } };
        if (prompt === "open") return { output: { any: 1 } };
        // OpenAI's strict mode has the model write null for what it leaves out.
        const output = provider === "openai" ? { total: 3, note: null } : { total: 3 };
        return toolResults.length > 0 ? { output } : { tool: "look", args: { n: 1 } };
      },
      { outputSchema, tools: [notingTool("look", [])] },
    );
    expect(completed(await agent.run("sum")).output).toEqual({ total: 3 });
    expect(scripted.requests[0].raw).toContain('"total":{"type":"number"}');
    expect((await agent.run("wrong")).error.code).toBe("output_invalid");
    const open = await agent.run("open", { outputSchema: { type: "object", additionalProperties: true } });
    expect(completed(open).output).toEqual({ any: 1 });
  });

  test("maps each fault to its code without the key, stops on a cancel, and remembers none of those runs", async () => {
    const message = `Bad key ${KEY}`;
    const faults = [
      [{ status: 401, message }, "model_unauthorized"],
      [{ status: 400, message }, "model_rejected"],
      [{ status: 400, message: "API key not valid." }, "model_unauthorized"],
      [{ status: 429, message }, "model_rate_limited"],
      [{ status: 503, message }, "model_unavailable"],
      [{ cut: true }, "model_unreachable"],
      [{ text: "Half", stop: "length" }, "limit_reached"],
      [{ text: "Bad", stop: "filter" }, "model_rejected", /refused to answer/],
      [{ error: "contextTooLong" }, "model_rejected", /does not fit.*history\.maxBytes/],
      [{ streamError: "contextTooLong" }, "model_rejected", /does not fit/],
      [{ streamError: "overloaded", text: "Half" }, "model_unavailable"],
      // Gemini gives the same answer for a minute's limit as for the account's.
      [{ error: "quota" }, provider === "google" ? "model_rate_limited" : "model_quota_exhausted"],
    ];
    const { scripted, agent } = await start(({ prompt }) =>
      prompt === "hang" ? { hang: true, text: "Hm" } : faults[prompt]?.[0],
    );
    for (const [at, [reply, code, cause = /./]] of faults.entries()) {
      const { error } = await agent.run(String(at), { sessionId: "s" });
      expect(error.code, error.message).toBe(code);
      expect(error.message).toMatch(cause);
      if (reply.message === message) expect(error.message).toContain("Bad key [redacted]");
    }

    const events = await collect(agent.stream("hang", { sessionId: "s" }), async ({ type, runId }) => {
      if (type === "RunContent") await agent.cancel(runId);
    });
    expect(events.at(-1).type).toBe("RunCancelled");
    await scripted.requests.at(-1).closed;
    expect((await agent.run("hi", { sessionId: "s" })).content).toContain("This is turn 1.");
    await scripted.close();
    expect((await agent.run("hi")).error.code).toBe("model_unreachable");
  });
});
