import { expect, test, vi } from "vitest";
import { completed, functionAgent, newDb } from "../../test/support/agents.js";
import { startApi } from "../../test/support/http.js";
import { connect, listening } from "../../test/support/socket.js";

const notFound = { code: "session_not_found" };
const echo = (db) => functionAgent({ db }, async ({ prompt }) => ({ content: prompt }));

test("a run that requires its session continues one that exists, and never begins one", async () => {
  const db = newDb();
  const agent = echo(db);
  const options = { sessionId: "s", requireSession: true };
  await expect(agent.run("one", options)).rejects.toMatchObject(notFound);
  await agent.run("one", { sessionId: "s" });
  expect(completed(await agent.run("two", options)).sessionSeq).toBe(2);
  await agent.deleteSessions({ sessionId: "s" });
  await expect(agent.submit("three", options)).rejects.toMatchObject(notFound);
  await expect(agent.run("four", { requireSession: true })).rejects.toThrow(/none is named/);
  expect(await db.sql("SELECT FROM sessions")).toEqual([]);
});

test("a session whose deletion commits while the run is being stored is not made anew", async () => {
  const db = newDb();
  const agent = echo(db);
  await agent.run("one", { sessionId: "s" });
  const { submitted } = await (await db.open()).transaction(async (tx) => {
    const [{ pid }] = await tx.query("DELETE FROM sessions WHERE id = 's' RETURNING pg_backend_pid() AS pid");
    const submitted = agent.submit("two", { sessionId: "s", requireSession: true }).catch((error) => error);
    const waiting = `SELECT FROM pg_stat_activity WHERE ${pid} = ANY (pg_blocking_pids(pid))`;
    await vi.waitFor(async () => expect(await db.sql(waiting)).not.toEqual([]), 10_000);
    return { submitted };
  });
  expect(await submitted).toMatchObject(notFound);
  expect(await db.sql("SELECT FROM sessions")).toEqual([]);
});

test("over HTTP, a required session that is missing and one that is another's get the same 404", async () => {
  const api = await startApi();
  const send = (user_id) => api.run("hi", { session_id: "s", require_session: true, user_id });
  const missing = await send("bob");
  expect(missing).toMatchObject({ status: 404, body: { error_type: "session_not_found" } });
  await api.run("hi", { session_id: "s", user_id: "ada" });
  expect((await send("bob")).body).toEqual(missing.body);
  expect((await send("ada")).body.status).toBe("COMPLETED");
});

test("a socket cannot start a workflow in a required session that is missing", async () => {
  const client = await connect((await listening()).url);
  const sent = { workflow_id: "w", message: "go", session_id: "s", require_session: true };
  await expect(client.ask("start-workflow", sent)).resolves.toMatchObject({
    status: 404,
    error_type: "session_not_found",
  });
});
