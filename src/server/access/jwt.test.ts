import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { UnsecuredJWT } from "jose";
import { expect, onTestFinished, test } from "vitest";
import { newDb, scratchDir } from "../../../test/support/agents.js";
import { apiOn, bearer, echoAgent, JWT, signedIn } from "../../../test/support/http.js";
import { Service } from "../../compose/service.js";

const [first, second, stranger] = [1, 2, 3].map(() => generateKeyPairSync("rsa", { modulusLength: 2048 }));
const pem = ({ publicKey }) => publicKey.export({ type: "spki", format: "pem" });
const keySet = JSON.stringify({ keys: [first, second].map(({ publicKey }) => publicKey.export({ format: "jwk" })) });
const CLAIMS = { sub: "ada", scopes: ["agents:read"] };
const signedBy = ({ privateKey }) => signedIn(CLAIMS, privateKey, { alg: "RS256" });

function gateWith(jwt) {
  const api = apiOn(new Service({ db: newDb(), agents: [echoAgent().agent] }), { id: "mine", jwt });
  return async (headers) => (await api.get("/agents", await headers)).status;
}

test("a token passes if any key verifies it, from a list, a file or a URL", async () => {
  const jwksFile = join(scratchDir(), "jwks.json");
  writeFileSync(jwksFile, keySet);
  const issuer = createServer(({ url }, response) => response.writeHead(url === "/keys" ? 200 : 500).end(keySet));
  await once(issuer.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void issuer.close());
  const url = `http://127.0.0.1:${issuer.address().port}`;
  for (const jwt of [{ verificationKeys: [pem(first), pem(second)] }, { jwksFile }, { jwksUrl: `${url}/keys` }]) {
    const status = gateWith(jwt);
    expect(await status(signedBy(first))).toBe(200);
    expect(await status(signedBy(second))).toBe(200);
    expect(await status(signedBy(stranger))).toBe(401);
    expect(await status(signedIn(CLAIMS, new TextEncoder().encode(pem(first))))).toBe(401);
    expect(await status(bearer(new UnsecuredJWT(CLAIMS).encode()))).toBe(401);
    expect(await status(bearer("a.b.c"))).toBe(401);
  }
  expect(await gateWith({ jwksUrl: `${url}/down` })(signedBy(first))).toBe(503);
});

test.each([
  [{}, { exp: 1 }, 401],
  [{}, { nbf: 2 ** 33 }, 401],
  [{}, { sub: "" }, 401],
  [{}, { sub: "a\0" }, 401],
  [{}, { scopes: "agents:read" }, 200],
  [{}, { scopes: [1] }, 401],
  [{}, { scopes: undefined }, 403],
  [{}, { aud: "other" }, 200],
  [{ verifyAudience: true }, { aud: "other" }, 401],
  [{ verifyAudience: true }, { aud: "mine" }, 200],
  [{ audience: "api" }, {}, 401],
  [{ audience: "api" }, { aud: ["other", "api"] }, 200],
  [{ issuer: "us" }, { iss: "them" }, 401],
  [{ adminScope: "root" }, { scopes: ["root"] }, 200],
  [{ adminScope: "root" }, { scopes: ["agent_os:admin"] }, 403],
])("with %j, the claims %j give %i", async (jwt, claims, status) => {
  expect(await gateWith({ ...JWT, ...jwt })(signedIn({ ...CLAIMS, ...claims }))).toBe(status);
});

test("keys that cannot work are refused at once", () => {
  expect(() => gateWith({ verificationKeys: ["secret"] })).toThrow(/verificationKeys.0 does not suit RS256/);
  expect(() => gateWith({ verificationKeys: [pem(first)], algorithm: "HS256" })).toThrow(/no shared secret/);
  expect(() => gateWith({ verificationKeys: [pem(first)], algorithm: "ES256" })).toThrow(/it is rsa/);
  expect(() => gateWith({ jwksFile: join(scratchDir(), "none.json") })).toThrow(/jwksFile could not be read/);
});
