import pg from "pg";
import { messageOf, systemCodeOf, TurnholdError } from "../../core/errors.js";

/** No message may repeat the URL, or any part of it that could be a piece of a badly escaped password. */
export function cannotConnect(message: string, cause?: unknown): TurnholdError {
  return new TurnholdError("database_unavailable", message, cause === undefined ? undefined : { cause });
}

export function unavailable(error: unknown): TurnholdError {
  const message = `The database did not answer (${messageOf(error)}). Check that Postgres is up and the URL is right.`;
  return cannotConnect(message, error);
}

/** Tells a statement that Postgres refused from one whose fate is unknown, because the connection went. */
export function classified(error: unknown): unknown {
  if (error instanceof pg.DatabaseError && error.message.includes("statement pooling")) {
    return cannotConnect("The database's pooler is in statement mode. Put it in transaction or session mode.", error);
  }
  // It did not run, and would fail on this connection for ever. On a new one it is prepared again.
  if (error instanceof pg.DatabaseError && error.routine === "RevalidateCachedQuery") {
    return cannotConnect("A migration has changed what a prepared statement returns. Try again.", error);
  }
  if (systemCodeOf(error) === "TH001")
    return new TurnholdError("schema_incompatible", messageOf(error), { cause: error });
  const refused = error instanceof pg.DatabaseError && !/^(08|57P|25P03)/.test(systemCodeOf(error) ?? "");
  return refused ? error : unavailable(error);
}

/**
 * What can go wrong with a new connection, known by its code and message. PgBouncer gives all its refusals one code.
 * Where the tries with and without TLS both fail, the earlier row is the better explanation.
 */
const CAUSES: readonly (readonly [sign: RegExp, what: string, remedy: string])[] = [
  [/client password must be|empty password/, "asks for a password, and none was given", "Put it in the URL."],
  [
    /^28P01|(password|SASL) authentication failed/,
    "refused the user name or password",
    "Check them, and that any @, / or % in them is percent-encoded.",
  ],
  [/^3D000|no such database/, "has no such database", "Create it, or correct its name in the URL."],
  [
    /^53300|no more connections allowed/,
    "has no room for another connection",
    "Lower poolSize, or raise the server's limit.",
  ],
  [/^57P03/, "is not taking connections yet", "Try again once it has started."],
  [/^42501/, "does not let this role connect", "Grant it CONNECT on the database."],
  [/unsupported startup parameter/, "does not take a parameter of the URL", "Remove it, or set it on the role."],
  [
    /^ERR_TLS_CERT_ALTNAME/,
    "has a certificate for another host name",
    "Use a name that the certificate has, or sslmode=verify-ca.",
  ],
  [/^CERT_(HAS_EXPIRED|NOT_YET_VALID|REVOKED)/, "has a certificate that is not valid now", "Have it renewed."],
  [
    /^(\w*SELF_SIGNED_CERT|UNABLE_TO_(VERIFY|GET)|CERT_|INVALID_(CA|PURPOSE))/,
    "has a certificate that no trusted authority signed",
    "Set sslrootcert to the file of your provider's authority.",
  ],
  [
    /client certificate|certificate authentication|alert (unknown ca|bad certificate|certificate)/,
    "wants a client certificate that it trusts",
    "Set sslcert and sslkey to one for this user.",
  ],
  [/^ERR_(SSL|TLS)_|before secure TLS connection/, "did not complete the TLS handshake", "Check its TLS settings."],
  [
    /(SSL|TLS)( connection)?( is)? required|connection is insecure/i,
    "requires TLS",
    "Use sslmode=require, or verify-full to check its certificate too.",
  ],
  [
    /pg_hba\.conf.*SSL (encryption|on)/,
    "does not admit this user from this address",
    "Have its pg_hba.conf or allow-list admit them.",
  ],
  [
    /pg_hba\.conf.*(no encryption|SSL off)/,
    "does not admit this user from this address without TLS",
    "Use sslmode=require, or have its pg_hba.conf admit them.",
  ],
  [/^(28|08P01|XX000)/, "refused the connection", "Check the user and the database in the URL."],
  [/does not support SSL/, "does not offer TLS", "Turn TLS on there or, on a network you trust, use sslmode=prefer."],
  [/^(ENOTFOUND|EAI_AGAIN)/, "has a host name that was not found", "Check that the URL is right."],
];

function rankOf(error: unknown): number {
  if (error instanceof TurnholdError) return -1;
  const rank = CAUSES.findIndex(([sign]) => sign.test(`${systemCodeOf(error) ?? ""} ${messageOf(error)}`));
  return rank === -1 ? CAUSES.length : rank;
}

export const offersNoTls = (error: unknown): boolean => /does not support SSL/.test(messageOf(error));

/** Says why the tries to connect to one host failed. */
export function connectionFailure(where: string, errors: readonly unknown[]): TurnholdError {
  const [error] = [...errors].sort((a, b) => rankOf(a) - rankOf(b));
  if (error instanceof TurnholdError) return error;
  const [, what = "did not answer", remedy = "Check that Postgres is up and the URL is right."] =
    CAUSES[rankOf(error)] ?? [];
  return cannotConnect(`The database at ${where} ${what} (${messageOf(error).trim()}). ${remedy}`, error);
}
