import { expect, onTestFinished, test } from "vitest";
import { completed, eventually, gate, newDb } from "../../test/support/agents.js";
import { openDatabase } from "../../test/support/database.js";
import { JWT, signedIn, startApi } from "../../test/support/http.js";
import { held, replica } from "../../test/support/served-agent.js";
import { ConnectionSlots } from "./connection/slots.js";

/** Has more work wait for connections than the pool has, and hold those that it gets until the test ends. */
function flood(db) {
  const end = gate();
  const work = Array.from({ length: 30 }, () => db.transaction(() => end.opened).catch(() => {}));
  const stop = async () => {
    end.open();
    await Promise.all(work);
  };
  onTestFinished(stop);
  return stop;
}

/** Resolves once the session's lease has been renewed after this call. */
async function renewal(observer, sessionId) {
  const expiry = async () => (await observer.query("SELECT ready_at FROM lanes WHERE session_id = $1", [sessionId]))[0];
  const before = await expiry();
  await eventually(async () => expect(+(await expiry()).ready_at).toBeGreaterThan(+before.ready_at));
}

test("a turn is claimed, stores its events and commits while reads hold all the connections that they can get", async () => {
  const server = await replica(async ({ emit }) => {
    await emit({ type: "text", text: "hello" });
    return { content: "hello" };
  });
  const client = await replica(() => Promise.reject(new Error("not here")), { schema: server.schema, serve: false });
  flood(await server.db.open());
  expect(completed(await client.ended(await client.agent.submit("go")))).toMatchObject({ attempts: 1 });
});

test("a lease is renewed while the whole pool is taken, and another lease waits for a lock", async () => {
  const { work, started, release } = held();
  const { agent, db, schema, ended } = await replica(work, { queue: { leaseSeconds: 3 } });
  const observer = await openDatabase(schema);
  await agent.submit("locked", { sessionId: "locked" });
  const run = await agent.submit("free", { sessionId: "free" });
  await started("free", "locked");
  const stop = flood((await db.open()).forTurns);
  await observer.transaction(async (tx) => {
    await tx.query("SELECT FROM lanes WHERE session_id = 'locked' FOR UPDATE");
    await renewal(observer, "free");
  });
  await stop();
  for (const name of ["free", "locked"]) release(name);
  expect(completed(await ended(run)).attempts).toBe(1);
});

test("a lease is renewed through the pool while the standing connection does not answer", async () => {
  const { work, started, release } = held();
  const { agent, db, schema } = await replica(work, { queue: { leaseSeconds: 3 } });
  const [observer, { standing }] = [await openDatabase(schema), await db.open()];
  await agent.submit("go", { sessionId: "s" });
  await started("go");
  await observer.transaction(async (tx) => {
    const lock = "SELECT pg_advisory_xact_lock(hashtext($1))";
    await tx.query(lock, [schema]);
    void standing.query(lock, [schema]).catch(() => {});
    await renewal(observer, "s");
  });
  release("go");
});

test("a flood of one statement delays another by one place", async () => {
  const slots = new ConnectionSlots(1, 60_000);
  const served = [];
  await Promise.all(
    ["read", "read", "read", "read", "submit"].map(async (statement) => {
      const release = await slots.take("other", statement);
      served.push(statement);
      release();
    }),
  );
  expect(served).toEqual(["read", "read", "submit", "read", "read"]);
});

test("one who waits too long is told that the pool is busy, and takes no connection later", async () => {
  const slots = new ConnectionSlots(1, 10);
  const release = await slots.take("other", "read");
  await expect(slots.take("other", "read")).rejects.toThrow(/No database connection came free.*poolSize/);
  release();
  await expect(slots.take("other", "read")).resolves.toBeTypeOf("function");
});

test("a user is answered while another's requests hold all the connections that they can get", async () => {
  const api = await startApi({ jwt: JWT, db: newDb({ poolSize: 10 }) });
  const scopes = ["sessions:read", "sessions:write"];
  const [ada, bob] = await Promise.all(["ada", "bob"].map((sub) => signedIn({ sub, scopes })));
  await api.call("POST", "/sessions", { json: { session_id: "a" }, headers: ada });
  await api.call("POST", "/sessions", { json: { session_id: "b" }, headers: bob });
  const rename = (id, headers) => api.call("POST", `/sessions/${id}/rename`, { json: { session_name: "x" }, headers });
  const observer = await openDatabase(api.db.location.schema);
  const { slow } = await observer.transaction(async (tx) => {
    await tx.query("SELECT FROM sessions WHERE id = 'a' FOR UPDATE");
    const slow = Array.from({ length: 20 }, () => rename("a", ada));
    const blocked = "SELECT FROM pg_locks WHERE relation = 'sessions'::regclass AND locktype = 'tuple'";
    await eventually(async () => expect((await observer.query(blocked)).length).toBeGreaterThanOrEqual(5));
    for (let n = 0; n < 3; n++) expect((await rename("b", bob)).status).toBe(200);
    return { slow };
  });
  expect((await Promise.all(slow)).map(({ status }) => status)).toEqual(Array(20).fill(200));
});
