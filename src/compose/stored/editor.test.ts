import { expect, test } from "vitest";
import { functionAgent, newDb } from "../../../test/support/agents.js";
import { startReplica } from "../../../test/support/stored.js";
import { Workflow } from "../workflow/workflow.js";

const registry = { functions: { one: () => "one", two: () => "two" } };
const calling = (name) => ({ steps: [{ name: "only", function: name }] });
const statusesOf = async (calls) => (await Promise.all(calls)).map(({ status }) => status);

test("a component goes from draft to published, back to an older version, and through delete and restore", async () => {
  const { admin } = await startReplica({ registry });
  const { send, run } = admin;
  const [path, flow] = ["/components/my-flow", "/workflows/my-flow"];
  const answer = async (fields?) => {
    const { body } = await run(flow, "go", { metadata: { agno_component_version: 99 }, ...fields });
    return [body.content, body.metadata.agno_component_version];
  };
  const created = await send("POST", "/components", {
    name: "My flow",
    component_type: "workflow",
    config: calling("one"),
  });
  expect(created).toMatchObject({ status: 201, body: { component_id: "my-flow", name: "My flow" } });
  expect(await run(flow, "go")).toMatchObject({ status: 404, body: { detail: expect.stringContaining("Publish") } });
  expect((await send("GET", "/workflows")).body).toEqual([]);
  expect(await answer({ version: 1 })).toEqual(["one", 1]);
  expect((await send("POST", `${path}/configs/1/set-current`)).status).toBe(400);

  await send("PATCH", `${path}/configs/1`, { stage: "published", label: "first" });
  await admin.publish("my-flow", calling("two"));
  expect([await answer(), await answer({ version: 1 })]).toEqual([
    ["two", 2],
    ["one", 1],
  ]);
  expect((await send("GET", "/workflows")).body).toMatchObject([
    { id: "my-flow", name: "My flow", is_component: true, current_version: 2, stage: "published" },
  ]);
  expect(
    await statusesOf([
      send("PATCH", `${path}/configs/1`, { notes: "late" }),
      send("DELETE", `${path}/configs/1`),
      send("POST", `${path}/configs`, { config: calling("one"), version: 2 }),
      send("GET", `${path}/configs/x`),
      run(flow, "go", { version: 7 }),
      run(flow, "go", { factory_input: { a: 1 } }),
      run("/agents/my-flow", "go"),
    ]),
  ).toEqual([400, 400, 409, 404, 404, 400, 404]);

  await send("POST", `${path}/configs`, { config: calling("one") });
  expect((await send("DELETE", `${path}/configs/3`)).status).toBe(204);
  await send("POST", `${path}/configs`, { config: calling("one"), stage: "published", set_current: false });
  expect((await send("GET", `${path}/configs`)).body.map(({ version }) => version)).toEqual([4, 2, 1]);
  expect((await send("GET", `${path}/configs/current`)).body).toMatchObject({ version: 2, config: calling("two") });
  const changed = await send("PATCH", path, { current_version: 1, description: "Back" });
  expect(changed.body).toMatchObject({ name: "My flow", description: "Back", current_version: 1 });
  expect((await send("GET", `${path}/configs/current`)).body.label).toBe("first");

  const earlier = (await run(flow, "go")).body;
  expect(await statusesOf([send("DELETE", path), send("DELETE", path)])).toEqual([204, 204]);
  expect(
    await statusesOf([
      ...[send("GET", path), send("GET", flow), run(flow, "go"), send("PATCH", path, { name: "x" })],
      ...[admin.create("workflow", "my-flow", calling("one")), admin.poll(flow, earlier)],
    ]),
  ).toEqual([404, 404, 404, 404, 400, 200]);
  expect((await send("GET", "/components")).body.data).toEqual([]);
  expect((await send("GET", "/components?include_deleted=true")).body.data).toMatchObject([
    { deleted_at: expect.any(Number) },
  ]);
  expect((await send("POST", `${path}/restore`)).body).not.toHaveProperty("deleted_at");
  expect(await answer()).toEqual(["one", 1]);
});

test("of writers who race with one guard, exactly one wins, and without a guard each gets its own number", async () => {
  const { admin } = await startReplica({ registry });
  await admin.store("workflow", "w", calling("one"));
  const add = (guard?) => admin.send("POST", "/components/w/configs", { config: calling("two"), guard });
  expect((await statusesOf([1, 2, 3].map(() => add({ latest_version: 1 })))).sort()).toEqual([201, 409, 409]);
  expect((await Promise.all([add(), add(), add()])).map(({ body }) => body.version).sort()).toEqual([3, 4, 5]);
  expect((await admin.send("DELETE", "/components/w", { guard: { current_version: 2 } })).body).toEqual({
    error_type: "component_conflict",
    detail: "guard.current_version: it is 1 now, not 2. Read the component again.",
  });
});

test("a user's components are nobody else's, and shared ones can be run but not changed", async () => {
  const { admin, as } = await startReplica({ registry });
  const [ada, bob] = [await as("ada"), await as("bob")];
  await ada.store("workflow", "hers", calling("one"), { user_id: "bob" });
  await admin.store("workflow", "shared", calling("one"));
  await admin.store("workflow", "unready", calling("one"), { stage: "draft" });
  await admin.send("POST", "/components/shared/configs", { config: calling("two") });
  const listed = async (who, path = "") =>
    (await who.send("GET", `/components${path}`)).body.data.map((it) => it.component_id);
  expect([await listed(ada), await listed(bob), await listed(admin), await listed(admin, "?limit=2&page=2")]).toEqual([
    ["shared", "hers"],
    ["shared"],
    ["unready", "shared", "hers"],
    ["hers"],
  ]);
  expect(await listed(await as("ada", { scopes: ["components:hers:read"] }))).toEqual(["hers"]);
  expect((await bob.send("GET", "/workflows")).body.map(({ id }) => id)).toEqual(["shared"]);
  expect((await bob.send("GET", "/components/shared/configs")).body).toMatchObject([{ version: 1 }]);

  const unseen = [
    ...["/components/hers", "/components/hers/configs/1", "/workflows/hers", "/components/unready"].map((path) =>
      bob.send("GET", path),
    ),
    ...[bob.send("DELETE", "/components/hers"), bob.send("POST", "/components/hers/restore")],
    ...[bob.run("/workflows/hers", "go"), bob.run("/workflows/shared", "go", { version: 2 })],
    bob.send("GET", "/components/shared/configs/2"),
  ];
  expect(await statusesOf(unseen)).toEqual(unseen.map(() => 404));
  expect(await statusesOf([bob.send("DELETE", "/components/shared"), bob.run("/workflows/shared", "go")])).toEqual([
    403, 200,
  ]);

  const using = { steps: [{ name: "a", workflow_id: "hers" }] };
  for (const who of [bob, admin]) {
    expect((await who.create("workflow", "thief", using)).body.detail).toContain('there is no workflow "hers" to use');
  }
  await ada.send("POST", "/components/hers/configs", { config: calling("two") });
  const runsOnly = await as("ada", { scopes: ["workflows:run"] });
  expect(await statusesOf([ada, runsOnly].map((who) => who.run("/workflows/hers", "go", { version: 2 })))).toEqual([
    200, 404,
  ]);
});

test("a stored component takes no id of the code's, and reaches no member that its author could not run", async () => {
  const secret = functionAgent({ id: "secret" }, async () => ({ content: "classified" }));
  const inner = functionAgent({ id: "inner" }, async () => ({ content: "" }));
  const outer = new Workflow({ id: "outer", steps: [{ name: "a", run: inner }] });
  const { admin, as } = await startReplica({ registry, agents: [secret], workflows: [outer] });
  for (const id of ["secret", "outer", "inner"]) {
    expect((await admin.create("workflow", id, calling("one"))).body.detail).toContain(
      "is defined in the server's code",
    );
  }
  const wrapping = { steps: [{ name: "a", agent_id: "secret" }] };
  const limited = await as("ada", { scopes: ["components:write", "workflows:run"] });
  expect(await limited.create("workflow", "wrap", wrapping)).toMatchObject({
    status: 403,
    body: { detail: 'config.steps.0: to use "secret" needs the scope agents:run or agents:secret:run.' },
  });
  await (await as("ada")).store("workflow", "wrap", wrapping);
  expect((await limited.run("/workflows/wrap", "go")).status).toBe(403);
  await admin.store("workflow", "lent", wrapping);
  expect((await limited.run("/workflows/lent", "go")).body.content).toBe("classified");
});

test("a run keeps the versions that it was accepted with, on another replica, through a pause and newer versions", async () => {
  const front = await startReplica({ registry, works: false });
  const ada = await front.as("ada");
  const gated = (approval) => ({
    steps: [
      { name: "first", workflow_id: "member" },
      { name: "gate", approval },
      { name: "second", workflow_id: "member" },
    ],
  });
  await ada.store("workflow", "member", calling("one"));
  await ada.store("workflow", "main", gated("{{input}} gave {{steps.first}}?"));
  await ada.send("POST", "/components/member/configs", { config: calling("one") });
  const key = { "idempotency-key": "k" };
  const accepted = (await ada.queue("/workflows/main", "go", {}, key)).body;
  const draft = (await ada.queue("/workflows/member", "go", { version: 2 })).body;

  await ada.send("DELETE", "/components/member/configs/2");
  await ada.publish("member", calling("two"));
  await ada.publish("main", calling("two"));
  expect((await ada.queue("/workflows/main", "go", {}, key)).body.run_id).toBe(accepted.run_id);
  expect((await ada.queue("/workflows/main", "go", { version: 1 }, key)).status).toBe(409);
  await ada.send("DELETE", "/components/member");
  expect(await ada.queue("/workflows/main", "go", { version: 1 })).toMatchObject({
    status: 409,
    body: {
      detail: expect.stringMatching(/^Version 1 of "main" can no longer be run: config.steps.0: there is no workflow/),
    },
  });

  const { schema } = front.db;
  const bystander = await startReplica({
    db: newDb({ schema }),
    agents: [functionAgent({}, async () => ({ content: "" }))],
  });
  await bystander.admin.run("/agents/fn", "It has claimed all that it will");
  expect((await ada.poll("/workflows/main", accepted)).body.status).toBe("PENDING");
  expect((await bystander.admin.create("workflow", "w", calling("one"))).body.detail).toContain("registry");

  await startReplica({ db: newDb({ schema }), registry });
  expect((await front.finished(draft)).content).toBe("one");
  await front.finished(accepted);
  const [asked] = (await ada.poll("/workflows/main", accepted)).body.step_requirements;
  expect(asked.confirmation_message).toBe("go gave one?");
  const answer = { session_id: accepted.session_id, stream: false, step_requirements: [{ ...asked, confirmed: true }] };
  expect((await ada.send("POST", `/workflows/main/runs/${accepted.run_id}/continue`, answer)).body).toMatchObject({
    status: "COMPLETED",
    content: "one",
    metadata: { agno_component_version: 1 },
  });
});

test("a stored workflow's texts cannot multiply its message without bound", async () => {
  const { admin } = await startReplica({ registry });
  const parallel = Array.from({ length: 5 }, (_, n) => ({ name: `ask ${n}`, approval: "{{input}}".repeat(16) }));
  await admin.store("workflow", "echo", { steps: [{ name: "all", parallel }] });
  const { body } = await admin.run("/workflows/echo", "x".repeat(1_000_000));
  expect([body.status, body.content]).toEqual(["ERROR", expect.stringContaining("over 16 MiB in all")]);
});

test("a user stores no more than the quota, even side by side, and a deleted draft makes room", async () => {
  const { as, admin } = await startReplica({ registry: { ...registry, maxBytesPerUser: 4 * 16_384 } });
  const [ada, bob] = [await as("ada"), await as("bob")];
  const draft = (who, id) => who.send("POST", `/components/${id}/configs`, { config: calling("one") });
  await ada.store("workflow", "a", calling("one"));
  const bare = ["b", "c", "d", "e"].map((id) => ada.create("workflow", id, undefined, { stage: "draft" }));
  expect((await statusesOf(bare)).sort()).toEqual([201, 201, 409, 409]);
  expect((await draft(ada, "a")).body).toEqual({
    error_type: "limit_reached",
    detail: expect.stringContaining("registry.maxBytesPerUser"),
  });
  expect((await draft(admin, "a")).body.version).toBe(2);
  expect((await ada.send("POST", "/components/a/configs/1/set-current")).status).toBe(200);

  await bob.store("workflow", "f", calling("one"));
  await draft(bob, "f");
  const grow = async () => (await bob.send("PATCH", "/components/f", { metadata: { a: "x".repeat(40_000) } })).status;
  expect(await grow()).toBe(409);
  await bob.send("DELETE", "/components/f/configs/2");
  expect(await grow()).toBe(200);
});

test("a deleted component makes room, and is restored only if it fits again", async () => {
  const { as } = await startReplica({ registry: { ...registry, maxBytesPerUser: 2 * 16_384 } });
  const ada = await as("ada");
  await ada.store("workflow", "a", calling("one"));
  await ada.send("DELETE", "/components/a");
  expect((await ada.create("workflow", "b", calling("one"))).status).toBe(201);
  expect((await ada.send("POST", "/components/a/restore")).body.error_type).toBe("limit_reached");
  await ada.send("DELETE", "/components/b");
  expect((await ada.send("POST", "/components/a/restore")).status).toBe(200);
});

test("creating and deleting cannot store without bound", async () => {
  const { as } = await startReplica({ registry: { ...registry, maxBytesPerUser: 2 * 16_384 } });
  const ada = await as("ada");
  for (const id of ["a", "b", "c", "d"]) {
    await ada.store("workflow", id, calling("one"));
    await ada.send("DELETE", `/components/${id}`);
  }
  expect((await ada.create("workflow", "e", calling("one"))).body.detail).toMatch(
    /131072 bytes, with the deleted ones/,
  );
  expect((await ada.send("POST", "/components/a/restore")).status).toBe(200);
});

test("versions come in pages, and discovery has 1,000 that the caller may read, the shared ones first", async () => {
  const { as, admin, db } = await startReplica({ registry });
  const metadata = { odd: "\0\ud800" };
  await admin.store("workflow", "w", calling("one"), { description: metadata.odd, metadata });
  await db.sql(`
    INSERT INTO component_versions (component_id, version, stage, config, outline, details)
      SELECT 'w', n, CASE WHEN n > 50 THEN 'draft' ELSE 'published' END, '{}', '{}', '{}' FROM generate_series(2, 150) n;
    INSERT INTO components (id, type, details) SELECT n, 'workflow', '{"name":"n"}' FROM generate_series(1000, 1999) n;
    INSERT INTO component_versions (component_id, version, stage, config, outline, details)
      SELECT n, 1, 'published', '{}', '{}', '{}' FROM generate_series(1000, 1999) n;
    UPDATE components SET current_version = 1`);
  const get = async (who, path) => (await who.send("GET", path)).body;
  expect(await get(admin, "/components/w/configs")).toHaveLength(100);
  expect(await get(await as("ada"), "/components/w/configs?limit=2&page=2")).toMatchObject([
    { version: 48 },
    { version: 47 },
  ]);
  const listed = await get(admin, "/workflows");
  expect([listed.length, listed[0].description, listed.at(-1).id]).toEqual([1000, metadata.odd, "1998"]);
  expect(await get(await as("ada", { scopes: ["workflows:1999:read"] }), "/workflows")).toMatchObject([{ id: "1999" }]);
  expect((await get(admin, "/components/w")).metadata).toEqual(metadata);
  await db.sql("UPDATE components SET user_id = 'bob' WHERE id <> '1999'");
  expect((await get(admin, "/workflows"))[0].id).toBe("1999");
});
