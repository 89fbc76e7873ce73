import { join } from "node:path";
import { expect, test } from "vitest";
import { packageDir } from "../src/core/folders.js";
import { HARNESSES, KEY, modelUrl, startModel } from "./support/agents.js";
import { shows, useBrowser } from "./support/browser.js";
import { databaseUrl, newSchemaName } from "./support/database.js";
import { startServe } from "./support/replicas.js";
import { describeLocal } from "./support/sandboxes.js";
import { sparePort } from "./support/spare-port.js";
import { ALL_ONLY } from "./support/tiers.js";

const has = (text) => expect.stringContaining(text);
const CONFIG = ["serve", join(packageDir(), "test/support/console-config.mjs")];

/** The long command lasts until a message has brought the file "go". */
const TASK = [
  "? Which database | Postgres | SQLite",
  "$ echo one >> one.txt",
  "$ until ls .turnhold/uploads/*/go; do sleep 0.1; done 2>/dev/null",
].join("\n");
const CORRECTION = "Write the other file too\n$ echo two >> two.txt\n$ sleep 600";

describeLocal("a person who works with an agent in the console", () => {
  const open = useBrowser();

  test.for(HARNESSES)(
    "revises and approves the plan of %s, answers, corrects and stops it, and goes on, through a killed replica",
    { ...ALL_ONLY, timeout: 180_000 },
    async (kind) => {
      const model = await startModel();
      const plan = {
        ...{ kind, apiKey: KEY, baseUrl: modelUrl(kind, model) },
        db: { url: databaseUrl(), schema: newSchemaName(), poolSize: 4 },
        coder: { questions: true, choices: { mode: ["plan"] }, savepointSeconds: 0 },
        queue: { leaseSeconds: 4, retryDelaySeconds: 0 },
      };
      const port = await sparePort();
      const serve = () => startServe(CONFIG, { PLAN: JSON.stringify(plan) }, undefined, port);
      const first = await serve();
      const { page, button, say, attach, turn } = await open(first.url);
      const files = page.locator(".entry .clip");

      await page.getByLabel("Plan first").check();
      await say(TASK);
      await turn(0, "PAUSED");
      await shows(page.locator("article .prose"), [has("echo one")]);
      await page.getByLabel("Note").fill("Keep it short");
      await button("Revise").click();
      await shows(page.locator("article .prose"), [has("Keep it short")]);
      await page.getByLabel("Note").fill("Go ahead");
      await button("Approve").click();

      await page.getByRole("radio", { name: "SQLite" }).check();
      await button("Answer").click();
      await shows(page.locator(".outcome"), ["Done", "Running"]);
      await page.getByRole("button", { name: /^one.txt/ }).waitFor();
      await attach({ name: "go", mimeType: "text/plain", buffer: Buffer.from("Go") });
      await shows(page.locator(".composer .chip .clip"), ["go"]);
      await say(CORRECTION);
      await page.getByRole("button", { name: /^two.txt/ }).waitFor();
      await page.getByRole("button", { name: /sleep 600.* Running/ }).waitFor();

      first.child.kill("SIGKILL");
      await first.exited;
      const second = await serve();
      await page.getByText("The turn went on from its last saved step.").waitFor();
      await page.getByRole("button", { name: /sleep 600.* Running/ }).waitFor();
      await button("Stop").click();
      const stopped = await turn(0, "INTERRUPTED");

      await say("$ cat one.txt two.txt");
      await shows((await turn(1)).locator(".glimpse"), ["one\ntwo"]);
      await shows(files.filter({ hasText: ".txt" }), ["one.txt", "two.txt"]);
      await page.reload();
      await page.locator("article[data-from=events]").first().waitFor();
      await shows(stopped.locator(".plan .tag, .steer p, .answered dd, .tool code"), [
        ...["Sent back", "Keep it short", "Approved", "Go ahead", "SQLite"],
        ...[has("echo one"), has("until ls"), CORRECTION, has("echo two"), has("sleep 600")],
      ]);
      const { raw, prompts } = model.requests.at(-1);
      expect(prompts.filter((prompt) => prompt.includes("Write the other file too"))).toHaveLength(1);
      expect(raw).toMatch(/Keep it short.*Go ahead.*SQLite/s);
      second.child.kill("SIGTERM");
      await second.exited;
    },
  );
});
