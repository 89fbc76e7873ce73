import { expect, test } from "vitest";
import { collect, completed, functionAgent, newDb, startModel, usageOf } from "../../../test/support/agents.js";
import { approveAll, languageModel, notingTool } from "../../../test/support/providers.js";
import { Agent } from "../../agents/model/agent.js";
import { Workflow } from "../workflow/workflow.js";
import { Team } from "./team.js";

const task = (member_id, text, more?) => ({
  tool: "delegate_task_to_member",
  args: { member_id, task: text, ...more },
});
const line = (...args) => `@ delegate_task_to_member ${JSON.stringify(task(...args).args)}`;
const s = { sessionId: "s" };

/** A leader's first reply to each of the `plans`, and the default script for all else. */
async function start(plans = {}, more?) {
  const scripted = await startModel((request) => {
    const { prompt, toolResults } = request;
    if (!plans[prompt]) return more?.(request);
    return toolResults.length === 0
      ? { parallel: plans[prompt] }
      : (more?.(request) ?? { text: toolResults.join("|") });
  });
  const queue = { maxConcurrency: 1 };
  const db = newDb({ queue });
  const replica = () => newDb({ schema: db.schema, queue });
  return { scripted, db, replica, on: { model: languageModel("google", scripted), modelRetries: 0 } };
}

test("with one slot a leader delegates in parallel and to a team, and each member keeps a session of its own", async () => {
  const { scripted, db, on } = await start({
    go: [task("a", "one"), task("a", "two"), task("inner", line("b", "deep"))],
  });
  const a = new Agent({ id: "a", description: "Counts things", ...on });
  const inner = new Team({ id: "inner", members: [new Agent({ id: "b", ...on })], ...on });
  const team = new Team({ id: "t", db, members: [a, inner], ...on });

  const events = await collect(team.stream("go", s));
  const run = completed(await team.getRun(events[0].runId));
  expect(run.content).toMatch(/turn 1. You said: one\|.*turn 2. You said: two\|.*\n.*turn 1. You said: deep$/);
  expect(run.children.map(({ componentId }) => componentId).sort()).toEqual(["a", "a", "inner"]);
  expect(run.usage).toEqual(usageOf(scripted.requests));
  expect(scripted.requests[0].raw).toContain("Counts things");
  const relayed = events.filter(({ event }) => event?.type === "RunCompleted");
  expect(relayed.map(({ event }) => event.componentId).sort()).toEqual(["a", "a", "b", "inner"]);

  expect((await team.run(line("a", "three"), s)).content).toContain("turn 3. You said: three");
  expect(scripted.requests.at(-1).prompts[0]).toBe("go");
  expect((await team.run(line("a", "other"))).content).toContain("turn 1. You said: other");
});

test("members' pauses and the leader's own are one pause, and neither a continue nor a retry repeats anything", async () => {
  const made = [];
  const faults = [{ status: 500 }];
  const twice = '@ pay {"n":1}\n@ pay {"n":2}';
  const plan = [task("inner", line("payer", twice)), task("quick", "q"), { tool: "sign", args: { n: 9 } }];
  const { scripted, db, replica, on } = await start({ go: plan }, ({ prompt }) =>
    prompt === "go" ? faults.shift() : undefined,
  );
  const teamOn = (db) => {
    const payer = new Agent({ id: "payer", tools: [notingTool("pay", made)], requireApproval: true, ...on });
    const members = [new Team({ id: "inner", members: [payer], ...on }), new Agent({ id: "quick", ...on })];
    const tools = [notingTool("sign", made, { requireApproval: true })];
    return new Team({ id: "t", db, members, tools, retries: 1, delayBetweenRetries: 0, ...on });
  };
  const first = await teamOn(db).run("go", s);
  expect([first.status, first.pendingApprovals.map(({ name }) => name).sort()]).toEqual(["PAUSED", ["pay", "sign"]]);
  const second = await teamOn(replica()).continue(first.runId, approveAll(first));
  expect([second.pendingApprovals, made.sort()]).toMatchObject([[{ args: { n: 2 } }], ["pay 1", "sign 9"]]);

  const denied = [{ callId: second.pendingApprovals[0].id, approved: false }];
  const run = completed(await teamOn(db).continue(first.runId, denied));
  expect(run.content).toMatch(/pay did 1\nThe user denied.*\|.*You said: q\|sign did 9$/);
  expect([made.length, run.tools.length]).toEqual([2, 3]);
  const asked = (prompt) => scripted.requests.filter((it) => it.prompt === prompt).map((it) => it.toolResults.length);
  expect([asked("go"), asked("q"), asked(twice)]).toEqual([[0, 3, 3], [0], [0, 1, 2]]);
  expect(run.usage).toEqual(usageOf(scripted.requests));
});

test("a task behind a paused one for the same member waits for it, and a delegation can itself need approval", async () => {
  const made = [];
  const { db, on } = await start({ go: [task("a", '@ pay {"n":1}'), task("a", "after")] });
  const a = new Agent({ id: "a", tools: [notingTool("pay", made)], requireApproval: true, ...on });
  const team = new Team({ id: "t", db, members: [a], requireApproval: ["delegate*"], ...on });
  const first = await team.run("go");
  expect([first.pendingApprovals.length, first.children ?? []]).toEqual([2, []]);
  const second = await team.continue(first.runId, approveAll(first));
  expect(second.pendingApprovals).toMatchObject([{ name: "pay" }]);
  expect(completed(await team.continue(first.runId, approveAll(second))).content).toMatch(/pay did 1\|.*turn 2/);
  expect(made).toEqual(["pay 1"]);
});

test("a workflow is a member, and each of its tasks needs an approval of its own", async () => {
  const shipped = [];
  const { db, on } = await start({ go: [task("ship", "one"), task("ship", "two")] });
  const steps = [
    { name: "ok", approval: ({ input }) => `Ship ${input}?` },
    { name: "send", run: ({ input }) => shipped.push(input) && `shipped ${input}` },
  ];
  const team = new Team({ id: "t", db, members: [new Workflow({ id: "ship", steps })], ...on });
  const first = await team.run("go");
  const second = await team.continue(first.runId, approveAll(first));
  expect(second.pendingApprovals).toMatchObject([{ args: { message: "Ship two?" }, askedBy: { componentId: "ship" } }]);
  await expect(team.continue(first.runId, approveAll(first))).rejects.toMatchObject({ code: "invalid_request" });
  const run = completed(await team.continue(first.runId, [{ callId: second.pendingApprovals[0].id, approved: false }]));
  expect([run.content, shipped]).toEqual(["shipped one|The member's run was cancelled.", ["one"]]);
});

test("a cancel from another replica reaches a member's member, running or paused", async () => {
  const { scripted, db, replica, on } = await start({}, ({ prompt }) =>
    prompt === "hang" ? { hang: true } : undefined,
  );
  const teamOn = (db) => {
    const b = new Agent({ id: "b", tools: [notingTool("pay", [])], requireApproval: true, ...on });
    return new Team({ id: "t", db, members: [new Team({ id: "inner", members: [b], ...on })], ...on });
  };
  const [team, other] = [teamOn(db), teamOn(replica())];
  const { runId } = await team.submit(line("inner", line("b", "hang")), s);
  const events = collect(team.resume(runId));
  const request = await scripted.waitForRequest(({ prompt }) => prompt === "hang");
  await other.cancel(runId);
  await Promise.all([request.closed, events]);
  await other.cancel((await team.run(line("inner", line("b", '@ pay {"n":1}')), s)).runId);

  expect((await team.run(line("inner", line("b", "hi")), s)).content).toContain("turn 1. You said: hi");
  const statuses = await db.sql("SELECT status, count(*) FROM runs GROUP BY 1 ORDER BY 1");
  expect(statuses).toEqual([
    { status: "CANCELLED", count: 6 },
    { status: "COMPLETED", count: 3 },
  ]);
});

test("the leader hears of a failed member and a bad delegation, and hands on files that it cannot read", async () => {
  const go = [
    task("fn", "all"),
    task("fn", "some", { attachments: ["b.txt"] }),
    task("fn", "fail"),
    task("fn", " "),
    task("fn", "x", { attachments: ["c.txt"] }),
    task("nobody", "x"),
    task("fn", "one too many"),
  ];
  const { db, on } = await start({ go });
  const member = functionAgent({}, async ({ prompt, attachments, userId }) => {
    if (prompt === "fail") throw new Error("It broke");
    return { content: `${userId}: ${attachments.map(({ name, content }) => `${name} ${content.length}`)}` };
  });
  const files = [new File([Buffer.from([0, 1, 2])], "a.zip"), new File(["b"], "b.txt")];
  const team = new Team({ id: "t", db, members: [member], maxDelegations: 6, ...on });
  const run = completed(await team.run("go", { files, userId: "u" }));
  expect(run.tools.map(({ result }) => result)).toEqual([
    "u: a.zip 3,b.txt 1",
    "u: b.txt 1",
    "The member failed (harness_failed): It broke",
    expect.stringContaining("must not be empty"),
    expect.stringContaining('["a.zip","b.txt"]'),
    expect.stringContaining("member_id"),
    expect.stringContaining("maxDelegations"),
  ]);

  const make = (options) => () => new Team({ id: "t", members: [member], ...on, ...options });
  expect(make({ members: [] })).toThrow("must not be empty");
  expect(make({ members: [member, member] })).toThrow("their own id");
  expect(make({ members: [null] })).toThrow("must be an agent, a team or a workflow");
  expect(make({ tools: [notingTool("delegate_task_to_member", [])] })).toThrow("Rename yours");
});

test("the leader reads a message once its members are done, and passes on its files and an approval's note", async () => {
  const { scripted, db, on } = await start({ go: [task("a", "first")], also: [task("a", "second")] }, (request) =>
    request.prompt === "first" ? team.steer(paused.runId, "also", { files }).then(() => undefined) : undefined,
  );
  const files = [{ name: "hint.txt", content: "Needle" }];
  const requireApproval = ({ args }) => args.task === "second";
  const team = new Team({ id: "t", db, members: [new Agent({ id: "a", ...on })], requireApproval, ...on });
  const paused = await team.submit("go", s);
  await collect(team.resume(paused.runId));
  const [approval] = approveAll(await team.getRun(paused.runId));
  const { children, steers } = completed(await team.continue(paused.runId, [{ ...approval, note: "Be quick" }]));
  expect(steers).toMatchObject([{ message: "also", afterCalls: 1 }]);
  expect(children.map(({ input }) => input)).toEqual(["first", expect.stringMatching(/^second\s.*Be quick$/s)]);
  expect(scripted.requests.find(({ prompt }) => prompt.startsWith("second")).raw).toContain("Needle");
});

test("a team's maxTokens counts what its members have used", async () => {
  const { scripted, db, on } = await start();
  const usage = { inputTokens: 1_000_000, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 };
  const costly = functionAgent({ id: "a" }, ({ emit }) => emit({ type: "usage", usage }).then(() => ({ content: "" })));
  const team = new Team({ id: "t", db, members: [costly], ...on });
  const { error } = await team.run(line("a", "work"), { maxTokens: 500_000 });
  expect([error.code, scripted.requests.length]).toEqual(["limit_reached", 1]);
});
