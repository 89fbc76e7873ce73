import { decodeProtectedHeader, errors } from "jose";
import type { WireError } from "../../wire/fields.js";
import { HttpError, quoted } from "../http/responses.js";

function refusedToken(reason: WireError["reason"], detail: string): HttpError {
  return new HttpError(401, { detail, reason }, { "www-authenticate": 'Bearer error="invalid_token"' });
}

export const invalidToken = (detail: string): HttpError => refusedToken("token_invalid", detail);

function claimFault({ claim, reason, payload }: errors.JWTClaimValidationFailed): string {
  const value = quoted([payload[claim]].flat().join(", "));
  if (claim === "aud" || claim === "iss") {
    const [what, option] = claim === "aud" ? ["for another service", "audience"] : ["from another issuer", "issuer"];
    return reason === "missing"
      ? `The token names no ${option}. Use one that has an ${claim} claim, or check jwt.${option} on the server.`
      : `The token is ${what}, ${value}. Get one for this server, or check its jwt.${option}.`;
  }
  return claim === "nbf" && reason === "check_failed"
    ? "The token is not valid yet. Check the clocks of its issuer and of this server."
    : `The token's ${claim} claim is not a time in seconds. Get a new token.`;
}

/** Says in plain words why jose refused a token. */
export function tokenRefusal(error: unknown, token: string, algorithm: string): HttpError {
  if (error instanceof errors.JWTExpired) return refusedToken("token_expired", "The token has expired. Get a new one.");
  if (error instanceof errors.JWTClaimValidationFailed) return invalidToken(claimFault(error));
  if (error instanceof errors.JOSEAlgNotAllowed) {
    const used = quoted(String(decodeProtectedHeader(token).alg));
    return invalidToken(
      `The token is signed with ${used}, and this server takes ${algorithm}. Check its jwt.algorithm.`,
    );
  }
  return invalidToken(
    error instanceof errors.JWSInvalid || error instanceof errors.JWTInvalid
      ? "The token is not a signed JWT. Send the whole of an access token that was issued for this server."
      : "The token was not signed with a key that this server trusts. Get one from this server's issuer.",
  );
}
