import { generateText, Output, stepCountIs, streamText } from "ai";
import { describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { languageModel, PROVIDERS } from "../../test/support/providers.js";
import { ScriptedModel } from "./index.js";

const CALLS = { whole: generateText, streamed: streamText };

describe.each(PROVIDERS)("the AI SDK's %s provider", (provider) => {
  async function start(script) {
    const scripted = await ScriptedModel.start({ script });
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

  test("reads an error in its API's shape", async () => {
    const { scripted: _, ...settings } = await start(() => ({ status: 429, message: "Slow down" }));
    await expect(generateText({ ...settings, prompt: "hi" })).rejects.toMatchObject({
      statusCode: 429,
      message: "Slow down",
    });
  });
});
