import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { packageDir } from "../src/core/folders.js";
import { collect, eventually, KEY, newDb, startModel } from "./support/agents.js";
import { databaseUrl } from "./support/database.js";
import { eventsOf, post, startServe } from "./support/replicas.js";
import { describeDocker, dockerSandbox, testEngine } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

describeDocker("with Claude Code and Codex in Docker", () => {
  test(
    "Claude writes code, a person approves after the server was killed, and Codex reviews the diff",
    ALL_ONLY,
    async () => {
      const [db, model] = [newDb(), await startModel()];
      const { namespace } = await db.open();
      const computers = () => dockerSandbox().list(namespace);
      onTestFinished(async () => {
        for (const { id } of await computers()) await dockerSandbox().destroy(id);
      });
      const PLAN = JSON.stringify({
        db: { url: databaseUrl(), schema: db.schema, poolSize: 3 },
        docker: testEngine(),
        claude: { apiKey: KEY, baseUrl: model.anthropicUrl },
        codex: { apiKey: KEY, baseUrl: model.openaiUrl },
      });
      const serve = () => startServe(["serve", join(packageDir(), "test/support/workflow-config.mjs")], { PLAN });
      const stream = async (server, path, fields) =>
        collect(eventsOf(await post(`${server.url}/workflows/ship/runs${path}`, { session_id: "s", ...fields })));

      const first = await serve();
      const events = await stream(first, "", { message: "$ echo 'export const answer = 42;' > answer.js" });
      expect(events.at(-1)).toMatchObject({ event: "WorkflowPaused", step_requirements: [{ step_id: "approve" }] });
      const { run_id } = events[0];
      const written = model.requests.length;
      first.child.kill("SIGKILL");
      await first.exited;

      const second = await serve();
      const step_requirements = JSON.stringify([{ step_id: "approve", confirmed: true }]);
      events.push(...(await stream(second, `/${run_id}/continue`, { step_requirements })));
      // Codex waits alive for leave to run its command, and the workflow with it.
      expect(events.at(-1).step_requirements).toMatchObject([{ step_id: "review", executor_id: "reviewer" }]);
      const tools = JSON.stringify(events.at(-1).tools.map((tool) => ({ ...tool, confirmed: true })));
      events.push(...(await stream(second, `/${run_id}/continue`, { tools })));

      expect(events.at(-1)).toMatchObject({ event: "WorkflowCompleted", content: expect.stringContaining("reviewed") });
      expect(events.map(({ event_index }) => event_index)).toEqual([...events.keys()]);
      expect(events.filter(({ event }) => event === "RunStarted").map((it) => it.agent_id)).toEqual([
        "coder",
        "reviewer",
      ]);
      const later = model.requests.slice(written);
      expect(new Set(later.map(({ api }) => api))).toEqual(new Set(["responses"]));
      expect(later[0].prompt).toContain("+++ b/answer.js\n@@ -0,0 +1 @@\n+export const answer = 42;");

      const { step_session_id } = events.at(-1).step_results[0];
      const file = `${second.url}/filesystem/content?path=answer.js&session_id=${step_session_id}`;
      expect((await (await fetch(file)).json()).content).toContain("42");
      const rewind = { method: "POST", headers: { "content-type": "application/json" }, body: '{"to": "start"}' };
      const rewound = await fetch(`${second.url}/sessions/${step_session_id}/rewind`, rewind);
      expect(await rewound.json()).toMatchObject({ kind: "rewind", status: "COMPLETED" });
      expect((await fetch(file)).status).toBe(404);
      await fetch(`${second.url}/sessions/s`, { method: "DELETE" });
      await eventually(async () => expect(await computers()).toEqual([]));
      expect(await db.sql("SELECT FROM sessions UNION ALL SELECT FROM checkpoints")).toEqual([]);
    },
  );
});
