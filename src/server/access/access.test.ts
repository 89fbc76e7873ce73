import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { collect } from "../../../test/support/agents.js";
import {
  apiOn,
  bearer,
  echoAgent,
  JWT,
  pollPath,
  RUNS,
  runPath,
  signedIn,
  startApi,
} from "../../../test/support/http.js";

const ADMIN = "agent_os:admin";
/** Stands for a route that needs credentials, but no scope. */
const ANYONE = "signed-in";
const RUN = "agents:run";

/**
 * The scopes that each route needs. Each group of routes has them written out in a file beside it, so that a new route,
 * or a change of access, has to be made twice.
 */
const NEEDS = Object.assign(
  {},
  ...readdirSync("src/server", { recursive: true })
    .filter((file) => file.endsWith(".access.json"))
    .map((file) => JSON.parse(readFileSync(`src/server/${file}`, "utf8"))),
);
/** Takes a signature in place of credentials, and refuses a request that has none. */
const SIGNED = "GET /filesystem/outputs/{run_id}";
const USER_SCOPES = [...new Set(Object.values(NEEDS).flat())].filter((scope) => scope !== ADMIN && scope !== ANYONE);
const user = (sub, scopes = USER_SCOPES) => signedIn({ sub, scopes });

/** Aims a well-formed request of each route at ada's session "s" and this run of hers. */
async function walk(api, run_id = "none") {
  const ids = { agent_id: "fn", session_id: "s", user_id: "ada", db_id: "postgres", run_id, job_id: run_id };
  return (await api.operations()).map(({ method, path, operationId }) => {
    const url = `${path.replace(/\{(\w+)\}/g, (_, name) => ids[name] ?? "1")}?session_id=s&user_id=ada&path=a&query=a`;
    const fields = /^(create|steer)_\w+_run$/.test(operationId)
      ? { message: "hi", stream: false }
      : {
          session_name: "taken",
          session_ids: ["s"],
          to: "start",
          branch: "b",
          command: "true",
          service: "web",
          workspace: { repository: "no" },
        };
    const json = method === "GET" ? undefined : { session_id: "s", user_id: "ada", ...fields };
    const name = `${method} ${path}`;
    return { name, needs: NEEDS[name], send: (headers) => api.call(method, url, { json, headers }) };
  });
}

test("every route but the open ones refuses missing and wrong credentials, in each mode", async () => {
  const { service } = await startApi();
  const forged = await signedIn({ sub: "ada", scopes: [ADMIN] }, new TextEncoder().encode("x".repeat(32)));
  const authenticate = ({ headers }) => {
    if (headers.has("authorization")) throw new Error("private reason");
  };
  for (const options of [{ securityKey: "key" }, { jwt: JWT, securityKey: "ke" }, { authenticate }]) {
    const routes = await walk(apiOn(service, options));
    expect(routes.map(({ name }) => name).sort()).toEqual(Object.keys(NEEDS).sort());
    for (const { name, needs, send } of routes) {
      for (const headers of [{}, bearer("ke"), bearer("key2"), { authorization: "Basic key" }, forged]) {
        const { status, body } = await send(headers);
        // An open route with an id in its path finds nothing by the made-up one.
        const open = name === SIGNED ? 403 : name.includes("{") ? 404 : 200;
        expect(status, name).toBe(needs.length > 0 ? 401 : open);
        expect(JSON.stringify(body)).not.toContain("private reason");
      }
    }
  }
  for (const { name, send } of await walk(apiOn(service, { securityKey: "key" }))) {
    if (name !== SIGNED) expect([401, 403], name).not.toContain((await send(bearer("key"))).status);
  }
});

test("every route needs each of its scopes, and no others", async () => {
  for (const { name, needs, send } of await walk(await startApi({ jwt: JWT }))) {
    if (needs.includes(ANYONE)) {
      expect((await send(await user("ada", []))).status, name).toBe(200);
      continue;
    }
    for (const scope of needs) {
      const others = USER_SCOPES.filter((it) => it !== scope);
      expect((await send(await user("ada", others))).status, `${name} without ${scope}`).toBe(403);
      if (!/\{(agent|team|workflow|session|user)_id\}/.test(name)) continue;
      const elsewhere = [...others, scope.replace(":", ":other:")];
      expect((await send(await user("ada", elsewhere))).status, `${name} with ${scope} on another`).toBe(403);
    }
    if (name === SIGNED) continue;
    const wildcards = needs.map((scope) => (scope === ADMIN ? scope : scope.replace(":", ":*:")));
    for (const scopes of [needs, wildcards, [ADMIN]]) {
      expect([401, 403], `${name} with ${scopes}`).not.toContain((await send(await user("ada", scopes))).status);
    }
  }
});

test("no route shows or changes another user's session, run or events", async () => {
  const authenticate = ({ headers }) => ({ userId: headers.get("x-user") });
  const api = await startApi({ jwt: JWT });
  const ada = await user("ada");
  const run = (await api.queue("hold canary", { session_id: "s" }, ada)).body;
  await api.held;
  for (const [server, bob] of [
    [api, await user("bob")],
    [apiOn(api.service, { authenticate }), { "x-user": "bob" }],
  ]) {
    for (const { name, send } of await walk(server, run.run_id)) {
      const { status, body, frames } = await send(bob);
      expect(frames, name).toBeUndefined();
      expect(JSON.stringify(body), name).not.toContain("canary");
      if (/^(GET|POST|PATCH) \/(agents.*runs|sessions\/|filesystem\/(?!namespaces|outputs))(?!.*continue)/.test(name))
        expect(status, name).toBe(404);
    }
  }
  api.release();
  expect((await collect((await api.post(runPath(run, "/resume"), undefined, ada)).frames)).at(-1).event).toBe(
    "RunCompleted",
  );
  expect((await api.get("/sessions", ada)).body.data).toMatchObject([{ session_name: "hold canary", user_id: "ada" }]);
  expect((await api.get(`${RUNS}?session_id=s`, ada)).body).toHaveLength(1);
  expect((await api.get(pollPath(run), await user("root", [ADMIN]))).status).toBe(200);
  expect(
    (await apiOn(api.service, { jwt: JWT, userIsolation: false }).get(pollPath(run), await user("bob"))).status,
  ).toBe(200);
});

test("claims replace the form's ids, and each user has idempotency keys of their own", async () => {
  const api = await startApi({ jwt: { ...JWT, sessionIdClaim: "session_id" } });
  const pinned = await signedIn({ sub: "ada", session_id: "pinned", scopes: [RUN] });
  const { body } = await api.run("hi", { user_id: "bob", session_id: "chosen" }, pinned);
  expect(body).toMatchObject({ user_id: "ada", session_id: "pinned" });
  const keyed = async (name) =>
    (await api.run("hi", { user_id: "ada" }, { ...(await user(name)), "idempotency-key": "k" })).body;
  const [ada, bob] = [await keyed("ada"), await keyed("bob")];
  expect([ada.user_id, bob.user_id, ada.run_id === bob.run_id]).toEqual(["ada", "bob", false]);
  expect((await api.run("hi", { user_id: "bob" }, await signedIn({ scopes: [ADMIN] }))).body.user_id).toBe("bob");
});

test("credentials without a user are refused under isolation", async () => {
  const api = await startApi({ jwt: JWT });
  const nobody = await signedIn({ scopes: USER_SCOPES });
  expect(await api.get("/sessions", nobody)).toMatchObject({
    status: 403,
    body: { detail: expect.stringContaining("sub") },
  });
  expect((await apiOn(api.service, { authenticate: () => ({}) }).get("/sessions")).status).toBe(403);
  expect((await apiOn(api.service, { jwt: JWT, userIsolation: false }).get("/sessions", nobody)).status).toBe(200);
  expect((await apiOn(api.service, { authenticate: () => ({ admin: true }) }).get("/queue/stats")).status).toBe(200);
  expect((await apiOn(api.service, { authenticate: () => ({ userId: "a", scopes: [] }) }).get("/agents")).status).toBe(
    403,
  );
});

test("scopes on single resources filter lists, and bound bulk changes", async () => {
  const api = await startApi({ jwt: JWT, agents: [echoAgent({ id: "a:b" }).agent] });
  for (const [owner, session_id] of [
    ["ada", "s1"],
    ["ada", "s2"],
    ["ada", "s3"],
    ["bob", "s4"],
  ]) {
    await api.run(`In ${session_id}`, { session_id }, await user(owner));
  }
  const reads = ["s1", "s3", "s4", "\0"].map((id) => `sessions:${id}:read`);
  const narrow = await user("ada", [
    "config:read",
    "agents:a:b:read",
    "sessions:s1:delete",
    "sessions:s9:write",
    ...reads,
  ]);
  expect((await api.get("/agents", narrow)).body).toMatchObject([{ id: "a:b" }]);
  expect((await api.get("/config", narrow)).body.agents).toMatchObject([{ id: "a:b" }]);
  const listed = async (query) =>
    (await api.get(`/sessions?${query}`, narrow)).body.data.map((it) => it.session_id).join();
  expect([await listed(""), await listed("limit=1&page=2"), await listed("session_name=S3")]).toEqual([
    "s3,s1",
    "s1",
    "s3",
  ]);
  const send = async (method, json) => (await api.call(method, "/sessions", { json, headers: narrow })).status;
  expect([await send("POST", {}), await send("POST", { session_id: "s9" })]).toEqual([403, 201]);
  expect([await send("DELETE", { session_ids: ["s1", "s2"] }), await send("DELETE", { session_ids: ["s1"] })]).toEqual([
    403, 204,
  ]);
  expect(await listed("")).toBe("s3");
});
