import { once } from "node:events";
import { get } from "node:http";
import { serve } from "@hono/node-server";
import { expect, onTestFinished, test } from "vitest";
import { eventually } from "../../../test/support/agents.js";
import { bearer, JWT, signedIn } from "../../../test/support/http.js";
import { connect, endOf, listening, socketServer } from "../../../test/support/socket.js";

const tokenOf = async (claims) => ({
  token: (await signedIn({ scopes: ["workflows:w:run"], ...claims })).authorization.slice("Bearer ".length),
});

test("bad messages get an error and leave the socket open, but an oversized one closes it", async () => {
  const { url } = await listening({ maxBodyBytes: 4096 });
  const client = await connect(url);
  const start = (fields) => JSON.stringify({ action: "start-workflow", workflow_id: "w", message: "hi", ...fields });
  for (const [message, problem] of [
    ["{", "not valid JSON"],
    ["[]", "not an object"],
    ["[".repeat(300), "nested more than"],
    [Buffer.from("{}"), "is binary"],
    ['{"action": "dance"}', "action: must be authenticate, ping"],
    [start({ message: " " }), "message: must not be blank"],
    [start({ files: [1] }), 'Unrecognized key: "files"'],
    [start({ workflow_id: "nope" }), "There is no workflow"],
    [start({ version: 1 }), "has no versions"],
    ['{"action": "reconnect", "workflow_id": "w", "run_id": "x"}', "There is no run x"],
  ]) {
    client.socket.send(message);
    expect((await client.until("error")).error).toContain(problem);
  }
  expect((await client.start("hi", { session_id: "", user_id: null })).event).toBe("queued");
  client.socket.send("x".repeat(4097));
  expect(await client.closed).toBe(1009);
});

test("a foreign origin is refused in every mode, a foreign host without auth, and other upgrades stay requests", async () => {
  const open = await listening({ allowedOrigins: ["https://app.example"] });
  const keyed = await listening({ securityKey: "key" });
  for (const [{ url }, options] of [
    [open, { origin: "https://evil.example" }],
    [open, { origin: "null" }],
    [open, { headers: { host: "rebound.example" } }],
    [keyed, { origin: "https://evil.example", headers: bearer("key") }],
  ]) {
    await expect(connect(url, options)).rejects.toThrow("403");
  }
  for (const origin of ["https://app.example", open.url]) await connect(open.url, { origin });
  await expect(connect(`${open.url}/elsewhere`)).rejects.toThrow("404");
  const [response] = await once(
    get(`${open.url}/health`, { headers: { connection: "upgrade", upgrade: "h2c" } }),
    "response",
  );
  expect(response.resume().statusCode).toBe(200);
});

test("the key comes in the handshake or in a message, within five tries", async () => {
  const { url, db } = await listening({ securityKey: "key" });
  await expect(connect(url, { headers: bearer("wrong") })).rejects.toThrow("401");
  expect((await connect(url, { headers: bearer("key") })).greeting.requires_auth).toBe(false);
  const [client, guesser] = [await connect(url), await connect(url)];
  expect(client.greeting.requires_auth).toBe(true);
  expect([(await client.start("hi")).event, (await client.ask("ping")).event]).toEqual([
    "auth_required",
    "auth_required",
  ]);
  expect((await client.ask("authenticate", { token: "wrong" })).event).toBe("auth_error");
  expect(await db.sql("SELECT FROM runs")).toEqual([]);
  // Without waiting: messages are answered in order.
  client.send("authenticate", { token: "key" });
  client.send("start-workflow", { workflow_id: "w", message: "hi" });
  await client.until("WorkflowCompleted");

  for (const token of ["1", "2", "3", "4", "5", "key"]) guesser.send("authenticate", { token });
  await expect(guesser.until("authenticated")).rejects.toThrow("closed");
  expect(await guesser.closed).toBe(1008);
});

test("a socket that does not authenticate, or no longer answers pings, is closed, and others are not", async () => {
  const { url } = await listening({ securityKey: "key", socketAuthSeconds: 0.05, keepAliveSeconds: 0.1 });
  const headers = bearer("key");
  const [good, silent, dead] = [
    await connect(url, { headers }),
    await connect(url),
    await connect(url, { headers, autoPong: false }),
  ];
  expect((await silent.until("auth_error")).error).toContain("did not authenticate within");
  expect([await silent.closed, await dead.closed]).toEqual([1008, 1006]);
  expect((await good.ask("ping")).event).toBe("pong");
});

test("a token's scopes, user and expiry hold on a socket, and a fresh token replaces it", async () => {
  const { url, db } = await listening({ jwt: JWT });
  const [ada, bob] = [await connect(url), await connect(url)];
  const now = Date.now() / 1000;
  expect((await ada.ask("authenticate", await tokenOf({ sub: "ada", exp: now - 60 }))).event).toBe("auth_error");
  expect((await ada.ask("authenticate", await tokenOf({}))).error).toContain("name no user");
  expect(await ada.ask("authenticate", await tokenOf({ sub: "ada", exp: now + 1e8 }))).toMatchObject({
    user_id: "ada",
  });
  await bob.ask("authenticate", await tokenOf({ sub: "bob" }));
  const run = await ada.start("hold", { user_id: "bob" });
  expect(await db.sql("SELECT user_id FROM sessions")).toEqual([{ user_id: "ada" }]);
  const hers = { workflow_id: "w", run_id: run.run_id };
  expect([
    await bob.ask("reconnect", hers),
    await bob.ask("continue-workflow", { ...hers, step_requirements: [] }),
    await bob.start("hi", { session_id: run.session_id }),
    await bob.start("hi", { workflow_id: "other" }),
  ]).toMatchObject([404, 404, 404, 403].map((status) => ({ event: "error", status })));

  expect((await ada.ask("authenticate", await tokenOf({ sub: "bob" }))).error).toContain("another user");
  await ada.ask("authenticate", await tokenOf({ sub: "ada", scopes: [] }));
  expect(await ada.until("error")).toMatchObject({ run_id: run.run_id, error_type: "permission_denied" });
  await ada.ask("authenticate", await tokenOf({ sub: "ada", exp: Date.now() / 1000 + 0.1 }));
  expect((await ada.until("auth_error")).error).toContain("expired");
  expect(await ada.closed).toBe(1008);
});

test("mounted in an app, it takes only its own upgrades, and asks the hook again for each action", async () => {
  const sessions = new Set(["sid=1", "Bearer t"]);
  const authenticate = ({ headers }) =>
    sessions.has(headers.get("authorization") ?? headers.get("cookie")) && { userId: "ada" };
  const { server } = socketServer({ basePath: "/os", authenticate });
  const app = serve({ fetch: server.fetch, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false });
  app.on(
    "upgrade",
    (request, socket, head) => server.upgrade(request, socket, head) || socket.end("HTTP/1.1 418 Mine\r\n\r\n"),
  );
  onTestFinished(() => void app.close());
  await once(app, "listening");
  const origin = `http://127.0.0.1:${app.address().port}`;
  const [url, headers] = [`${origin}/os`, { cookie: "sid=1" }];
  await expect(connect(origin, { headers })).rejects.toThrow("418");
  await expect(connect(url, { headers, origin: "http://localhost:3000" })).rejects.toThrow("403");

  const [byCookie, byToken] = [await connect(url, { headers, origin }), await connect(url)];
  await byCookie.until(endOf(await byCookie.start("hi")));
  expect((await byToken.ask("authenticate", { token: "t" })).event).toBe("authenticated");
  sessions.delete("sid=1");
  expect((await byCookie.start("hi")).event).toBe("auth_error");
  await server.close();
  expect(await byToken.closed).toBe(1001);
  await expect(connect(url)).rejects.toThrow("503");
});

test("the oldest socket that has not signed in makes way, and a full replica refuses the handshake", async () => {
  const { url } = await listening({ securityKey: "key", maxSockets: 3 });
  const [idle, browser] = [await connect(url), await connect(url)];
  expect(await idle.closed).toBe(1013);
  await browser.ask("authenticate", { token: "key" });
  const stranger = await connect(url);
  await connect(url, { headers: bearer("key") });
  await expect(connect(url, { headers: bearer("key") })).rejects.toThrow("503");
  expect((await browser.ask("ping")).event).toBe("pong");
  stranger.socket.close();
  await eventually(() => connect(url));
});

test("a user has 100 sockets, however they sign in", async () => {
  const { url } = await listening({ jwt: JWT });
  const { token } = await tokenOf({ sub: "ada" });
  const open = () => connect(url, { headers: bearer(token) });
  const [first] = await Promise.all(Array.from({ length: 100 }, open));
  await expect(open()).rejects.toThrow("429");
  const late = await connect(url);
  expect((await late.ask("authenticate", { token })).error).toContain("100 sockets");
  expect((await late.ask("authenticate", await tokenOf({ sub: "bob" }))).event).toBe("authenticated");
  expect((await first.ask("authenticate", { token })).event).toBe("authenticated");
  first.socket.close();
  await eventually(open);
});

test("a large message is not read until its socket has signed in", async () => {
  const { url } = await listening({ securityKey: "key", socketAuthSeconds: 0.5 });
  const [stranger, user] = [await connect(url), await connect(url)];
  const message = "x".repeat(500_000);
  user.send("authenticate", { token: "key" });
  for (const client of [user, stranger]) client.send("start-workflow", { workflow_id: "w", message });
  await user.until("queued");
  await stranger.until("auth_error");
  expect(stranger.frames.map(({ event }) => event)).toEqual(["connected", "auth_error"]);
});
