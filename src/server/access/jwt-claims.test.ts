import { expect, test } from "vitest";
import { newDb } from "../../../test/support/agents.js";
import { apiOn, echoAgent, JWT, signedIn, startApi } from "../../../test/support/http.js";
import { connect, listening } from "../../../test/support/socket.js";
import { TurnholdClient } from "../../client/index.js";
import { Service } from "../../compose/service.js";
import { authorize } from "./caller.js";
import { tokenVerifier } from "./jwt.js";
import { jwtSchema } from "./jwt-options.js";

const [READ, RUN, ADMIN] = ["agents:read", "agents:run", "agent_os:admin"];
const API = "https://api.example.com";
const SUPABASE = { sub: "ada", aud: "authenticated", role: "authenticated", session_id: "a-login", aal: "aal1" };

const tokenOf = async (...args) => (await signedIn(...args)).authorization.slice("Bearer ".length);
const callerOf = async (claims, jwt = {}) =>
  tokenVerifier(jwtSchema.parse({ ...JWT, ...jwt }), "turnhold")(await tokenOf({ sub: "ada", ...claims }));

test.for([
  ["Auth0 and Keycloak", { scope: `openid profile ${READ}  ${RUN}` }, {}, ["openid", "profile", READ, RUN]],
  ["Auth0 with roles", { scope: "openid profile", permissions: [READ, RUN] }, {}, [READ, RUN]],
  ["Auth0, where the application asked for less", { scope: READ, permissions: [READ, RUN, ADMIN] }, {}, [READ]],
  ["Okta", { scp: ["openid", RUN] }, {}, ["openid", RUN]],
  ["Entra", { scp: `User.Read ${RUN}` }, {}, ["User.Read", RUN]],
  ["Entra, for an application", { roles: [RUN] }, { scopesClaim: ["scp", "roles"] }, [RUN]],
  ["Keycloak's roles", { realm_access: { roles: [RUN] }, scope: READ }, { scopesClaim: "realm_access.roles" }, [RUN]],
  ["a claim named by a URL", { [`${API}/may`]: [RUN] }, { scopesClaim: `${API}/may` }, [RUN]],
  [
    "claims that are added up",
    { scope: READ, permissions: [RUN] },
    { scopesClaim: ["scope", "permissions"] },
    [READ, RUN],
  ],
  ["Cognito, by the server's id", { scope: `turnhold/${RUN}` }, {}, [RUN]],
  ["Cognito, by the audience", { aud: API, scope: `${API}/${RUN}` }, { audience: API }, [RUN]],
  [
    "Cognito, by a prefix",
    { scope: `${API}/${RUN} billing/${READ}` },
    { scopePrefix: `${API}/` },
    [RUN, `billing/${READ}`],
  ],
  ["Cognito, for another service", { scope: `billing/${RUN} billing/${ADMIN}` }, {}, []],
  ["an issuer with some for a factory to read", { scopes: [RUN, "plan:pro"] }, {}, [RUN, "plan:pro"]],
  ["a login alone", { scope: "openid profile" }, {}, []],
  ["scopes beside others", { scopes: [READ], scope: ADMIN }, {}, [READ]],
  ["empty scopes beside others", { scopes: [], permissions: [RUN] }, { defaultScopes: [RUN] }, []],
  ["an id with spaces", { scopes: [`sessions:my ${ADMIN} x:read`] }, {}, [`sessions:my ${ADMIN} x:read`]],
  ["another service's permissions", { scope: RUN, permissions: { billing: true } }, {}, [RUN]],
  ["Supabase", SUPABASE, {}, []],
  ["Supabase, with defaults", SUPABASE, { defaultScopes: [RUN] }, [RUN]],
  ["Supabase's public key", { sub: undefined, role: "anon" }, { defaultScopes: [RUN] }, []],
  ["a narrow token, with defaults", { scope: READ }, { defaultScopes: [RUN] }, [READ]],
])("the scopes of %s", async ([, claims, jwt, scopes]) => {
  expect(await callerOf(claims, jwt)).toMatchObject({ scopes, admin: false });
});

test("the admin scope counts in any of the claims, and cannot be a default", async () => {
  for (const claim of ["scopes", "scope", "scp", "permissions"]) {
    expect((await callerOf({ [claim]: `openid ${ADMIN}` })).admin).toBe(true);
  }
  await expect(callerOf({}, { defaultScopes: [ADMIN] })).rejects.toThrow("not the admin scope");
});

test.for([
  [SUPABASE, /no scopes under scopes, scope, scp, permissions.*jwt.defaultScopes/],
  [{ scope: "openid profile" }, /needs the scope agents:run\. The token's scope claim has "openid", "profile"\.$/],
  [{ scope: READ, permissions: [RUN] }, /Only scope counts.*jwt.scopesClaim/],
  [{ scope: `${API}/${RUN}` }, /jwt.scopePrefix/],
])("a 403 for %j says why", async ([claims, why]) => {
  const caller = await callerOf(claims);
  expect(() => authorize(caller, { resource: "agents", actions: ["run"] }, String)).toThrow(why);
});

test("two chats of one Supabase login run in the sessions that they asked for", async () => {
  const api = await startApi({ jwt: { ...JWT, audience: "authenticated", defaultScopes: [RUN] } });
  for (const session_id of ["first", "second"]) {
    const { body } = await api.run("hi", { session_id }, await signedIn(SUPABASE));
    expect(body).toMatchObject({ session_id, user_id: "ada" });
  }
});

test.for([
  [[{ exp: 1 }], "token_expired", "The token has expired. Get a new one."],
  [[{ exp: 1 }, new TextEncoder().encode("another key")], "token_invalid", "not signed with a key that this server"],
  [[{ exp: 1, aud: "billing" }], "token_invalid", 'for another service, "billing"'],
  [[{ aud: undefined }], "token_invalid", "names no audience"],
  [[{ iss: "them" }], "token_invalid", 'from another issuer, "them"'],
  [[{ nbf: 2 ** 33 }], "token_invalid", "not valid yet"],
  [[{ exp: "soon" }], "token_invalid", "exp claim is not a time"],
  [[{ sub: 7 }], "token_invalid", "sub claim must be text"],
  [[{}, undefined, { alg: "HS512" }], "token_invalid", 'signed with "HS512", and this server takes HS256'],
  ["opaque", "token_invalid", "not a signed JWT"],
])("the client learns why token %# is refused", async ([made, reason, words]) => {
  const jwt = { ...JWT, audience: "api", issuer: "us" };
  const api = apiOn(new Service({ db: newDb(), agents: [echoAgent().agent] }), { jwt });
  const [claims, ...how] = made;
  const token = Array.isArray(made) ? await tokenOf({ sub: "ada", aud: "api", iss: "us", ...claims }, ...how) : made;
  const fetch = (url, init) => api.app.fetch(new Request(url, init));
  await expect(new TurnholdClient({ url: "http://localhost", fetch, token }).queue.list()).rejects.toMatchObject({
    code: "unauthenticated",
    reason,
    message: expect.stringContaining(words),
  });
});

test("a socket reads a token as a request does, and says when one has expired", async () => {
  const client = await connect((await listening({ jwt: JWT })).url);
  const signIn = async (claims) => client.ask("authenticate", { token: await tokenOf({ ...SUPABASE, ...claims }) });
  expect(await signIn({ exp: 1 })).toMatchObject({ event: "auth_error", reason: "token_expired" });
  await signIn({ scope: "openid workflows:run" });
  expect(await client.start("hi", { session_id: "chosen" })).toMatchObject({ event: "queued", session_id: "chosen" });
  await signIn({ scope: "workflows:run", exp: Date.now() / 1000 + 0.1 });
  expect(await client.until("auth_error")).toMatchObject({ reason: "token_expired" });
});
