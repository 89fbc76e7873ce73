import { expect, test } from "vitest";
import { LocalSandbox } from "../src/sandbox/local/index.js";
import { sandboxed } from "./support/agents.js";
import { databaseUrl } from "./support/database.js";
import { startNode } from "./support/processes.js";
import { describeLocal } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

describeLocal("a script", () => {
  test("stays alive for as long as it follows the log of another process's computer", ALL_ONLY, async () => {
    const { agent, db, turn } = await sandboxed("claude", new LocalSandbox());
    const command = "echo first; until [ -e go ]; do sleep 0.05; done; echo last; sleep 600";
    await agent.session("s1").services.set("talker", { command });
    const script = startNode("test/support/log-script.mjs", [databaseUrl(), db.schema]);
    await script.printed(/^first$/m);
    await turn("$ touch go");
    expect(await script.exited).toMatchObject({ code: 0, stdout: expect.stringMatching(/^last$/m), stderr: "" });
  });
});
