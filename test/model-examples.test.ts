import { expect, test } from "vitest";
import { KEY, startModel } from "./support/agents.js";
import { newDatabaseUrl } from "./support/database.js";
import { startNode } from "./support/processes.js";

let database: string | undefined;

async function output(example, env) {
  database ??= await newDatabaseUrl();
  const { exited } = startNode(`examples/${example}/main.mjs`, [], { DATABASE_URL: database, ...env });
  const { code, stdout, stderr } = await exited;
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  return stdout;
}

/** Makes the call in a session's first turn, and answers with its result. */
const calling = (call) => (request) => {
  if (request.prompts.length > 1) return undefined;
  return request.toolResults.length === 0 ? call : { text: request.toolResults[0] };
};

test("the Gemini example calls its tool, and continues its session", async () => {
  const model = await startModel(calling({ tool: "find_order", args: { number: 17 } }));
  const printed = await output("gemini", { GEMINI_BASE_URL: model.geminiUrl, GOOGLE_GENERATIVE_AI_API_KEY: KEY });
  expect(printed).toMatch(/Desk lamp.*This is turn 2/s);
  expect(model.requests[0].path).toContain("/models/gemini-3.8-flash:");
});

test("the charts example prints a chart block", async () => {
  const args = { chart_type: "line", data: [{ month: "Jan", n: 120 }], config: { n: "Sign-ups" }, x_key: "month" };
  const model = await startModel(calling({ tool: "create_chart", args }));
  const printed = await output("charts", { OPENAI_BASE_URL: model.openaiUrl, OPENAI_API_KEY: KEY });
  expect(printed).toMatch(/^```chart\n.*"label": "Sign-ups".*\n```\n$/s);
});
