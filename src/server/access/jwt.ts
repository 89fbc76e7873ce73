import { createPublicKey, createSecretKey, type KeyObject } from "node:crypto";
import { readFileSync } from "node:fs";
import {
  createLocalJWKSet,
  createRemoteJWKSet,
  errors,
  type JWTPayload,
  type JWTVerifyGetKey,
  type JWTVerifyOptions,
  jwtVerify,
} from "jose";
import { messageOf, TurnholdError } from "../../core/errors.js";
import { idSchema } from "../../core/ids.js";
import { HttpError, RETRY_SOON } from "../http/responses.js";
import type { Caller } from "./caller.js";
import { invalidToken, tokenRefusal } from "./jwt-errors.js";
import type { JwtSettings } from "./jwt-options.js";
import { claimAt, scopeReader } from "./jwt-scopes.js";

export const unauthorized = (detail: string): HttpError => new HttpError(401, detail, { "www-authenticate": "Bearer" });

const KEY_TYPES: Record<string, string> = { RS: "rsa", PS: "rsa", ES: "ec", Ed: "ed25519" };

function importKey(text: string, algorithm: string): KeyObject {
  if (algorithm.startsWith("HS")) {
    // Anyone who has the public key could sign with it.
    if (text.includes("-----BEGIN")) throw new Error("a PEM key is no shared secret");
    return createSecretKey(text, "utf8");
  }
  const key = createPublicKey(text);
  if (key.asymmetricKeyType !== KEY_TYPES[algorithm.slice(0, 2)]) throw new Error(`it is ${key.asymmetricKeyType}`);
  return key;
}

function setting<Value>(subject: string, remedy: string, read: () => Value): Value {
  try {
    return read();
  } catch (cause) {
    throw new TurnholdError("invalid_settings", `${subject} (${messageOf(cause)}). ${remedy}`, { cause });
  }
}

function remoteKeys(url: string): JWTVerifyGetKey {
  const keys = createRemoteJWKSet(new URL(url));
  return (header, token) =>
    keys(header, token).catch((error: unknown) => {
      if (error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWKSMultipleMatchingKeys) throw error;
      // Not a 401: the client would throw away a token that may well be good.
      throw new HttpError(503, "The keys that verify tokens could not be fetched. Check jwt.jwksUrl.", RETRY_SOON);
    });
}

function keySources({ verificationKeys, jwksFile, jwksUrl, algorithm }: JwtSettings): JWTVerifyGetKey[] {
  const sources = verificationKeys.map((text, index): JWTVerifyGetKey => {
    const remedy = "Give a PEM public key and its algorithm, or a shared secret and an HS algorithm.";
    const key = setting(`jwt.verificationKeys.${index} does not suit ${algorithm}`, remedy, () =>
      importKey(text, algorithm),
    );
    return () => key;
  });
  if (jwksFile) {
    const read = (): JWTVerifyGetKey => createLocalJWKSet(JSON.parse(readFileSync(jwksFile, "utf8")));
    sources.push(setting("jwt.jwksFile could not be read", "Give the path of a JSON Web Key Set.", read));
  }
  if (jwksUrl) sources.push(remoteKeys(jwksUrl));
  return sources;
}

async function verifyWithAny(
  token: string,
  sources: JWTVerifyGetKey[],
  options: JWTVerifyOptions,
): Promise<JWTPayload> {
  const untried = [...sources];
  let failure: unknown;
  for (const source of untried) {
    try {
      return (await jwtVerify(token, source, options)).payload;
    } catch (error) {
      if (error instanceof HttpError) throw error;
      failure = error;
      if (error instanceof errors.JWKSMultipleMatchingKeys) for await (const key of error) untried.push(() => key);
      // The signature was good, so no other key can do better.
      if (error instanceof errors.JWTExpired || error instanceof errors.JWTClaimValidationFailed) break;
    }
  }
  throw tokenRefusal(failure, token, String(options.algorithms));
}

function idClaim(payload: JWTPayload, name: string): string | undefined {
  const id = idSchema.optional().safeParse(claimAt(payload, name));
  if (id.success) return id.data;
  throw invalidToken(`The token's ${name} claim must be text of 1 to 256 characters, with no control characters.`);
}

export function tokenVerifier(jwt: JwtSettings, serverId: string): (token: string) => Promise<Caller> {
  const sources = keySources(jwt);
  const audience = (jwt.verifyAudience ?? jwt.audience !== undefined) ? (jwt.audience ?? serverId) : undefined;
  const options = { algorithms: [jwt.algorithm], audience, issuer: jwt.issuer, clockTolerance: 5 };
  const readScopes = scopeReader(jwt, serverId);
  return async (token) => {
    const payload = await verifyWithAny(token, sources, options);
    return {
      ...readScopes(payload),
      userId: idClaim(payload, "sub"),
      sessionId: jwt.sessionIdClaim && idClaim(payload, jwt.sessionIdClaim),
      claims: payload,
      expiresAt: payload.exp === undefined ? undefined : payload.exp * 1000,
    };
  };
}
