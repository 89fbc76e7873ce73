import { z } from "zod";
import { isScope } from "./caller.js";

const ALGORITHMS = [
  ...["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"],
  ...["HS256", "HS384", "HS512"],
] as const;

/**
 * How bearer tokens are verified. Give at least one source of keys.
 *
 * @example
 * const jwt: JwtOptions = { jwksUrl: "https://login.example.com/.well-known/jwks.json", audience: "agents" };
 */
export interface JwtOptions {
  /** PEM public keys or, for an `HS` algorithm, shared secrets. Each is tried, so that keys can be rotated. */
  verificationKeys?: readonly string[];
  /** A JSON Web Key Set, read once at start. */
  jwksFile?: string;
  /** A JSON Web Key Set, fetched when needed and cached. */
  jwksUrl?: string;
  /** The only algorithm that is accepted. Default `"RS256"`. */
  algorithm?: `${"RS" | "PS" | "ES" | "HS"}${256 | 384 | 512}` | "EdDSA";
  /** What `aud` must hold. Without it, a token that the same issuer made for another service is accepted. */
  audience?: string | readonly string[];
  /** Checks `aud` against `audience`, or else the server's id. Default: true if `audience` is given. */
  verifyAudience?: boolean;
  /** What `iss` must be. */
  issuer?: string;
  /** The scope that allows everything. Default `"agent_os:admin"`. */
  adminScope?: string;
  /**
   * The claim that holds the scopes, or several whose scopes are added up. Dots reach into an object. Default: `scopes`
   * if the token has it, or else the first of `scope`, `scp` and `permissions` that holds a scope of this server.
   */
  scopesClaim?: string | readonly string[];
  /** What the issuer puts before each scope, as Cognito does. Default: the audience, or else the server's id, and `/`. */
  scopePrefix?: string;
  /** What a token may do that names a user and carries no scopes of this server, such as Supabase's. Default: nothing. */
  defaultScopes?: readonly string[];
  /** A claim that replaces the session of each request. Default: none, since Supabase's `session_id` means a login. */
  sessionIdClaim?: string;
}

const text = z.string().min(1);

export const jwtSchema = z
  .strictObject({
    verificationKeys: z.array(text).default([]),
    jwksFile: text.optional(),
    jwksUrl: z.url({ protocol: /^https?$/ }).optional(),
    algorithm: z.enum(ALGORITHMS).default("RS256"),
    audience: z.union([text, z.array(text).min(1)]).optional(),
    verifyAudience: z.boolean().optional(),
    issuer: text.optional(),
    adminScope: text.default("agent_os:admin"),
    scopesClaim: z.union([text, z.array(text).min(1)]).optional(),
    scopePrefix: text.optional(),
    defaultScopes: z
      .array(text.refine(isScope, "must be a scope such as agents:run, and not the admin scope"))
      .default([]),
    sessionIdClaim: text.optional(),
  })
  .refine(
    ({ verificationKeys, jwksFile, jwksUrl }) => verificationKeys.length > 0 || jwksFile || jwksUrl,
    "needs verificationKeys, jwksFile or jwksUrl",
  );

export type JwtSettings = z.output<typeof jwtSchema>;
