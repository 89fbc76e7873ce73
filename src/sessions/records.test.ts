import { describe, expect, test } from "vitest";
import { collect, eventually, functionAgent, gate, untilAborted } from "../../test/support/agents.js";
import { echo, held, replica } from "../../test/support/served-agent.js";
import { findSessions } from "./list.js";
import { createSession, findSession, sessionReader, updateSession } from "./records.js";

describe("sessions", () => {
  test("are named by their first message, found by any part of it, and keep what is not changed", async () => {
    const { agent, queue } = await replica(echo);
    await createSession(queue.db, { sessionId: "made", componentType: "agent", state: { nul: "\0" } });
    await agent.run("Fix 100%\0 of IT", { sessionId: "made" });
    await agent.run("second", { sessionId: "made" });
    await agent.run("Fix 1000 of it", { sessionId: "other" });
    expect(await createSession(queue.db, { sessionId: "made", componentType: "agent" })).toBeUndefined();
    await updateSession(queue.db, "made", { metadata: { a: 1 } });
    const { found, total } = await findSessions(queue.db, { name: "0% of it", limit: 9 });
    expect({ total, sessions: await sessionReader(queue.db).read(found.map(({ id }) => id)) }).toMatchObject({
      total: 1,
      sessions: [
        {
          sessionId: "made",
          componentId: "fn",
          name: "Fix 100%\0 of IT",
          runs: 2,
          state: { nul: "\0" },
          metadata: { a: 1 },
        },
      ],
    });
  });

  test("that are deleted on another replica stop their turn and end those who wait", async () => {
    const [started, stopped] = [gate(), gate()];
    const { agent, db, schema } = await replica(({ signal }) => {
      started.open();
      return untilAborted(signal).finally(stopped.open);
    });
    const other = await replica(echo, { schema, serve: false });
    await other.agent.submit("bob's", { sessionId: "kept", userId: "bob" });
    const streaming = collect(agent.stream("go", { userId: "ann" }), async () => {
      await started.opened;
      expect(await other.agent.deleteSessions({ userId: "ann" })).toBe(1);
    });
    await expect(streaming).rejects.toMatchObject({ code: "run_not_found" });
    await stopped.opened;
    expect(await db.sql("SELECT DISTINCT session_id FROM runs")).toEqual([{ session_id: "kept" }]);
    expect(await functionAgent({ db, id: "stranger" }, echo).deleteSessions({ sessionId: "kept" })).toBe(0);
    await expect(agent.deleteSessions({})).rejects.toMatchObject({ code: "invalid_request" });
  });

  test("can be deleted while runs are submitted, claimed and committed, with no deadlock", async () => {
    const { agent, db } = await replica(async ({ emit }) =>
      emit({ type: "text", text: "x" }).then(() => ({ content: "" })),
    );
    let racing = true;
    const deleting = (async () => {
      while (racing) await agent.deleteSessions({ userId: "ann" });
    })();
    const submitting = Array.from({ length: 4 }, async (_, n) => {
      for (let turn = 0; turn < 40; turn++) await agent.submit("go", { sessionId: `s${n}`, userId: "ann" });
    });
    await Promise.all([Promise.all(submitting).finally(() => (racing = false)), deleting]);
    await eventually(async () =>
      expect(await db.sql("SELECT status FROM runs WHERE status <> 'COMPLETED'")).toEqual([]),
    );
  });

  test("expire when idle, but not with a run open, nor those of agents that are not served", async () => {
    const { work, started, release } = held();
    const { agent, db, queue } = await replica(work, { queue: { sessionIdleSeconds: 0.3 } });
    await functionAgent({ db, id: "unserved" }, echo).run("go", { sessionId: "foreign" });
    for (const sessionId of ["busy", "idle"]) await agent.submit(sessionId, { sessionId });
    await started("busy", "idle");
    release("idle");
    await eventually(async () => expect(await findSession(queue.db, "idle")).toBeUndefined());
    expect(await db.sql("SELECT id FROM sessions ORDER BY id")).toEqual([{ id: "busy" }, { id: "foreign" }]);
  });
});
