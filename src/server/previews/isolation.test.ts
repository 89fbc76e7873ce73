import { expect, test } from "vitest";
import { newDb } from "../../../test/support/agents.js";
import { bearer, echoAgent, JWT, signedIn } from "../../../test/support/http.js";
import { echoRequest, previewRig } from "../../../test/support/preview-rig.js";
import { openPreviewSocket, visit } from "../../../test/support/previews.js";
import { AgentServer } from "../agent-server.js";
import { headersForViewer } from "./headers.js";

const seenBy = async (url, headers) => JSON.parse((await visit(url, { headers })).text).headers;
const tokenOf = (url) => new URL(url).hostname.split(".")[0];

test("a preview's host reaches no route, socket or console, even with a token that is not known", async () => {
  const { server, port } = await previewRig(echoRequest, { basePath: "/api", previewDomain: "previews.test" });
  for (const domain of ["previews.test", "localhost", "LOCALHOST."]) {
    const url = `http://${"z".repeat(40)}.${domain}:${port}`;
    for (const path of ["/api", "/api/health", "/api/agents", "/api/docs"]) {
      const fetched = await (await server.fetch(new Request(url + path))).text();
      for (const body of [fetched, (await visit(url, { path })).text])
        expect(JSON.parse(body).error_type).toBe("preview_not_found");
    }
    await expect(openPreviewSocket(url, { path: "/api/workflows/ws" })).rejects.toThrow("404");
  }
});

test("the token is in nothing that the service, the log, the metrics or the database gets", async () => {
  const { url, api, db, log, servicePort } = await previewRig();
  const { host, origin } = new URL(url);
  const seen = await seenBy(url, { origin, referer: `${url}a?b`, "x-forwarded-host": host, forwarded: `host=${host}` });
  const own = `http://localhost:${servicePort}`;
  expect(seen).toEqual({
    host: `localhost:${servicePort}`,
    origin: own,
    referer: `${own}/a?b`,
    connection: "keep-alive",
  });
  const recorded = JSON.stringify([log, await (await fetch(`${api}/metrics`)).text(), await db.sql("TABLE previews")]);
  expect([recorded.includes('route=\\"preview\\"'), recorded.includes(tokenOf(url))]).toEqual([true, false]);
});

test("only the preview's own origin becomes the service's", async () => {
  const { url, create, servicePort } = await previewRig();
  const origins = [];
  for (const headers of [
    { origin: "https://foreign.example" },
    { origin: new URL((await create()).url).origin },
    { origin: "null", "sec-fetch-site": "cross-site" },
    { origin: "null", "sec-fetch-site": "same-origin" },
  ])
    origins.push((await seenBy(url, headers)).origin);
  expect(origins).toEqual(["https://foreign.example", "null", "null", `http://localhost:${servicePort}`]);
});

const ADA = await signedIn({ sub: "ada" });
const EXPIRED = await signedIn({ sub: "ada", exp: 1 });
const authenticate = ({ headers }) =>
  headers.get("x-api-key") === "ours" || /\bsid=ours\b/.test(headers.get("cookie")) ? { userId: "ada" } : undefined;

test.each([
  ["a key", { securityKey: "made-up" }, [bearer("made-up")]],
  ["a JWT", { jwt: JWT }, [ADA, EXPIRED]],
  ["what a hook accepts", { authenticate }, [{ "x-api-key": "ours" }, { cookie: "sid=ours; app=1" }]],
])("%s does not reach the service, and the app's own login does", async (_, options, ours) => {
  const { url } = await previewRig(echoRequest, options);
  const theirs = { authorization: "Bearer the-app's", cookie: "app=1", "x-api-key": "the-app's" };
  expect(await seenBy(url, theirs)).toMatchObject(theirs);
  for (const headers of ours) {
    const { host: _host, connection: _connection, ...seen } = await seenBy(url, { cookie: "app=1", ...headers });
    expect(seen).toEqual({ cookie: "app=1" });
  }
});

test.each([
  ["location", "http://localhost:5173/a?b", "https://p.example/a?b"],
  ["location", "http://127.0.0.1:5173", "https://p.example"],
  ["location", "http://localhost:51730/", "http://localhost:51730/"],
  ["set-cookie", "a=1;domain =example;\tDOMAIN=x; Path=/", "a=1; Path=/"],
  ["content-security-policy", "frame-ancestors 'none'; img-src *", "; img-src *"],
  ["referrer-policy", "unsafe-url", "no-referrer"],
  ["x-frame-options", "DENY", undefined],
  ["x-accel-redirect", "/internal", undefined],
  ["clear-site-data", '"cookies"', undefined],
])("a service's %s of %j becomes %j", (name, value, passed) => {
  const headers = headersForViewer([name, value], { origin: "https://p.example", headers: [] }, 5173, false);
  expect(new Headers(headers).get(name) ?? undefined).toBe(passed);
});

test.each([{ allowedHosts: ["api.example.com"] }, { allowedOrigins: ["https://example.com:8443"] }])(
  "a previewDomain that could set cookies for %j is refused at once",
  (known) => {
    const options = { db: newDb(), agents: [echoAgent().agent], previewDomain: "p.example.com", ...known };
    expect(() => new AgentServer(options)).toThrow("could set cookies");
  },
);

test("the API refuses a name that previews could set cookies for", async () => {
  const { api } = await previewRig(echoRequest, { previewDomain: "p.example.com", securityKey: "made-up" });
  const statuses = [];
  for (const headers of [
    { host: "api.example.com" },
    { "x-forwarded-host": "example.com" },
    { host: "api.example.net" },
  ])
    statuses.push((await visit(api, { path: "/agents", headers: { ...bearer("made-up"), ...headers } })).status);
  expect(statuses).toEqual([403, 403, 200]);
});
