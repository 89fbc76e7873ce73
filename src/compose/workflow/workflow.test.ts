import { expect, test } from "vitest";
import { z } from "zod";
import { collect, completed, eventually, gate, newDb, untilAborted } from "../../../test/support/agents.js";
import { answerAll, flow, member, outlineOf, serving } from "../../../test/support/children.js";
import { startApi } from "../../../test/support/http.js";
import { ALL_ONLY } from "../../../test/support/tiers.js";

test("steps run in sequence, in parallel, by condition and in a loop, each given what came before", async () => {
  const coder = member("coder");
  const workflow = flow(
    [
      { name: "write", run: coder },
      { name: "notify", run: () => {} },
      {
        name: "checks",
        parallel: [
          { name: "lint", run: ({ previous }) => `lint\0${previous.content}` },
          { name: "group", steps: [{ name: "alone", run: ({ steps }) => Object.keys(steps) }] },
        ],
      },
      { name: "never", if: () => false, steps: [{ name: "skipped", run: () => "no" }] },
      {
        name: "fix",
        loop: [{ name: "again", run: coder, input: ({ iteration }) => `round ${iteration}` }],
        until: ({ step }) => step("again").content.includes("2"),
        maxIterations: 5,
      },
      { name: "apart", run: coder, input: "apart", session: "other" },
      {
        name: "choose",
        if: ({ step }) => !step("fix").met,
        steps: [{ name: "bad", run: () => "no" }],
        else: [{ name: "sum", run: ({ step, userId }) => ({ seen: step("alone").output, userId, at: new Date(0) }) }],
      },
    ],
    { db: newDb(), outputSchema: z.object({ seen: z.array(z.string()), userId: z.string(), at: z.string() }) },
  );
  const options = { sessionId: "s", userId: "ann", metadata: { team: 7 } };
  const run = completed(await workflow.run("go", { ...options, files: [{ name: "a.txt", content: "A" }] }));
  expect(run).toMatchObject({ componentType: "workflow", componentId: "flow", usage: { inputTokens: 12 } });
  expect(run.output).toEqual({ seen: ["write", "notify"], userId: "ann", at: new Date(0).toISOString() });
  const steps = Object.fromEntries(run.steps.map((step) => [step.id, step]));
  expect(steps.checks.content).toBe('## lint\n\nlint\0coder(go)\n\n## group\n\n["write","notify"]');
  expect(steps.never).toMatchObject({ met: false, content: steps.checks.content });
  expect(Object.keys(steps).filter((id) => /^fix|^choose/.test(id))).toEqual(
    "fix/1/again fix/1 fix/2/again fix/2 fix choose/sum choose".split(" "),
  );
  expect(run.children.map(({ runId, step }) => [runId, step.id])).toEqual(
    ["write", "fix/1/again", "fix/2/again", "apart"].map((id) => [steps[id].runId, id]),
  );
  expect(coder.turns.map(({ attachments }) => attachments.length)).toEqual([1, 0, 0, 0]);
  expect(coder.turns[0]).toMatchObject({ userId: "ann", metadata: { team: 7 } });

  await workflow.run("go", options);
  await workflow.run("go", { userId: "ann" });
  const sessions = coder.turns.map(({ sessionId }) => sessionId);
  expect(sessions.map((id) => sessions.indexOf(id))).toEqual([0, 0, 0, 3, 0, 0, 0, 3, 8, 8, 8, 11]);
});

test("a run that is continued elsewhere repeats no step, decision or event, and a denial cancels it", async () => {
  const calls = [];
  const build = (db) => {
    const note = (name, value) => () => calls.push(name) && value;
    const round = [
      { name: "work", run: note("work", "done") },
      { name: "ok", approval: ({ iteration }) => `Round ${iteration}?`, onDenied: "continue" },
    ];
    const until = ({ step }) => calls.push("until") && step("ok").approved;
    return flow(
      [
        { name: "first", steps: [{ name: "early", run: note("early", { n: 1 }) }] },
        {
          name: "once",
          if: () => !calls.includes("work"),
          steps: [{ name: "retry", loop: round, until, maxIterations: 3 }],
        },
        { name: "ship", approval: ({ step, previous }) => `${step("early").output.n} ${previous.content}?` },
        { name: "late", run: note("late", "no") },
      ],
      { db },
    );
  };
  const db = newDb();
  const [here, there] = [build(db), build(newDb({ schema: db.schema }))];
  let run = await here.run("go");
  const asked = [];
  for (const [workflow, approved] of [
    [there, false],
    [here, true],
    [there, false],
  ]) {
    asked.push(...run.pendingApprovals.map(({ id, args }) => `${id} ${args.message}`));
    run = await workflow.continue(run.runId, answerAll(run, approved));
  }
  expect(asked).toEqual(["once/retry/1/ok Round 1?", "once/retry/2/ok Round 2?", "ship 1 done?"]);
  expect(calls).toEqual(["early", "work", "until", "work", "until"]);
  expect([run.status, run.steps.at(-1)]).toMatchObject(["CANCELLED", { id: "ship", approved: false }]);
  const events = outlineOf(await collect(here.resume(run.runId))).filter((it) => it.startsWith("Step"));
  expect(events).toEqual([...new Set(events)]);
  expect(events.filter((it) => it.startsWith("StepCompleted"))).toEqual(
    run.steps.map(({ id }) => `StepCompleted ${id}`),
  );
});

test.each(["own", "inner"])(
  "a denial of the step %s cancels every workflow around it as paused, and nothing approved with it begins",
  async (denied) => {
    const [began, coder] = [[], member("coder")];
    const gated = (name) => [
      { name, approval: "Go?" },
      { name: `after ${name}`, run: () => began.push(name) },
    ];
    const middle = flow([{ name: "deeper", run: flow(gated("inner"), { id: "inmost" }) }], { id: "middle" });
    const parallel = [
      { name: "first", steps: gated("beside") },
      { name: "live", run: coder, input: "ask" },
      { name: "nested", run: middle },
      { name: "last", steps: gated("own") },
    ];
    const workflow = flow([{ name: "all", parallel }], { db: newDb() });
    const { runId, pendingApprovals } = await workflow.run("go");
    const answers = pendingApprovals.map(({ id, name }) => ({ callId: id, approved: name !== denied, note: "\0" }));
    const run = await workflow.continue(runId, answers);
    const family = (it) => [it, ...(it.children ?? []).flatMap(family)];
    const endings = family(run).map(({ status, cancellationStage }) => `${status} ${cancellationStage}`);
    expect({ endings, began }).toEqual({ endings: Array(4).fill("CANCELLED PAUSED"), began: [] });
    expect(run.approvals).toEqual(answers);
    expect(family(run).flatMap(({ steps = [] }) => steps)).toMatchObject([
      { name: denied, content: "go", approved: false, note: "\0" },
    ]);
    expect(outlineOf(await collect(workflow.resume(runId))).slice(-3)).toEqual(
      denied === "own"
        ? ["RunContinued", "StepCompleted all/last/own", "RunCancelled"]
        : ["RunPaused", "RunContinued", "RunCancelled"],
    );
    await coder.stopped;
  },
);

test("a denial over HTTP streams the run's end", async () => {
  const api = await startApi({ workflows: [flow([{ name: "ok", approval: "Go?" }])] });
  const paused = await collect((await api.post("/workflows/flow/runs", { message: "go" })).frames);
  const { run_id, session_id, step_requirements } = paused.at(-1);
  const answer = { session_id, step_requirements: JSON.stringify([{ ...step_requirements[0], confirmed: false }]) };
  expect(await collect((await api.post(`/workflows/flow/runs/${run_id}/continue`, answer)).frames)).toMatchObject([
    { event: "StepContinued", event_index: paused.length },
    { event: "StepCompleted" },
    { event: "WorkflowCancelled", cancellation_stage: "PAUSED" },
  ]);
});

test("a denial also cancels a run that was asked before its step was changed to cancel", async () => {
  const db = newDb();
  const paused = await flow([{ name: "ok", approval: "Go?", onDenied: "continue" }], { db }).run("go");
  const changed = flow([{ name: "ok", approval: "Go?" }], { db: newDb({ schema: db.schema }) });
  expect((await changed.continue(paused.runId, answerAll(paused, false))).status).toBe("CANCELLED");
});

test("a step that fails stops those beside it and is named; maxAttempts calls a function again, and not a child", async () => {
  const [slow, broken, stopped] = [member("slow"), member("broken"), gate()];
  let calls = 0;
  const workflow = flow(
    [
      { name: "flaky", run: () => (++calls === 1 ? 1n : "fine") },
      {
        name: "all",
        parallel: [
          { name: "slow", run: slow, input: "hold" },
          { name: "waiting", run: ({ signal }) => untilAborted(signal).finally(stopped.open) },
          { name: "broken", run: broken, input: () => slow.held.then(() => "fail") },
        ],
      },
    ],
    { db: newDb({ queue: { maxAttempts: 3, retryDelaySeconds: 0 } }) },
  );
  broken.runTurn = () => Promise.reject(new Error("It broke"));
  const events = await collect(workflow.stream("go"));
  await Promise.all([stopped.opened, slow.stopped]);
  expect(events.filter(({ type }) => type === "StepError").map(({ error }) => error.message)).toEqual([
    expect.stringMatching(/^Step "flaky" failed: what it returned cannot be stored/),
    'Step "all/broken" failed: the run of agent "broken" failed with harness_failed. It broke',
  ]);
  expect(outlineOf(events).slice(-2)).toEqual(["slow.RunCancelled", "RunError"]);
  expect(await workflow.getRun(events[0].runId)).toMatchObject({
    attempts: 2,
    error: { code: "step_failed" },
    steps: [{ id: "flaky" }],
    children: [{ status: "CANCELLED" }, { status: "ERROR", attempts: 3 }],
  });
});

test.each([
  [false, { status: "ERROR", error: { code: "lease_lost" } }, ["before", "within"]],
  [true, { status: "COMPLETED" }, ["before", "within", "within"]],
])("a run that loses its process within a function (repeatable: %s)", async (repeatable, outcome, expected) => {
  const calls = [];
  const within = ({ signal }) => calls.push("within") === 2 && untilAborted(signal);
  const build = () =>
    flow([
      { name: "before", run: () => calls.push("before") },
      { name: "within", run: within, repeatable },
    ]);
  const workflow = build();
  const { service, db } = await serving(workflow, { stopTimeoutSeconds: 0 });
  const run = await workflow.submit("go");
  await eventually(() => expect(calls).toHaveLength(2));
  await service.drain();
  expect(await (await serving(build(), { schema: db.schema })).rested(run)).toMatchObject(outcome);
  expect(calls).toEqual(expected);
});

test("results that multiply as they are handed on fail the run before they fill the memory", ALL_ONLY, async () => {
  const parallel = Array.from({ length: 12 }, (_, n) => ({ name: `notify ${n}`, run: () => {} }));
  const loop = [{ name: "all", parallel }];
  const run = await flow([{ name: "rounds", loop, maxIterations: 100 }], { db: newDb() }).run("x".repeat(500_000));
  expect(run.error).toMatchObject({ code: "step_failed", message: expect.stringContaining("32 MiB in all") });
});

test("a bad definition is refused, with the place and the remedy", () => {
  const ok = { name: "a", run() {} };
  for (const [steps, message] of [
    [[], "at least one step"],
    [[member("bare")], "steps.0 is not a step"],
    [[ok, { name: "b", parallel: [ok] }], 'steps.1.parallel.0: two steps have the name "a"'],
    [[{ name: "a/b", run() {} }], 'must not contain "/"'],
    [[{ name: "a", run: {} }], "run: must be a function, or an agent"],
    [[{ ...ok, input: "x" }], "input"],
    [[{ name: "l", loop: [ok] }], "maxIterations: must be a whole number"],
    [[{ name: "c", if: true, steps: [ok] }], "if: must be a function"],
  ]) {
    expect(() => flow(steps)).toThrow(message);
  }
  expect(() => flow([ok], { sandbox: {} })).toThrow("sandbox");
});
