import { expect, test } from "vitest";
import { collect, gate } from "../../../test/support/agents.js";
import { JWT, RUNS, runPath, signedIn, startApi } from "../../../test/support/http.js";

const scopes = ["agents:run", "agents:read", "sessions:read"];

test("a user past maxRequestsPerUser gets 429 until a stream ends, while others and admins are served", async () => {
  const api = await startApi({ jwt: JWT, maxRequestsPerUser: 2 });
  const [ada, bob] = await Promise.all(["ada", "bob"].map((sub) => signedIn({ sub, scopes })));
  const admin = await signedIn({ sub: "ada", scopes: ["agent_os:admin"] });
  const { body: run } = await api.queue("hold", {}, ada);
  const follow = (headers) => api.post(runPath(run, "/resume"), {}, headers);
  const streams = [await follow(ada), await follow(ada), await follow(admin)];
  expect(streams.map(({ status }) => status)).toEqual([200, 200, 200]);
  const refused = await api.get("/sessions", ada);
  expect([refused.status, refused.body.error_type, refused.headers.get("retry-after")]).toEqual([
    429,
    "server_busy",
    "2",
  ]);
  expect((await api.get("/sessions", bob)).status).toBe(200);

  await streams[0].response.body.cancel();
  expect((await api.get("/sessions", ada)).status).toBe(200);
  api.release();
  await Promise.all(streams.slice(1).map(({ frames }) => collect(frames)));
  expect([(await follow(ada)).status, (await follow(ada)).status]).toEqual([200, 200]);
});

test("no kind of answer leaves its request counted", async () => {
  const api = await startApi({ jwt: JWT, maxRequestsPerUser: 1 });
  const headers = await signedIn({ sub: "ada", scopes });
  const { body: run } = await api.run("x".repeat(200_000), {}, headers);
  const path = `/sessions/${run.session_id}/runs`;
  const leaving = new AbortController();
  const request = (more) => api.app.fetch(new Request(`http://localhost${path}`, { headers, ...more }));
  const statuses = [(await request({ method: "HEAD" })).status, (await request({ signal: leaving.signal })).status];
  leaving.abort();
  for (const each of [path, "/sessions/none", "/sessions?limit=x", path])
    statuses.push((await api.get(each, headers)).status);
  expect(statuses).toEqual([200, 200, 200, 404, 422, 200]);
});

test("a large body that arrives slowly holds no memory, and is whole when it ends", async () => {
  const api = await startApi({ requestMemoryBytes: 2 ** 20 });
  const message = "é".repeat(400_000);
  const bytes = Buffer.from(JSON.stringify({ message, stream: false }));
  const [asked, rest] = [gate(), gate()];
  async function* slowly() {
    yield bytes.subarray(0, 700_001);
    asked.open();
    await rest.opened;
    yield bytes.subarray(700_001);
  }
  const slow = api.call("POST", RUNS, { body: slowly(), headers: { "content-type": "application/json" } });
  await asked.opened;
  expect((await api.run("y".repeat(800_000))).body.status).toBe("COMPLETED");
  rest.open();
  expect((await slow).body.content).toBe(message);
});

test("an event that is larger than a page, and than all the memory, is still sent whole and in its place", async () => {
  const api = await startApi({ requestMemoryBytes: 2 ** 20 });
  const message = "z".repeat(900_000);
  const frames = await collect((await api.post(RUNS, { message })).frames);
  expect(frames.map(({ event_index }) => event_index)).toEqual([...frames.keys()]);
  expect(frames.at(-1)).toMatchObject({ event: "RunCompleted", content: message });
});
