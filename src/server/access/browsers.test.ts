import { expect, test } from "vitest";
import { newDb } from "../../../test/support/agents.js";
import { apiOn, bearer, echoAgent, startApi } from "../../../test/support/http.js";
import { Service } from "../../compose/service.js";

const FOREIGN = "https://foreign.example";
const apiWith = (options) => apiOn(new Service({ db: newDb(), agents: [echoAgent().agent] }), options);

test("without auth, no route answers a foreign page or a foreign host name", async () => {
  const api = await startApi();
  for (const { method, path } of await api.operations()) {
    for (const headers of [
      { origin: FOREIGN },
      { origin: "null" },
      { origin: "http://localhost:8080" },
      { origin: "http://localhost:3000.foreign.example" },
      { "sec-fetch-site": "cross-site", "sec-fetch-dest": "script" },
      { host: "rebound.example:7777", origin: "http://rebound.example:7777", "sec-fetch-site": "same-origin" },
      { host: "127.0.0.1.rebound.example" },
    ]) {
      const form = method === "GET" ? undefined : { message: "hi" };
      const answer = await api.call(method, path.replace(/\{\w+\}/g, "fn"), { form, headers });
      expect([answer.status, answer.headers.get("access-control-allow-origin")], path).toEqual([403, null]);
    }
  }
  expect((await api.get("/queue/jobs")).body.data).toEqual([]);
});

const byCookie = { authenticate: () => ({ userId: "ada" }) };

test.each([
  [{}, { host: "127.0.0.1:7777", origin: "http://127.0.0.1:7777" }, 200, false],
  [{}, { host: "[::1]:7777" }, 200, false],
  [{}, { "sec-fetch-site": "cross-site", "sec-fetch-dest": "document" }, 200, false],
  [{}, { origin: "http://localhost:3000" }, 200, true],
  [{ allowedOrigins: [] }, { origin: "http://localhost:3000" }, 403, false],
  [{ allowedOrigins: [`${FOREIGN}/`] }, { origin: FOREIGN }, 200, true],
  [{ allowedHosts: ["Agents.internal"] }, { host: "agents.internal:7777" }, 200, false],
  [{ allowedHosts: ["*"] }, { host: "any.example" }, 200, false],
  [{ securityKey: "key" }, { ...bearer("key"), host: "any.example", origin: FOREIGN }, 200, false],
  [{ securityKey: "key" }, { origin: "http://localhost:3000" }, 401, true],
  [byCookie, { origin: FOREIGN }, 403, false],
  [byCookie, { origin: "http://localhost:3000" }, 403, false],
  [byCookie, { host: "behind-proxy", origin: "https://app.example", "sec-fetch-site": "same-origin" }, 200, false],
])("with %j, a request with %j gets %i", async (options, headers, status, readable) => {
  const answer = await apiWith(options).get("/agents", headers);
  expect([answer.status, answer.headers.has("access-control-allow-origin")]).toEqual([status, readable]);
});

test("a preflight needs no credentials, but a listed origin", async () => {
  const api = apiWith({ securityKey: "key" });
  const ask = (origin) =>
    api.call("OPTIONS", "/sessions", { headers: { origin, "access-control-request-method": "DELETE" } });
  const { status, headers } = await ask("http://localhost:3000");
  expect([status, headers.get("access-control-allow-credentials")]).toEqual([204, "true"]);
  expect((await ask(FOREIGN)).status).toBe(403);
});
