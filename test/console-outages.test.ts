import { onTestFinished, test } from "vitest";
import { AgentServer } from "../src/index.js";
import { gate, harnessAgent, newDb } from "./support/agents.js";
import { shows, useBrowser } from "./support/browser.js";
import { flow } from "./support/children.js";
import { stoppableSandbox } from "./support/scripted-guest.js";

const open = useBrowser();

const SAID = "The service that runs the agent's computer is down. This goes on by itself when it is back.";

async function setUp(listing) {
  const engine = stoppableSandbox();
  const agent = harnessAgent("claude", { model: { anthropicUrl: "http://127.0.0.1:9" }, sandbox: engine.sandbox });
  const server = new AgentServer({ db: newDb(), ...listing(agent, engine), logger: false });
  onTestFinished(() => server.close());
  return { engine, ...(await open((await server.listen({ port: 0 })).url)) };
}

test("a message that waits out an outage says so, and is answered afterwards", async () => {
  const { engine, page, say } = await setUp((agent) => ({ agents: [agent] }));
  engine.stop();
  await say("hi");
  await shows(page.locator(".waiting span").first(), [SAID]);
  engine.start();
  await page.locator('.turn[data-status="COMPLETED"]').waitFor();
});

test("a workflow that cannot be handed back says what its step waits for, and goes on afterwards", async () => {
  const release = gate();
  const { engine, page, say } = await setUp((agent, { stop }) => {
    const stopped = gate();
    const outside = () => {
      stop();
      stopped.open();
      return release.opened.then(() => "sent");
    };
    const code = {
      name: "code",
      run: flow(
        [
          { name: "wait", run: () => stopped.opened.then(() => "go") },
          { name: "edit", run: agent },
        ],
        { id: "inner" },
      ),
    };
    return { workflows: [flow([{ name: "both", parallel: [{ name: "outside", run: outside }, code] }])] };
  });
  onTestFinished(() => release.open());
  await say("hi");
  await page.locator('.turn[data-status="RUNNING"]').getByText(SAID).waitFor();
  engine.start();
  release.open();
  await page.locator('.turn[data-status="COMPLETED"]').waitFor();
});
