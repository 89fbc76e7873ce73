import { expect, test } from "vitest";
import { collect, completed, gate, HARNESSES, sandboxed, usageOf } from "./support/agents.js";
import { rowCounts } from "./support/checkpoint-host.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

const add = (word) => `$ mkdir -p outputs; echo ${word} | tee -a log > outputs/${word}`;
const READ = "$ cat log | xargs";
const answer = (run) => run.tools[0].result.trim();

describeLocal("going back", () => {
  test.each(HARNESSES)(
    "a %s fork has the files, conversation and runs of its turn, and outlives its parent",
    async (kind) => {
      const { agent, db, model, turn } = await sandboxed(kind, localSandbox());
      const parent = agent.session("s1", { userId: "ada" });
      const runs = [];
      for (const word of ["one", "two", "three", "four"])
        runs.push(await turn(add(word), { userId: "ada", metadata: { nul: "\0" } }));
      const stored = async () => (await rowCounts(await db.open())).pack_bytes;
      const [before, packs] = [await parent.checkpoints(), await stored()];

      const fork = await parent.fork({ at: runs[1].runId, sessionId: "f" });
      expect([await parent.checkpoints(), await stored()]).toEqual([before, packs]);
      await expect(parent.fork({ sessionId: "f" })).rejects.toMatchObject({ code: "session_exists" });
      await expect(agent.session("s1", { userId: "bob" }).fork()).rejects.toMatchObject({ code: "session_not_found" });
      expect(answer(await turn(READ, { userId: "ada" }))).toBe("one two three four");
      await agent.deleteSessions({ sessionId: "s1" });

      const [one, two] = await fork.checkpoints();
      expect(await agent.getRun(two.runId)).toMatchObject({
        sessionId: "f",
        sessionSeq: 2,
        input: add("two"),
        changedFileCount: 2,
        usage: usageOf([]),
        metadata: {
          nul: "\0",
          forkedFrom: { sessionId: "s1", runId: runs[1].runId },
          sandbox: { checkpointId: two.checkpointId },
        },
      });
      expect(await fork.diff({ runId: two.runId, path: "log" }).text()).toMatch(/ one\n\+two\n$/);
      expect(await fork.readOutput(one.runId, "outputs/one").text()).toBe("one\n");
      const asked = model.requests.length;
      const next = await turn(READ, { sessionId: "f", userId: "ada" });
      expect([answer(next), next.sessionSeq, next.usage]).toEqual(["one two", 3, usageOf(model.requests.slice(asked))]);
      expect(model.requests.at(-1).prompts).toEqual([add("one"), add("two"), READ]);

      completed(await fork.rewind(one.runId));
      expect(answer(await turn(READ, { sessionId: "f", userId: "ada" }))).toBe("one");
      expect(model.requests.at(-1).prompts).toEqual([add("one"), READ]);
      await agent.deleteSessions({ sessionId: "f" });
      expect(await stored()).toBe(0);
    },
  );

  test("a rewind waits its turn, flags what it undoes, and can go forwards or to the start", async () => {
    const [held, released] = [gate(), gate()];
    const script = async ({ prompt }) => {
      if (prompt !== "hold") return;
      held.open();
      await released.opened;
    };
    const { agent, model, turn, db } = await sandboxed("claude", localSandbox(), { script, checkpoints: { keep: 4 } });
    const session = agent.session("s1");
    const flags = async () =>
      (await db.sql("SELECT rewound FROM runs WHERE session_id = 's1' ORDER BY seq"))
        .map(({ rewound }) => +rewound)
        .join("");
    const one = await turn(add("one"), { workspace: { setup: "echo zero >> log" } });
    const two = await turn(add("two"));
    const slow = turn("hold");
    await held.opened;
    const queued = await session.queueRewind(one.runId, { idempotencyKey: "k" }, false);
    expect(queued).toMatchObject({ status: "PENDING", waitingOn: expect.any(String) });
    released.open();
    expect(await session.rewind(one.runId, { idempotencyKey: "k" })).toMatchObject({
      runId: queued.runId,
      kind: "rewind",
      status: "COMPLETED",
      changedFiles: [
        { path: "log", change: "modified" },
        { path: "outputs/two", change: "deleted" },
      ],
    });
    expect([await flags(), (await agent.getRun(two.runId)).rewound]).toEqual(["0110", true]);

    // Its warm computer held this very checkpoint.
    completed(await session.rewind((await slow).runId));
    const forward = await turn(READ);
    expect([answer(forward), forward.metadata.sandbox.resumed, await flags()]).toEqual([
      "zero one two",
      false,
      "000000",
    ]);

    completed(await session.rewind(one.runId));
    const branch = await turn(add("other"));
    expect(
      (await session.checkpoints()).map(({ kind, runId, current, rewound }) => [runId ?? kind, current, rewound]),
    ).toEqual([
      ["setup", false, false],
      [one.runId, false, false],
      [(await slow).runId, false, true],
      [forward.runId, false, true],
      [branch.runId, true, false],
    ]);
    await expect(session.rewind(two.runId)).rejects.toMatchObject({ code: "checkpoint_not_found" });
    const copied = await (await session.fork({ at: forward.runId })).outputs();
    expect(copied.map(({ path }) => path)).toEqual(["outputs/one", "outputs/two"]);

    completed(await session.rewind("start"));
    expect([answer(await turn(READ)), model.requests.at(-1).prompts, await flags()]).toEqual([
      "zero",
      [READ],
      "1110010100",
    ]);
  });

  test(
    "a session with no workspace goes back to nothing, and a paused turn's changes are all on its run",
    ALL_ONLY,
    async () => {
      const requireApproval = ({ args }) => args.command === "touch b";
      const script = ({ prompt, toolResults }) =>
        prompt === "both"
          ? [{ shell: "touch a" }, { shell: "touch b" }, { text: "Done" }][toolResults.length]
          : undefined;
      const { agent, run, turn, model } = await sandboxed("claude", localSandbox(), { script, requireApproval });
      const session = agent.session("s1");
      const upload = completed(await session.upload([{ path: "outputs/given", content: "x" }]));
      expect([upload.changedFileCount, upload.outputs]).toEqual([1, undefined]);
      const { runId, pendingApprovals } = await run("both");
      expect(await session.checkpoints()).toMatchObject([{ kind: "upload", current: true }]);
      const { changedFiles } = completed(
        await agent.continue(runId, [{ callId: pendingApprovals[0].id, approved: true }]),
      );
      expect(changedFiles.map(({ path }) => path)).toEqual(["a", "b"]);

      completed(await session.rewind("start"));
      expect(await collect(session.list())).toEqual([]);
      await turn("$ touch c");
      expect(model.requests.at(-1).prompts).toEqual(["$ touch c"]);
      expect(await collect(session.changes({ from: runId, path: "c" }))).toEqual([{ path: "c", change: "added" }]);
    },
  );
});
