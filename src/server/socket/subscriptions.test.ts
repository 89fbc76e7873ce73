import { expect, onTestFinished, test, vi } from "vitest";
import { WebSocket } from "ws";
import { eventually, functionAgent } from "../../../test/support/agents.js";
import { member } from "../../../test/support/children.js";
import { connect, endOf, listening } from "../../../test/support/socket.js";
import { WorkflowFactory } from "../../compose/factory/factory.js";
import { Workflow } from "../../compose/workflow/workflow.js";
import { Watch } from "../../queue/watch.js";

/** Gives how many runs the process is following at the moment. */
function countTails() {
  const follow = vi.spyOn(Watch.prototype, "follow");
  onTestFinished(() => follow.mockRestore());
  return () => follow.mock.calls.filter(([, { signal }]) => !signal.aborted).length;
}

test("a second run does not stop the first's events, and subscribing again replaces only that run's tail", async () => {
  const { url, release } = await listening();
  const client = await connect(url);
  expect(client.greeting.requires_auth).toBe(false);
  const held = [];
  for (const message of ["hold 1", "hold 2"]) {
    held.push(await client.start(message));
    await client.until("StepStarted");
  }
  const [one, two] = held;
  expect(await client.until(endOf(await client.start("quick")))).toMatchObject({ content: "quick", workflow_id: "w" });

  const again = { workflow_id: "w", run_id: one.run_id, last_event_index: 0 };
  expect(await client.ask("reconnect", again)).toMatchObject({ event: "catch_up", missed_events: 1 });
  await client.until("subscribed");
  release();
  await client.until(() => held.every((run) => client.frames.some(endOf(run))));
  await client.ask("ping");
  expect([client.indexesOf(one), client.indexesOf(two)]).toEqual([
    [0, 1, 1, 2, 3],
    [0, 1, 2, 3],
  ]);

  const late = await connect(url);
  expect(await late.ask("reconnect", again)).toMatchObject({ event: "replay", status: "COMPLETED", total_events: 4 });
  await late.until(endOf(one));
  expect(late.indexesOf(one)).toEqual([0, 1, 2, 3]);
});

test("the 33rd run is refused and not stored, an ended run makes room, and closing frees all but cancels none", async () => {
  const tails = countTails();
  const { url, db, release } = await listening();
  const client = await connect(url);
  const runs = [];
  for (let count = 0; count < 32; count++) runs.push(await client.start("hold", { session_id: "s" }));
  expect(await client.start("hold")).toMatchObject({
    event: "error",
    error_type: "limit_reached",
    error: expect.stringContaining("already follows 32 runs"),
  });
  const last = runs.at(-1);
  expect((await client.ask("reconnect", { workflow_id: "w", run_id: last.run_id })).event).toBe("subscribed");
  await eventually(() => expect(tails()).toBe(32));
  expect(await db.sql("SELECT FROM runs")).toHaveLength(32);

  await fetch(`${url}/workflows/w/runs/${last.run_id}/cancel`, { method: "POST" });
  await client.until("WorkflowCancelled");
  expect((await client.start("hold")).event).toBe("queued");
  client.socket.close();
  await eventually(() => expect(tails()).toBe(0));
  release();
  const other = await connect(url);
  other.send("reconnect", { workflow_id: "w", run_id: runs[0].run_id });
  await other.until(endOf(runs[0]));
});

test("factory and pinned workflows start, pause and continue over a socket", async () => {
  const steps = (text) => [
    { name: "gate", approval: "Go on?" },
    { name: "say", run: () => text },
  ];
  const made = new WorkflowFactory({
    id: "made",
    factory: ({ input }) => new Workflow({ id: "x", steps: steps(input.text) }),
  });
  const { url } = await listening({
    workflows: [made],
    registry: { functions: { one: () => "one", two: () => "two" } },
  });
  const post = (path, name, more?) => {
    const config = {
      steps: [
        { name: "gate", approval: "Go on?" },
        { name: "say", function: name },
      ],
    };
    const body = JSON.stringify({ config, stage: "published", ...more });
    return fetch(url + path, { method: "POST", headers: { "content-type": "application/json" }, body });
  };
  await post("/components", "one", { name: "kept", component_type: "workflow" });
  await post("/components/kept/configs", "two");
  const client = await connect(url);
  for (const [fields, content] of [
    [{ workflow_id: "made", factory_input: { text: "built" } }, "built"],
    [{ workflow_id: "kept", version: 1 }, "one"],
  ]) {
    const run = await client.start("go", fields);
    const [asked] = (await client.until("WorkflowPaused")).step_requirements;
    const answer = { ...fields, run_id: run.run_id, step_requirements: [{ ...asked, confirmed: true }] };
    expect(await client.ask("continue-workflow", answer)).toEqual(run);
    expect((await client.until(endOf(run))).content).toBe(content);
    const indexes = client.indexesOf(run);
    expect(indexes).toEqual([...indexes.keys()]);
    expect(await client.ask("continue-workflow", answer)).toMatchObject({
      event: "error",
      status: 409,
      run_id: run.run_id,
    });
  }
  const first = await client.start("once", { idempotency_key: "k" });
  await client.until(endOf(first));
  expect(await client.start("once", { idempotency_key: "k" })).toEqual(first);
});

test("a client that does not read is held one frame, holds up no run, and then gets every event", async () => {
  const text = "x".repeat(2 ** 18);
  const talker = functionAgent({}, async ({ emit }) => {
    for (let count = 0; count < 48; count++)
      await emit({ type: "toolStarted", id: `t${count}`, name: "t", args: { text } });
    return { content: "done" };
  });
  const talk = new Workflow({ id: "talk", steps: [{ name: "talk", run: talker }] });
  const { url, db } = await listening({ workflows: [talk] });
  const client = await connect(url);
  const { send } = WebSocket.prototype;
  let mostHeld = 0;
  const spy = vi.spyOn(WebSocket.prototype, "send").mockImplementation(function (...args) {
    send.apply(this, args);
    mostHeld = Math.max(mostHeld, this.bufferedAmount);
  });
  onTestFinished(() => spy.mockRestore());
  const run = await client.start("go", { workflow_id: "talk" });
  client.socket.pause();
  await (await db.queue()).watch.wait(run.run_id, AbortSignal.timeout(60_000));
  await eventually(() => expect(mostHeld).toBeGreaterThan(0));
  client.socket.resume();
  await client.until(endOf(run));
  expect(client.frames.filter(({ event }) => event === "ToolCallStarted")).toHaveLength(48);
  expect(mostHeld).toBeLessThan(2 * text.length);
});

test("shutdown sends the last events of the runs that it lets finish, and closes with 1001", async () => {
  const { url, server, release } = await listening({ queue: { stopTimeoutSeconds: 10 } });
  const [busy, idle] = [await connect(url), await connect(url)];
  const run = await busy.start("hold");
  await busy.until("StepStarted");
  const closing = server.close();
  release();
  await closing;
  await busy.until(endOf(run));
  expect([await busy.closed, await idle.closed]).toEqual([1001, 1001]);
});

test("a step's events have the workflow's session and, apart from it, their own, live and when replayed", async () => {
  const inner = new Workflow({ id: "inner", steps: [{ name: "write", run: member("coder") }] });
  const { url } = await listening({ workflows: [new Workflow({ id: "outer", steps: [{ name: "in", run: inner }] })] });
  const [live, later] = [await connect(url), await connect(url)];
  const run = await live.start("go", { workflow_id: "outer", session_id: "s" });
  await live.until(endOf(run));
  later.send("reconnect", { workflow_id: "outer", run_id: run.run_id });
  await later.until(endOf(run));
  for (const { frames } of [live, later]) {
    const events = frames.filter(({ event_index }) => event_index !== undefined);
    expect(new Set(events.map(({ session_id }) => session_id))).toEqual(new Set(["s"]));
    const depths = new Map(events.map((it) => [it.child_session_id, it.nested_depth]));
    expect([[...depths.values()], depths.get(undefined), depths.has("s")]).toEqual([[0, 1, 2], 0, false]);
  }
});
