import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, vi } from "vitest";
import { GuestClient } from "../../src/sandbox/guest-client.js";
import { completed, scratchDir } from "../support/agents.js";
import { tarOf } from "../support/archives.js";
import { newSchemaName } from "../support/database.js";
import { dump } from "./dump.js";
import { ADA, delegate, keyedTurn, program } from "./program.js";
import { read } from "./readings.js";

function stripBeforeEachCapture() {
  const { capture } = GuestClient.prototype;
  const stdin = readFileSync(new URL("strip-transcripts.mjs", import.meta.url), "base64");
  vi.spyOn(GuestClient.prototype, "capture").mockImplementation(async function* (...args) {
    const reply = await this.exec({ argv: ["node", "--input-type=module"], stdin, maxOutputBytes: 2 ** 20 });
    expect(reply, atob(reply.stderr)).toMatchObject({ exitCode: 0 });
    yield* capture.apply(this, args);
  });
}

function paused(run) {
  expect({ status: run.status, error: run.error }).toEqual({ status: "PAUSED", error: undefined });
  return run;
}

async function useHarnesses({ claude, codex }, archive) {
  const session = claude.session("claude", ADA);
  const keyed = completed(await claude.run(...keyedTurn(archive)));
  const second = completed(await claude.run("$ echo two | tee -a log", { ...ADA, sessionId: "claude" }));
  await session.fork({ at: second.runId, sessionId: "fork" });
  const rewind = completed(await session.rewind(keyed.runId));
  const upload = completed(await session.upload([{ path: "docs/é.txt", content: Buffer.from("uploaded\n") }]));
  const inFolder = { sessionId: "codex" };
  const brief = [{ name: "brief.txt", content: Buffer.from("brief\n") }];
  return {
    keyed,
    second,
    rewind,
    upload,
    approval: paused(await claude.run("$ echo safe | tee log\n$ echo risky >> log; cat log", { sessionId: "paused" })),
    codexFirst: completed(await codex.run("$ mkdir outputs; echo one | tee log > outputs/one.txt", inFolder)),
    codexSecond: completed(await codex.run("$ echo two >> log", inFolder)),
    waiting: await claude.submit("$ cat seed.txt .turnhold/uploads/*/brief.txt", {
      sessionId: "waiting",
      workspace: { archive },
      files: brief,
    }),
  };
}

async function useModels({ helper, team, workflow }) {
  const files = [{ name: "brief.txt", content: Buffer.from("The attached brief") }];
  return {
    history: completed(await helper.run('@ note {"n": 1}', { sessionId: "helper", files })),
    toolApproval: paused(await helper.run('@ note {"n": 2}\n@ guarded {"n": 3}', { sessionId: "helper" })),
    cancelled: await helper.cancel((await helper.submit("Never mind", { sessionId: "cancelled" })).runId),
    team: completed(await team.run(delegate("First task"), { sessionId: "team" })),
    workflow: paused(await workflow.run("Draft it", { sessionId: "workflow" })),
  };
}

async function storeComponents(http) {
  const store = (component_type, name, config) =>
    http("/components", { component_type, name, config, stage: "published" });
  await store("agent", "writer", { model: "llm", instructions: "Version one." });
  await store("team", "desk", { model: "llm", members: [{ agent_id: "writer" }] });
  const steps = [
    { name: "ask", approval: "Write {{input}}?" },
    { name: "write", agent_id: "writer", input: "Write {{input}}" },
  ];
  await store("workflow", "press", { steps });
  const run = await http("/workflows/press/runs", { message: "a note", session_id: "press", stream: false });
  expect(run.status).toBe("PAUSED");
  await http("/components/writer/configs", {
    config: { model: "llm", instructions: "Version two." },
    stage: "published",
  });
  await http("/components/writer/configs", { config: { model: "llm", instructions: "A draft." } });
  return [
    { name: "stored run", path: `/workflows/press/runs/${run.run_id}?session_id=press` },
    ...["", "/writer/configs", "/desk/configs", "/press/configs"].map((end) => ({ path: `/components${end}` })),
  ];
}

export async function writeFixture(release) {
  stripBeforeEachCapture();
  const place = { schema: newSchemaName(), packsDir: scratchDir() };
  const app = await program(place);
  const archive = await tarOf([{ name: "seed.txt", content: "seed\n", mtime: new Date(0) }]);
  const runs = { ...(await useHarnesses(app.components, archive)), ...(await useModels(app.components)) };
  const subjects = [
    ...Object.entries(runs).map(([name, { componentId, runId }]) => ({ name, component: componentId, runId })),
    { component: "claude", sessionId: "claude" },
    { component: "claude", sessionId: "fork" },
    { component: "codex", sessionId: "codex" },
    ...(await storeComponents(app.http)),
  ];
  for (const subject of subjects) subject.value = await read(app, subject);
  await app.server.close();
  await app.db.close();
  release.write("readings", subjects);
  writeFileSync(join(release.dir, "seed.tar.gz"), archive);
  await dump(place.schema, place.packsDir, release);
}
