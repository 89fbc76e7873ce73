import type { JWTPayload } from "jose";
import { quoted } from "../http/responses.js";
import { type Caller, isScope } from "./caller.js";
import { invalidToken } from "./jwt-errors.js";
import type { JwtSettings } from "./jwt-options.js";

/**
 * Never added up. Auth0's `permissions` is all that the user may do, and its `scope` the part that this application
 * asked for. And an issuer that writes `scopes` for this server may let any application ask for any `scope`.
 */
const USUAL_CLAIMS = ["scopes", "scope", "scp", "permissions"];

const MAX_SHOWN = 12;

interface ScopeClaim {
  name: string;
  /** As the token has them. */
  values: string[];
}

/** A claim by its name, which may have dots of its own, or else by its path. */
export function claimAt(payload: JWTPayload, name: string): unknown {
  const inside = (value: unknown, key: string): unknown =>
    typeof value === "object" && value !== null && Object.hasOwn(value, key) ? Reflect.get(value, key) : undefined;
  return inside(payload, name) ?? name.split(".").reduce(inside, payload) ?? undefined;
}

/** A claim that is only guessed at may be another service's, in a shape of its own. */
function readClaim(payload: JWTPayload, name: string, guessed: boolean): ScopeClaim[] {
  const value = claimAt(payload, name);
  if (typeof value === "string") return [{ name, values: value.split(" ").filter(Boolean) }];
  if (Array.isArray(value) && value.every((each) => typeof each === "string")) return [{ name, values: value }];
  if (value === undefined || guessed) return [];
  throw invalidToken(`The token's ${name} claim must be a list of strings, or one string with spaces between them.`);
}

function contentsOf({ name, values }: ScopeClaim): string {
  const shown = values.slice(0, MAX_SHOWN).map(quoted).join(", ") || "nothing";
  return `The token's ${name} claim has ${shown}${values.length > MAX_SHOWN ? " and more" : ""}.`;
}

export function scopeReader(
  { scopesClaim, scopePrefix, defaultScopes, adminScope, audience }: JwtSettings,
  serverId: string,
): (payload: JWTPayload) => Pick<Caller, "admin" | "scopes" | "explainScopes"> {
  const names = scopesClaim === undefined ? USUAL_CLAIMS : [scopesClaim].flat();
  // Not just any prefix, since under another one the same word is another service's scope.
  const prefixes = scopePrefix ? [scopePrefix] : [audience ?? serverId].flat().map((name) => `${name}/`);
  const isOurs = (scope: string): boolean => scope === adminScope || isScope(scope);
  const withoutPrefix = (value: string): string => {
    const bare = prefixes.filter((prefix) => value.startsWith(prefix)).map((prefix) => value.slice(prefix.length));
    return [value, ...bare].find(isOurs) ?? value;
  };
  const scopesIn = ({ values }: ScopeClaim): string[] => values.map(withoutPrefix).filter(isOurs);

  function explain(present: ScopeClaim[], used: ScopeClaim[]): string {
    if (present.length === 0) {
      return `The token has no scopes under ${names.join(", ")}. Have its issuer add them, or set jwt.scopesClaim or jwt.defaultScopes.`;
    }
    const sentences = present.map(contentsOf);
    if (present.some((claim) => !used.includes(claim) && scopesIn(claim).length > 0)) {
      sentences.push(`Only ${used[0]?.name} counts, unless jwt.scopesClaim says otherwise.`);
    }
    const hasPrefix = (value: string): boolean => isOurs(value.slice(value.lastIndexOf("/") + 1));
    if (present.some((claim) => scopesIn(claim).length === 0 && claim.values.some(hasPrefix))) {
      sentences.push("If that prefix stands for this server, set jwt.scopePrefix to it.");
    }
    return sentences.join(" ");
  }

  return (payload) => {
    const present = names.flatMap((name) => readClaim(payload, name, !scopesClaim && name !== "scopes"));
    const deciding = present.filter((claim) => claim.name === "scopes" || scopesIn(claim).length > 0);
    const used = scopesClaim ? deciding : deciding.slice(0, 1);
    // Those that mean nothing here are kept for factories, which may have scopes of their own.
    const scopes = used.flatMap(({ values }) => values.map(withoutPrefix));
    return {
      admin: scopes.includes(adminScope),
      // Supabase's public key is a signed token too, with no user.
      scopes: used.length === 0 && payload.sub ? defaultScopes : scopes,
      explainScopes: () => explain(present, used),
    };
  };
}
