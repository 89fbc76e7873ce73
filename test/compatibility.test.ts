import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Checkpoints } from "../src/checkpoint/checkpoints.js";
import { SCHEMA_VERSION } from "../src/db/migration-list.js";
import { AgentServer } from "../src/index.js";
import { checkCheckpoints } from "../src/sessions/check.js";
import { load } from "./compatibility/dump.js";
import { phrasesOf, textOf } from "./compatibility/harness-text.js";
import { ADA, delegate, keyedTurn, program } from "./compatibility/program.js";
import { read } from "./compatibility/readings.js";
import { editedMigrations, manifest, migrations, pinOf, releases } from "./compatibility/release.js";
import { collect, completed, KEY } from "./support/agents.js";
import { approveAll } from "./support/providers.js";
import { describeLocal } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

async function open(release) {
  const app = await program(await load(release));
  expect(await app.db.migrate()).toEqual({ version: SCHEMA_VERSION });
  const readings = release.read("readings");
  const named = (name) => readings.find((reading) => reading.name === name);
  const approve = (name) => {
    const { component, runId, value } = named(name);
    return app.components[component].continue(runId, approveAll(value.run));
  };
  return { ...app, ...app.components, readings, named, approve, last: () => app.model.requests.at(-1) };
}

const printed = (run) => completed(run).tools.at(-1).result.trim().split(/\s+/).join(" ");

test("this version has a fixture", () => {
  expect(releases().map(String), "Write it with: node scripts/record-release.mjs").toContain(manifest.version);
});

test("a released migration that is edited, moved or removed is caught, and a new one is not", () => {
  const [first, ...rest] = migrations;
  const pins = migrations.map(pinOf);
  expect(migrations).toHaveLength(SCHEMA_VERSION);
  expect(editedMigrations(pins, [...migrations, { file: "next.ts", text: "SELECT" }])).toEqual([]);
  expect(editedMigrations(pins, [{ ...first, text: `${first.text} ` }, ...rest])).toEqual([
    expect.stringMatching(/^001-runs.ts .* add a new migration/),
  ]);
  expect(editedMigrations(pins, rest)).toHaveLength(pins.length);
});

for (const release of releases()) {
  test(`the migrations of ${release} are as they were released`, () => {
    expect(editedMigrations(release.read("migrations"), migrations)).toEqual([]);
  });

  describeLocal(`what ${release} stored`, () => {
    test("reads as it did then, and every checkpoint verifies", async () => {
      const app = await open(release);
      for (const { value, ...subject } of app.readings)
        expect(await read(app, subject), JSON.stringify(subject)).toMatchObject(value);
      const checkpoints = new Checkpoints(await app.db.open(), {});
      await checkpoints.collect(new AbortController().signal);
      const stored = release.read("database").filter(({ table }) => table === "checkpoints");
      expect(await checkCheckpoints(checkpoints)).toMatchObject({ checkpoints: stored.length, problems: [] });
    });

    test("replays a member's events with the team's session, and the member's own beside it", async () => {
      const { db, team, named } = await open(release);
      const server = new AgentServer({ db, teams: [team], logger: false });
      onTestFinished(() => server.close());
      const { runId, value } = named("team");
      const url = `http://localhost/teams/team/runs/${runId}/resume`;
      const text = await (await server.fetch(new Request(url, { method: "POST" }))).text();
      const frames = Array.from(text.matchAll(/^data: (.*)$/gm), ([, data]) => JSON.parse(data));
      const nested = frames.filter(({ nested_depth }) => nested_depth > 0);
      const stored = value.events.filter(({ type }) => type === "ChildEvent");
      expect(stored).not.toEqual([]);
      expect(nested).toMatchObject(
        stored.map(({ event }) => ({ session_id: "team", child_session_id: event.sessionId })),
      );
    });

    test("goes on in Claude Code: a rewound session, its fork, a pause and a waiting run", async () => {
      const { claude, named, approve, last } = await open(release);
      const [first, options] = keyedTurn(readFileSync(join(release.dir, "seed.tar.gz")));
      expect((await claude.run(first, options)).runId).toBe(named("keyed").runId);
      await expect(claude.run("Another", options)).rejects.toMatchObject({ code: "idempotency_conflict" });

      const look = "$ cat log link outputs/report.txt docs/*; stat -c %a ready.txt";
      expect(printed(await claude.run(look, { ...ADA, sessionId: "claude" }))).toBe(
        "one seed seed ready brief uploaded 755",
      );
      expect(last().prompts).toEqual([first, look]);
      expect(printed(await claude.run("$ cat log", { ...ADA, sessionId: "fork" }))).toBe("one two");
      expect(last().prompts).toEqual([first, "$ echo two | tee -a log", "$ cat log"]);

      expect(printed(await approve("approval"))).toBe("safe risky");
      const events = await collect(claude.resume(named("approval").runId));
      expect(events.map(({ index }) => index)).toEqual([...events.keys()]);

      await collect(claude.resume(named("waiting").runId));
      expect(printed(await claude.getRun(named("waiting").runId))).toBe("seed brief");
      completed(await claude.session("claude").rewind("start"));
      expect(await claude.session("claude").read("ready.txt").text()).toBe("ready\n");

      // Claude Code is proprietary, and a fixture is public.
      const [text, phrases] = [textOf(release), phrasesOf(last())];
      expect([text.includes('"parentUuid"'), phrases.length > 200]).toEqual([true, true]);
      expect(phrases.filter((phrase) => text.includes(phrase))).toEqual([]);
      expect(text.match(new RegExp(`${KEY}|turnhold-(test|home)-|/(srv|Users|root)/\\S*`, "g"))).toBeNull();
    });

    test("goes on in Codex, from packs in a folder", async () => {
      const { codex, named, last } = await open(release);
      expect(printed(await codex.run("$ cat log", { sessionId: "codex" }))).toBe("one two");
      const before = ["codexFirst", "codexSecond"].map((name) => named(name).value.run.input);
      expect(last().prompts).toEqual([...before, "$ cat log"]);
    });

    test("keeps HOME from now on, under its old path too, in a family that has both formats", ALL_ONLY, async () => {
      const { codex, db } = await open(release);
      const coldly = async (command, sessionId) => {
        await codex.coordinator.retireComputer(sessionId);
        return printed(await codex.run(`$ ${command}`, { sessionId }));
      };
      const oldHome = release.version === "0.1.0" ? "/tmp/home" : "~";
      expect(await coldly(`echo kept > ${oldHome}/note; cat ~/note`, "codex")).toBe("kept");
      await codex.session("codex").fork({ sessionId: "later" });
      expect(await coldly(`cat ${oldHome}/note log`, "later")).toBe("kept one two");
      expect(await coldly("test -e /tmp/home || echo absent", "new")).toBe("absent");

      const [oldest] = (await codex.session("later").checkpoints()).sort((a, b) => a.createdAt - b.createdAt);
      completed(await codex.session("later").rewind(oldest.checkpointId));
      await codex.deleteSessions({ sessionId: "codex" });
      expect(await checkCheckpoints(new Checkpoints(await db.open(), {}))).toMatchObject({ problems: [] });
      expect(await coldly("test -e ~/note || echo absent", "later")).toBe("absent");
    });

    test("goes on in a model agent, a team, a workflow and stored components, and repeats nothing", async () => {
      const { helper, team, model, made, http, named, approve, last } = await open(release);
      completed(await approve("toolApproval"));
      completed(await helper.run("And now?", { sessionId: "helper" }));
      expect(last().prompts).toHaveLength(3);
      for (const text of ["The attached brief", "note did 1", "note did 2", "guarded did 3"])
        expect(last().raw).toContain(text);

      completed(await team.run(delegate("Second task"), { sessionId: "team" }));
      expect(model.requests.slice(-2).map(({ prompts }) => prompts)).toEqual([
        ["First task", "Second task"],
        [delegate("First task"), delegate("Second task")],
      ]);

      const asked = model.requests.length;
      completed(await approve("workflow"));
      expect(model.requests.slice(asked).map(({ prompts }) => prompts)).toEqual([["Draft it", "Revise it"]]);
      expect(made).toEqual(["guarded 3"]);

      const { run_id, step_requirements: waiting } = named("stored run").value;
      const answer = { session_id: "press", stream: false, step_requirements: [{ ...waiting[0], confirmed: true }] };
      expect(await http(`/workflows/press/runs/${run_id}/continue`, answer)).toMatchObject({ status: "COMPLETED" });
      expect(last().raw).toContain("Version one.");
      expect(await http("/agents/writer/runs", { message: "Hi", stream: false })).toMatchObject({
        status: "COMPLETED",
      });
      expect(last().raw).toContain("Version two.");
      expect(await http("/teams/desk/runs", { message: "Hi", stream: false })).toMatchObject({ status: "COMPLETED" });
    });
  });
}
