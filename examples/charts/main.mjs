import { openai } from "@ai-sdk/openai";
import { Agent, PostgresDb } from "turnhold";
import { ChartTools } from "turnhold/tools";

const db = new PostgresDb({ url: process.env.DATABASE_URL });
const analyst = new Agent({ id: "analyst", db, model: openai("gpt-5"), tools: [new ChartTools()] });

const run = await analyst.run("Chart our sign-ups: 120 in January, 180 in February and 260 in March.");
console.log(run.error?.message ?? run.content);
if (run.error) process.exitCode = 1;
await db.close();
