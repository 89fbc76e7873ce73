import { expect, test } from "vitest";
import { faulty } from "../../../test/support/faulty-fetch.js";
import { apiOn, bearer, JWT, signedIn, startApi } from "../../../test/support/http.js";
import { TurnholdClient } from "../../client/index.js";

test("a caller is told who it is and what it may do, in each mode", async () => {
  const { service } = await startApi();
  const me = (options, headers?) =>
    new TurnholdClient({ url: "http://localhost", headers, fetch: faulty(apiOn(service, options)) }).me();
  const operator = { user_id: null, session_id: null, admin: true, grants: { "sessions:delete": "all" } };
  expect(await me({ maxBodyBytes: 1000 })).toMatchObject({ ...operator, max_body_bytes: 1000 });
  expect(await me({ securityKey: "key" }, bearer("key"))).toMatchObject(operator);
  const scopes = ["agents:a:b:run", "agents:*:read", "sessions:read"];
  expect(await me({ jwt: JWT }, await signedIn({ sub: "ada", scopes }))).toMatchObject({
    user_id: "ada",
    admin: false,
    grants: { "agents:run": ["a:b"], "agents:read": "all", "sessions:read": "all", "sessions:delete": [] },
  });
  expect(await me({ authenticate: () => ({ userId: "bob" }) })).toMatchObject({
    ...operator,
    ...{ user_id: "bob", admin: false },
  });
});

test("a request that expects another user than the hook finds is refused, and runs nothing", async () => {
  const api = await startApi({ authenticate: () => ({ userId: "zoë" }) });
  const as = async (user) => (await api.run("hi", {}, { "x-expected-user": encodeURIComponent(user) })).status;
  expect([await as("ada"), await as(""), await as("zoë")]).toEqual([401, 401, 200]);
  expect((await api.get("/sessions")).body.data).toHaveLength(1);
});

test("an agent is listed with the limits on what it can be sent", async () => {
  const api = await startApi({ agent: { maxMessageBytes: 10, attachments: { maxCount: 2, maxBytes: 300 } } });
  expect((await api.get("/agents/fn")).body.limits).toMatchObject({
    max_message_bytes: 10,
    max_attachments: 2,
    max_attachment_bytes: 300,
  });
});
