import { describe, expect, test } from "vitest";
import { completed, functionAgent } from "../../test/support/agents.js";
import { echo, replica } from "../../test/support/served-agent.js";

describe("an idempotency key", () => {
  test("gives one run, however the retries race across replicas, and makes no stray session", async () => {
    let turns = 0;
    const a = await replica(async () => ({ content: String(++turns) }));
    const b = await replica(async () => ({ content: String(++turns) }), { schema: a.schema });
    const runs = await Promise.all(
      Array.from({ length: 16 }, (_, n) =>
        (n % 2 ? a : b).agent.run("go", { idempotencyKey: "k", metadata: n % 3 ? { x: 1, y: 2 } : { y: 2, x: 1 } }),
      ),
    );
    expect(new Set(runs.map((run) => `${completed(run).runId} ${run.sessionId} ${run.content}`)).size).toBe(1);
    expect([turns, (await a.db.sql("SELECT FROM sessions")).length]).toEqual([1, 1]);
  });

  test("is refused for another request, belongs to its user, and is honoured by a full queue", async () => {
    const { agent, db } = await replica(echo, { serve: false, queue: { maxQueueDepth: 2 } });
    const options = { idempotencyKey: "🔑".repeat(256), sessionId: "s", userId: "ann" };
    const first = await agent.submit("go", options);
    const conflict = { code: "idempotency_conflict" };
    await expect(agent.submit("stop", options)).rejects.toMatchObject(conflict);
    for (const change of [
      { sessionId: "t" },
      { sessionId: undefined },
      { metadata: { a: 1 } },
      { outputSchema: { type: "object" } },
    ]) {
      await expect(agent.submit("go", { ...options, ...change })).rejects.toMatchObject(conflict);
    }
    await expect(functionAgent({ db, id: "other" }, echo).submit("go", options)).rejects.toMatchObject(conflict);
    expect((await agent.submit("go", { ...options, sessionId: "t", userId: "bob" })).runId).not.toBe(first.runId);
    await expect(agent.submit("go")).rejects.toMatchObject({ code: "queue_full" });
    expect((await agent.submit("go", options)).runId).toBe(first.runId);
  });
});

test.each([
  ["maxQueueDepth", (n) => ({ sessionId: `s${n}` }), undefined],
  ["maxQueuedPerSession", () => ({ sessionId: "s" }), { sessionId: "other" }],
  ["maxQueuedPerUser", (n) => ({ sessionId: `s${n}`, userId: "ann" }), { userId: "bob" }],
])("%s admits exactly its number in a race, and a cancel makes room", async (limit, optionsOf, unaffected) => {
  const a = await replica(echo, { serve: false, queue: { [limit]: 5 } });
  const b = await replica(echo, { serve: false, queue: { [limit]: 5 }, schema: a.schema });
  const results = await Promise.allSettled(
    Array.from({ length: 24 }, (_, n) => (n % 2 ? a : b).agent.submit("go", optionsOf(n))),
  );
  const accepted = results.flatMap(({ value }) => value ?? []);
  expect(accepted).toHaveLength(5);
  for (const { reason } of results.filter(({ reason }) => reason))
    expect(reason).toMatchObject({ code: "queue_full", message: expect.stringContaining(limit) });
  if (unaffected) await a.agent.submit("go", unaffected);
  await a.agent.cancel(accepted[2].runId);
  await a.agent.submit("go", optionsOf(99));
  await expect(a.agent.submit("go", optionsOf(100))).rejects.toMatchObject({ code: "queue_full" });
});

test("a schema that a newer turnhold has migrated refuses the next submission", async () => {
  const { agent, db } = await replica(echo);
  await db.sql("UPDATE turnhold SET version = version + 1");
  await expect(agent.submit("go")).rejects.toMatchObject({ code: "schema_incompatible" });
  expect(await db.sql("SELECT FROM sessions")).toEqual([]);
});
