import { createHash, timingSafeEqual } from "node:crypto";
import { z } from "zod";
import { idSchema } from "../../core/ids.js";
import { parse } from "../../core/parse.js";
import { decodePercent } from "../http/body.js";
import { HttpError } from "../http/responses.js";
import type { HttpSettings } from "../options.js";
import type { Caller } from "./caller.js";
import { tokenVerifier, unauthorized } from "./jwt.js";
import { invalidToken } from "./jwt-errors.js";

export type Identify = (request: Request) => Promise<Caller>;

const OPERATOR: Caller = { admin: true };

function bearerToken(request: Request): string {
  const token = /^Bearer +(.+)$/i.exec(request.headers.get("authorization") ?? "")?.[1];
  if (!token) throw unauthorized("The request has no credentials. Send the header Authorization: Bearer <token>.");
  return token;
}

/** Compared as digests, so that the time taken gives away neither the key's bytes nor its length. */
const digest = (text: string): Buffer => createHash("sha256").update(text).digest();

function byKey(securityKey: string): Identify {
  const expected = digest(securityKey);
  return async (request) => {
    if (timingSafeEqual(digest(bearerToken(request)), expected)) return OPERATOR;
    throw invalidToken("The bearer token is not this server's security key.");
  };
}

const identitySchema = z.object({
  userId: idSchema.optional(),
  scopes: z.array(z.string()).optional(),
  admin: z.boolean().default(false),
  claims: z.record(z.string(), z.json().optional()).optional(),
});

/** A page cannot tell when its cookie becomes another user's, so it names the user that it is showing. */
function checkExpectedUser(request: Request, userId = ""): void {
  const expected = request.headers.get("x-expected-user");
  if (expected === null || decodePercent(expected, "X-Expected-User") === userId) return;
  throw unauthorized("Another user is signed in than the one that X-Expected-User names. GET /me says who.");
}

function byHook(authenticate: NonNullable<HttpSettings["authenticate"]>): Identify {
  return async (request) => {
    // What the hook throws is the application's own, and may not be fit for a stranger to read.
    const identity = await (async () => authenticate(request))().catch(() => undefined);
    if (!identity) throw unauthorized("The request was not authenticated. Sign in, and send it again.");
    const caller = parse(identitySchema, identity, "invalid_settings", "What authenticate returned");
    checkExpectedUser(request, caller.userId);
    return caller;
  };
}

function isolating(identify: Identify): Identify {
  return async (request) => {
    const caller = await identify(request);
    if (caller.admin) return caller;
    if (caller.userId !== undefined) return { ...caller, confinedTo: caller.userId };
    const remedy = "Give the token a sub claim (from authenticate, a userId), or turn userIsolation off.";
    throw new HttpError(403, `The credentials name no user, and users are isolated. ${remedy}`);
  };
}

export function identifier({ id, authenticate, jwt, securityKey, userIsolation }: HttpSettings): Identify {
  const withUsers = (identify: Identify): Identify => (userIsolation ? isolating(identify) : identify);
  if (authenticate) return withUsers(byHook(authenticate));
  if (jwt) {
    const verify = tokenVerifier(jwt, id);
    return withUsers(async (request) => verify(bearerToken(request)));
  }
  return securityKey ? byKey(securityKey) : async () => OPERATOR;
}
