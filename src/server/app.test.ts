import { readdirSync, readFileSync } from "node:fs";
import { build } from "esbuild";
import { expect, test, vi } from "vitest";
import { collect } from "../../test/support/agents.js";
import { apiOn, RUNS, startApi } from "../../test/support/http.js";

test("the server describes itself, its agents and its effective queue settings", async () => {
  let ready = false;
  const api = await startApi({
    id: "mine",
    agent: { name: "Echo" },
    queue: { maxConcurrency: 3 },
    isReady: async () => ready,
  });
  expect((await api.get("/info")).body).toMatchObject({ os_id: "mine", agent_count: 1, auth_mode: "none" });
  const { queue, agents } = (await api.get("/config")).body;
  expect(queue).toMatchObject({ durable: true, queue_per_session: true, max_concurrency: 3, lease_seconds: 15 });
  expect(agents).toMatchObject([{ id: "fn", name: "Echo" }]);
  expect((await api.get("/agents")).body).toEqual([(await api.get("/agents/fn")).body]);
  expect((await api.get("/workflows")).body).toEqual([]);
  expect((await api.get("/metrics")).body).toBe("up 1\n");
  expect((await api.get("/ready")).status).toBe(503);
  ready = true;
  expect((await api.get("/ready/")).status).toBe(200);
  expect((await api.call("HEAD", "/docs")).status).toBe(200);
});

test("everything lies under the base path, and requests are reported by pattern", async () => {
  const api = await startApi({ basePath: "/api/v1/" });
  expect((await api.get("/api/v1")).body.docs).toBe("/api/v1/docs");
  expect((await api.get("/api/v1/openapi.json")).body.servers).toEqual([{ url: "/api/v1" }]);
  const [, script] = /src="([^"]+)"/.exec((await api.get("/api/v1/docs")).body);
  expect(new URL(script, "http://localhost/api/v1/docs").pathname).toBe("/api/v1/docs/scalar.js");
  expect((await collect((await api.post(`/api/v1${RUNS}`, { message: "hi" })).frames)).at(-1).content).toBe("hi");
  expect(api.served.at(-1)).toEqual({
    method: "POST",
    route: "/agents/{agent_id}/runs",
    status: 200,
    ms: expect.any(Number),
  });
  expect(await api.get("/health")).toMatchObject({ status: 404, route: "unmatched" });
  const wrongMethod = await api.call("PUT", "/api/v1/sessions");
  expect([wrongMethod.status, wrongMethod.headers.get("allow")]).toEqual([405, "GET, POST, DELETE"]);
});

test("the documentation covers every route, escapes what it shows, and loads nothing", async () => {
  const api = await startApi({ name: "<script>alert(1)</script>" });
  const operations = await api.operations();
  const documented = new Set(operations.map(({ path }) => path.replace(/\{(\w+)\}/g, ":$1")));
  expect(new Set(api.app.routes.map(({ path }) => path))).toEqual(documented);
  const { body, headers } = await api.get("/docs");
  expect(headers.get("content-security-policy")).toMatch(/^default-src 'none'; script-src 'self' 'sha256-/);
  expect(body).not.toMatch(/<script>alert|http/);
  const pages = readdirSync("docs").filter((file) => file.endsWith(".md"));
  const manual = pages.map((file) => readFileSync(`docs/${file}`, "utf8")).join("\n");
  // The manual describes the routes of a team's and a workflow's runs once, as an agent's.
  const asAgent = (path) => path.replace(/^\/(team|workflow)s\/\{\w+\}\/(runs|limits)/, "/agents/{agent_id}/$2");
  expect(
    operations.filter(({ method, path }) => !manual.includes(`${method} ${asAgent(path)}\``)).map(({ path }) => path),
  ).toEqual([]);
});

test("an unexpected error goes to the log, and not to the client", async () => {
  const api = await startApi();
  const error = new Error("secret detail");
  vi.spyOn(api.service, "queue").mockRejectedValueOnce(error);
  const response = await api.app.fetch(new Request("http://localhost/sessions"));
  expect([response.status, await response.text()]).toEqual([500, expect.not.stringContaining("secret")]);
  expect(api.errors.splice(0)).toEqual([error]);
});

test("bad options are refused by name", async () => {
  const { service } = await startApi();
  for (const [name, value] of Object.entries({
    basePath: "api",
    securityKey: "",
    jwt: {},
    allowedOrigins: ["*"],
    allowedHosts: ["example.com:80"],
    maxBodyBytes: 0,
  })) {
    expect(() => apiOn(service, { [name]: value })).toThrow(name);
  }
});

test("the wire's schemas bundle for a browser", async () => {
  const entryPoints = readdirSync("src/wire").map((file) => `src/wire/${file}`);
  const options = { entryPoints, bundle: true, platform: "browser", external: ["zod"], write: false, outdir: "unused" };
  for (const { text } of (await build(options)).outputFiles) expect(text).not.toMatch(/\bBuffer\b|\bprocess\.env/);
});
