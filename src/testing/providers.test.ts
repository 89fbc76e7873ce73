import { generateText, Output, stepCountIs, streamText } from "ai";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { languageModel, PROVIDERS } from "../../test/support/providers.js";
import { ScriptedModel } from "./index.js";

const CALLS = { whole: generateText, streamed: streamText };

describe.each(PROVIDERS)("the AI SDK's %s provider", (provider) => {
  async function start(script, pace?) {
    const scripted = await ScriptedModel.start({ script, pace });
    onTestFinished(() => scripted.close());
    return { scripted, model: languageModel(provider, scripted), maxRetries: 0 };
  }

  test.each(Object.keys(CALLS))("reads tool lines, reasoning, output, stops and usage, %s", async (form) => {
    const replies = { shape: { output: { n: 1 }, reasoning: "Hmm" }, long: { text: "Cut", stop: "length" } };
    const { scripted, ...settings } = await start(({ prompt }) => replies[prompt]);
    const ask = (prompt, more?) => CALLS[form]({ ...settings, prompt, ...more });

    const tools = { twice: { inputSchema: z.object({ n: z.number().default(4) }), execute: ({ n }) => `${2 * n}` } };
    const called = await ask('Please\n@ twice {"n": 1}\n@ twice', { tools, stopWhen: stepCountIs(3) });
    expect(await called.text).toBe("[scripted] Made 2 calls:\n2\n8");
    const { inputTokens, outputTokens, inputTokenDetails } = await called.usage;
    const { cacheReadTokens, cacheWriteTokens = 0 } = inputTokenDetails;
    expect({ inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens }).toEqual(scripted.requests[2].usage);

    const shaped = await ask("shape", { output: Output.object({ schema: z.object({ n: z.number() }) }) });
    expect([await shaped.output, await shaped.reasoningText]).toEqual([{ n: 1 }, "Hmm"]);
    expect(await (await ask("long")).finishReason).toBe("length");
    expect(await (await ask("@ twice {n}")).text).toContain("one line of JSON");
  });

  test("gets a paced reply no sooner than its tokens are made, and a streamed one piece by piece", async () => {
    const reply = { text: "word ".repeat(40), pace: { tokensPerSecond: 250 } };
    const { scripted, ...settings } = await start(() => reply, { firstTokenMs: 100, tokensPerSecond: 1 });
    let started = performance.now();
    const { usage } = await generateText({ ...settings, prompt: "hi" });
    const least = 100 + 4 * usage.outputTokens - 2;
    expect(performance.now() - started).toBeGreaterThan(least);

    started = performance.now();
    const arrivals = [];
    for await (const _ of streamText({ ...settings, prompt: "hi" }).textStream) {
      arrivals.push({ ms: performance.now() - started, sent: scripted.requests[1].usage.outputTokens });
    }
    expect(arrivals.length).toBeGreaterThan(10);
    expect(arrivals[0].ms).toBeGreaterThan(98);
    expect(arrivals[0].sent).toBeLessThan(usage.outputTokens);
    expect(arrivals.at(-1).ms).toBeGreaterThan(least);
  });

  test("reads an error in its API's shape", async () => {
    const { scripted: _, ...settings } = await start(() => ({ status: 429, message: "Slow down" }));
    await expect(generateText({ ...settings, prompt: "hi" })).rejects.toMatchObject({
      statusCode: 429,
      message: "Slow down",
    });
  });
});
