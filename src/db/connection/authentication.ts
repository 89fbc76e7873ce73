import type pg from "pg";
import { cannotConnect } from "./failure.js";
import { choice, type Parameters } from "./url.js";

const METHODS = ["password", "md5", "scram-sha-256", "gss", "sspi", "oauth", "none"];

function allowedMethods({ require_auth }: Parameters): string[] {
  const listed = require_auth?.split(",") ?? METHODS;
  if (listed.every((method) => METHODS.includes(method))) return listed;
  if (listed.every((method) => method.startsWith("!") && METHODS.includes(method.slice(1)))) {
    return METHODS.filter((method) => !listed.includes(`!${method}`));
  }
  throw cannotConnect(`The database URL's require_auth must list some of ${METHODS.join(", ")}.`);
}

export const channelBindingOf = (parameters: Parameters): string =>
  choice(parameters, "channel_binding", ["disable", "prefer", "require"]) ?? "prefer";

/**
 * Connects, and holds the server to `channel_binding=require` and `require_auth`, which pg ignores. A server that
 * asks for the password in another way is cut off before it is sent.
 */
export async function connectAsRequired(client: pg.Client, parameters: Parameters, encrypted: boolean): Promise<void> {
  const allowed = allowedMethods(parameters);
  const mustBind = channelBindingOf(parameters) === "require";
  const { connection } = client;
  let refusal: Error | undefined;
  let authenticated = false;
  const check = (method: string, bound = false): void => {
    authenticated = method !== "scram-sha-256";
    if (mustBind && !bound) {
      refusal ??= cannotConnect(
        "The database did not offer channel binding, which needs TLS and a SCRAM password, and which a pooler may lack. " +
          "Set those up, or replace channel_binding=require with sslmode=verify-full.",
      );
    } else if (!allowed.includes(method)) {
      refusal ??= cannotConnect(`The database authenticates by ${method}, which the URL's require_auth rules out.`);
    }
    if (refusal) connection.stream.destroy();
  };
  connection.once("authenticationCleartextPassword", () => check("password"));
  connection.once("authenticationMD5Password", () => check("md5"));
  connection.once("authenticationSASL", ({ mechanisms }: { mechanisms: string[] }) =>
    check("scram-sha-256", encrypted && mechanisms.includes("SCRAM-SHA-256-PLUS")),
  );
  // Only with this message has the server proved that it knows the password.
  connection.once("authenticationSASLFinal", () => (authenticated = true));
  await client.connect().catch((error: unknown) => Promise.reject(refusal ?? error));
  if (!authenticated) check("none");
  if (refusal) throw refusal;
}
