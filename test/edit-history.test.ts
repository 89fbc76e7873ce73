// What edits and commands are to all that knows a session's runs.
import { expect, test, vi } from "vitest";
import { openLocalSession } from "../src/cli/sessions/local.js";
import { printSession } from "../src/cli/sessions/print.js";
import { AgentFactory } from "../src/compose/factory/factory.js";
import { rebuiltRunner } from "../src/compose/factory/session.js";
import { beginEdit } from "../src/queue/edit-run.js";
import { Metrics } from "../src/server/ops/metrics.js";
import { completed, eventually, harnessAgent, sandboxed, startModel } from "./support/agents.js";
import { editorOf, SHELL_SERVICE } from "./support/edits.js";
import { startApi } from "./support/http.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { filesRig } from "./support/session-files.js";
import { ALL_ONLY } from "./support/tiers.js";

const services = { shell: SHELL_SERVICE };

async function session(options = {}) {
  const rig = await sandboxed("codex", localSandbox(), { services, ...options });
  return { ...rig, ...editorOf(rig.agent, rig.db), files: rig.agent.session("s1") };
}

async function served(script?) {
  const agent = harnessAgent("codex", { model: await startModel(script), sandbox: localSandbox(), services });
  const api = await startApi({ agents: [agent] });
  const run = async (message) =>
    (await api.post("/agents/coder/runs", { message, session_id: "s1", stream: false })).body;
  return { api, run, ...editorOf(agent, api.db), read: async (path) => (await api.get(path)).body };
}

const kindsOf = (steps) => steps.map(({ kind }) => kind);

test("edits and commands are each bounded, and push out no turn or what its diff needs", async () => {
  const { turn, session } = await filesRig({ keep: 2 });
  const kinds = ["edit", "turn", "turn", "edit", "exec", "edit", "edit", "edit", "edit"];
  for (const [at, kind] of kinds.entries()) await turn(`echo ${at} > n`, kind);
  const kept = async () => kindsOf(await session.checkpoints());
  expect(await kept()).toEqual(["edit", "turn", "turn", "edit", "exec", "edit", "edit"]);
  for (const at of [1, 2, 3]) await turn(`echo ${at} > m`, "exec");
  expect(await kept()).toEqual(["edit", "turn", "turn", "edit", "edit", "exec", "exec"]);
});

describeLocal("edits in a session's history [local]", () => {
  test("an edit is a run that is counted, but no message, no job and not the session's status", async () => {
    const { api, run, edit, read } = await served(({ prompt }) =>
      prompt.endsWith("Fail") ? { error: "quota" } : undefined,
    );
    await run("Hello");
    await run("Fail");
    const { runId } = await edit("echo 1 > a");
    const runs = await api.get("/sessions/s1/runs");
    expect([kindsOf(runs.body), runs.headers.get("x-total-count")]).toEqual([["turn", "turn", "edit"], "3"]);
    expect(runs.body.at(-1).run_index).toBeGreaterThan(3);
    const detail = await read("/sessions/s1");
    const asked = (messages) => messages.filter(({ role }) => role === "user");
    expect(asked(detail.chat_history).map(({ content }) => content)).toEqual(["Hello", "Fail"]);
    expect(asked(await read("/agents/coder/chat/s1/messages"))).toHaveLength(2);
    expect((await read("/sessions?status=ERROR")).data).toMatchObject([{ session_id: "s1", run_count: 3 }]);
    expect(kindsOf((await read("/queue/jobs")).data)).toEqual(["turn", "turn"]);
    expect((await api.post(`/queue/jobs/${runId}/requeue`)).status).toBe(404);
    const retried = await api.post(`/agents/coder/runs/${runId}/retry`, { session_id: "s1" });
    expect([retried.status, retried.body.detail]).toEqual([400, expect.stringContaining("is an edit")]);
  });

  test("one that has yet to commit is in no list", ALL_ONLY, async () => {
    const { api, run, read } = await served();
    await run("Hello");
    const queue = await api.db.queue();
    await beginEdit(queue.db, "s1", queue.settings);
    expect(kindsOf(await read("/sessions/s1/runs"))).toEqual(["turn"]);
    expect((await read("/sessions?status=COMPLETED")).data).toMatchObject([{ run_count: 1, status: "COMPLETED" }]);
    expect((await read("/queue/stats")).counts).toEqual({ completed: 1 });
  });

  test("a fork and a rewind take an edit or a command, and a fork has the commits' order", ALL_ONLY, async () => {
    const { agent, db, turn, edit, files } = await session();
    await turn("$ echo turn > a");
    const edited = await edit("echo edit > a");
    const command = completed(await files.exec("echo exec > a"));
    await turn("$ echo last > a");
    // As when the number before a waiting run's was taken.
    await db.sql("UPDATE runs SET seq = 1000 WHERE id = $1", [edited.runId]);
    const fork = await files.fork({ at: command.runId });
    const { runs } = await agent.listRuns(fork.id);
    expect(runs.map(({ kind, sessionSeq }) => `${sessionSeq} ${kind}`)).toEqual(["1 turn", "2 edit", "3 exec"]);
    expect(await fork.read("a").text()).toBe("exec\n");
    completed(await files.rewind(edited.runId));
    expect(kindsOf((await agent.listRuns("s1")).runs.filter(({ rewound }) => rewound))).toEqual(["exec", "turn"]);
    expect((await turn("$ cat a")).tools[0].result.trim()).toBe("edit");
  });

  test("onCommitted hears of each, and what they write under outputs/ is no run's output", ALL_ONLY, async () => {
    const heard = [];
    const onCommitted = async ({ kind, run, diff }) =>
      heard.push([kind, run.kind, run.outputs ?? [], (await diff().text()).match(/^\+\w+/m)?.[0]]);
    const { turn, edit, files } = await session({ onCommitted });
    await turn("Hello");
    await edit("mkdir outputs; echo one > outputs/a");
    await files.exec("echo two > outputs/b");
    await files.services.set("idle", { command: "sleep 600" });
    await turn("Hello");
    await eventually(() =>
      expect(heard.slice(1)).toEqual([
        ["edit", "edit", [], "+one"],
        ["exec", "exec", [], "+two"],
        ["edit", "service", [], undefined],
        ["turn", "turn", [], undefined],
      ]),
    );
  });

  test("an upload replaces an edit that its sender could have seen, and no other", ALL_ONLY, async () => {
    const { turn, edit, files } = await session();
    await turn("Hello");
    await edit("echo seen > a");
    completed(await files.upload([{ path: "a", content: "first" }]));
    async function* slowly() {
      await edit("echo unseen > a");
      yield Buffer.from("second");
    }
    expect((await files.upload([{ path: "a", content: slowly() }])).error.code).toBe("file_conflict");
    expect(await files.read("a").text()).toBe("unseen\n");
  });

  test("the metrics count edits apart from the attempts at other runs", ALL_ONLY, async () => {
    const { db, turn, edit } = await session();
    const metrics = new Metrics();
    (await db.queue()).observe((end) => metrics.attemptEnded(end));
    await turn("Hello");
    await edit("echo 1 > a");
    await eventually(async () => {
      const counted = (await metrics.text(0, undefined, [])).match(/^turnhold_(attempts|edits|computers)_total.*/gm);
      expect(counted.map((line) => line.replace(/^turnhold_|_total{.*}/g, ""))).toEqual([
        "attempts 1",
        "edits 1",
        "computers 1",
      ]);
    });
  });

  test("sessions show says what became of an edit and of a command", ALL_ONLY, async () => {
    const { db, turn, edit, files } = await session();
    await turn("Hello");
    await edit("echo 1 > a");
    await files.exec("exit 3");
    const history = await (await openLocalSession(db, "s1")).history({});
    const written = vi.spyOn(process.stdout, "write").mockReturnValue(true);
    printSession(history, false);
    const shown = written.mock.calls.join("");
    written.mockRestore();
    expect(shown).toMatch(/ COMPLETED .*\n.* EDITED .*\n.* EXIT 3 /);
  });

  test("a factory's session is still built after an edit", ALL_ONLY, async () => {
    const [model, sandbox] = [await startModel(), localSandbox()];
    const factory = new AgentFactory({
      id: "coder",
      sandboxes: [sandbox],
      factory: () => harnessAgent("codex", { model, sandbox, services }),
    });
    const api = await startApi({ agents: [factory] });
    await api.post("/agents/coder/runs", { message: "Hello", session_id: "s1", stream: false });
    const queue = await api.db.queue();
    await beginEdit(queue.db, "s1", queue.settings);
    expect((await rebuiltRunner(api.service, "s1"))?.component.id).toBe("coder");
  });
});
