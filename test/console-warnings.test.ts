import { pino } from "pino";
import { onTestFinished, test } from "vitest";
import { AgentServer } from "../src/index.js";
import { functionAgent, newDb } from "./support/agents.js";
import { shows, useBrowser } from "./support/browser.js";

const open = useBrowser();

test("the console shows a turn's warnings as text, live and after a reload", async () => {
  const warning = "Ended with the turn: <b>sleep 9</b>";
  const agent = functionAgent({}, async ({ emit }) => {
    await emit({ type: "warning", message: warning });
    return { content: "Done" };
  });
  const server = new AgentServer({ db: newDb(), agents: [agent], logger: pino({ level: "silent" }) });
  onTestFinished(() => server.close());
  const { url } = await server.listen({ port: 0 });
  const { page, say } = await open(url);
  await say("hi");
  await shows(page.locator(".warning"), [` ${warning}`]);
  await page.reload();
  await shows(page.locator(".warning"), [` ${warning}`]);
});
