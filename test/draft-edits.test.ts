import { expect, test } from "vitest";
import { collect, completed, HARNESSES, sandboxed } from "./support/agents.js";
import { editorOf, SHELL_SERVICE } from "./support/edits.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const WORK = "echo draft > a.txt; rm -r gone; echo draft > ~/both; echo draft > ~/ours; echo draft > /tmp/scratch";
const READ = "cat a.txt b.txt ~/both ~/ours ~/theirs";
const MERGED = "draft\nedit\nedit\ndraft\nedit\n";
const EDIT = "echo edit > b.txt; echo edit > ~/both; echo edit > ~/theirs";

/** The first answer to "Work" does `WORK`, and the second is a refusal. Any later one reads the files. */
async function session(kind = "codex", options = {}, beforeRefusal = async () => {}) {
  const replies = [
    () => ({ shell: WORK }),
    () => beforeRefusal().then(() => ({ error: "quota" })),
    () => ({ shell: `${READ} /tmp/scratch` }),
  ];
  const script = ({ prompt }) => (prompt.endsWith("Work") ? (replies.shift()?.() ?? { text: "Done" }) : undefined);
  const rig = await sandboxed(kind, localSandbox(), { script, services: { shell: SHELL_SERVICE }, ...options });
  const draftOf = async ({ runId }) => (await rig.agent.getRun(runId)).draft;
  return { ...rig, ...editorOf(rig.agent, rig.db), draftOf, files: rig.agent.session("s1") };
}

const START = "$ echo 0 > a.txt; echo 0 > b.txt; mkdir gone; echo 0 > gone/old; echo '*.log' > .gitignore";

async function failed(kind?, options?) {
  const rig = await session(kind, options);
  const first = await rig.turn(START);
  return { ...rig, first, failure: await rig.run("Work") };
}

const DRAFT_CHANGES = [
  { path: "a.txt", change: "modified" },
  { path: "gone/old", change: "deleted" },
];

describeLocal("a draft that edits have followed [local]", () => {
  test("is kept with them, and its diff has none of them", async () => {
    const { edit, write, files, failure, draftOf, model, turn } = await failed();
    await edit(EDIT);
    expect((await draftOf(failure)).canContinue).toBe(true);
    await write("echo unsaved > c.txt");
    const kept = completed(await files.keep(failure.runId));
    expect([kept.changedFiles, await collect(files.changes({ runId: kept.runId }))]).toMatchObject([
      DRAFT_CHANGES,
      DRAFT_CHANGES,
    ]);
    expect((await turn(`$ ${READ} c.txt`)).tools[0].result.trim()).toBe(`${MERGED}unsaved`);
    expect(model.requests.at(-1).prompts[1]).toContain("Work");
    expect((await draftOf(failure)).canContinue).toBe(false);
  });

  test.for(HARNESSES)("is retried by %s with them, and with its own /tmp", onceOn("claude"), async (kind) => {
    const { edit, agent, failure } = await failed(kind);
    await edit(`${EDIT}; echo edit > /tmp/scratch`);
    const run = completed(await agent.retry(failure.runId));
    expect([run.tools.at(-1).result.trim(), run.changedFiles]).toEqual([`${MERGED}draft`, DRAFT_CHANGES]);
  });

  test("is blocked by one that changed its paths, until that is undone", async () => {
    const { edit, agent, files, failure, draftOf } = await failed();
    await edit("echo edit > a.txt; echo new > gone/new.log");
    expect(await draftOf(failure)).toMatchObject({ canContinue: false, conflicts: ["a.txt", "gone/new.log"] });
    const refusal = { code: "session_moved_on", message: expect.stringContaining('"a.txt", "gone/new.log"') };
    await expect(files.keep(failure.runId)).rejects.toMatchObject(refusal);
    await expect(agent.retry(failure.runId)).rejects.toMatchObject(refusal);
    await edit("echo 0 > a.txt; rm gone/new.log");
    expect(completed(await files.keep(failure.runId)).changedFiles).toEqual(DRAFT_CHANGES);
  });

  test("is not kept over a conflict that was yet to be committed", ALL_ONLY, async () => {
    const { write, files, failure } = await failed();
    await write("echo edit > a.txt");
    const { error } = await files.keep(failure.runId).catch((thrown) => ({ error: thrown }));
    expect([error.code, await files.read("a.txt").text()]).toEqual(["session_moved_on", "edit\n"]);
  });

  test("outlasts the retention of its parent and of the edits between", ALL_ONLY, async () => {
    const { edit, turn, run, files } = await session("codex", { checkpoints: { keep: 1 } });
    await turn(START);
    await edit("echo parent > p.txt");
    const failure = await run("Work");
    for (const line of ["echo 1 > b.txt", "echo 2 > b.txt", EDIT]) await edit(line);
    expect((await files.checkpoints()).map(({ kind }) => kind)).toEqual(["turn", "edit", "edit"]);
    expect(completed(await files.keep(failure.runId)).changedFiles).toEqual(DRAFT_CHANGES);
    expect((await turn(`$ ${READ} p.txt`)).tools[0].result.trim()).toBe(`${MERGED}parent`);
  });

  test("is blocked by an upload and the edits after that, until a rewind to before it", ALL_ONLY, async () => {
    const { edit, files, failure, draftOf, turn } = await failed();
    const { runId } = await edit(EDIT);
    completed(await files.upload([{ path: "up.txt", content: "up" }]));
    await edit("echo later > c.txt");
    expect((await draftOf(failure)).canContinue).toBe(false);
    completed(await files.rewind(runId));
    completed(await files.keep(failure.runId));
    expect((await turn(`$ ${READ}; ls`)).tools[0].result.trim()).toBe(`${MERGED}a.txt\nb.txt`);
  });

  test("is kept in a fork, and that is forked in its turn", ALL_ONLY, async () => {
    const { agent, db, turn, files } = await session();
    await turn(START);
    const fork = await files.fork();
    const failure = await agent.run("Work", { sessionId: fork.id });
    await editorOf(agent, db, fork.id).edit(EDIT);
    completed(await fork.keep(failure.runId));
    const { id: sessionId } = await fork.fork();
    for (const { id } of [files, fork]) await agent.deleteSessions({ sessionId: id });
    expect(completed(await agent.run(`$ ${READ}`, { sessionId })).tools[0].result.trim()).toBe(MERGED.trim());
  });

  test("is kept though it is of a first turn, and leaves no pack behind its session", ALL_ONLY, async () => {
    const { run, edit, files, turn, db } = await session();
    const failure = await run("Work");
    await edit(EDIT);
    completed(await files.keep(failure.runId));
    expect((await turn(`$ ${READ}`)).tools[0].result.trim()).toBe(MERGED.trim());
    expect(await db.sql("SELECT DISTINCT family FROM packs")).toHaveLength(1);
  });

  test("goes on with a command's changes and a service's declaration", ALL_ONLY, async () => {
    const { files, failure, turn } = await failed();
    completed(await files.exec(EDIT));
    await files.services.set("idle", { command: "sleep 600" });
    completed(await files.keep(failure.runId));
    expect((await turn(`$ ${READ}`)).tools[0].result.trim()).toBe(MERGED.trim());
    expect((await files.services.list()).map(({ name }) => name).sort()).toEqual(["idle", "shell"]);
  });

  test("is what an unread steer goes on from, after a command that was queued before it", ALL_ONLY, async () => {
    const rig = await session("codex", {}, async () => {
      const [{ runId }] = (await rig.agent.listRuns("s1", { status: "RUNNING" })).runs;
      void rig.files.exec(EDIT);
      await expect.poll(async () => (await rig.agent.listRuns("s1")).total).toBe(3);
      await rig.agent.steer(runId, `$ ${READ}`);
    });
    await rig.turn(START);
    const { followedBy } = await rig.run("Work");
    await collect(rig.agent.resume(followedBy));
    expect(completed(await rig.agent.getRun(followedBy)).tools[0].result.trim()).toBe(MERGED.trim());
  });
});
