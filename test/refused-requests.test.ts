import { expect, test } from "vitest";
import { z } from "zod";
import { Agent } from "../src/index.js";
import { tool } from "../src/tools/index.js";
import { newDb, startModel } from "./support/agents.js";
import { harnessRig, replies } from "./support/harness-rig.js";
import { languageModel } from "./support/providers.js";

/** Ordinary settings whose plain translation is a request that Anthropic's API refuses. */

const schema = z.object({ "größe (cm)": z.number(), at: z.tuple([z.string(), z.number()]) });
const value = { "größe (cm)": 3, at: ["x", 1] };
const call = `@ measure ${JSON.stringify(value)}`;

test("Claude answers by a schema with a tuple, a free property name and a union at the top", async () => {
  const rig = await harnessRig("claude", { script: replies({ go: [{ output: value }] }) });
  const outputSchema = { ...z.toJSONSchema(schema, { target: "draft-07" }), anyOf: [{ required: ["at"] }] };
  expect((await rig.turn("go", { outputSchema })).output).toEqual(value);
  expect(rig.model.refusedRequests).toEqual([]);
});

test("Claude is offered a host tool with a free property name", async () => {
  const rig = await harnessRig("claude");
  const hostTools = [{ name: "measure", description: "Measures.", inputSchema: z.toJSONSchema(schema) }];
  await rig.turn(call, { hostTools, callTool: async ({ args }) => ({ result: JSON.stringify(args), isError: false }) });
  expect(rig.requests.at(-1).toolResults).toEqual([JSON.stringify(value)]);
});

test("a model agent runs with such a tool, and with instructions that were cut inside a character", async () => {
  const measure = tool({ name: "measure", description: "Measures.", inputSchema: schema, execute: (args) => args });
  const model = languageModel("anthropic", await startModel());
  const agent = new Agent({ id: "a", db: await newDb(), model, tools: [measure], instructions: "Hi 😀".slice(0, -1) });
  expect(await agent.run(call)).toMatchObject({ status: "COMPLETED", tools: [{ result: JSON.stringify(value) }] });
});
