import type { AuthMode } from "../options.js";

const BEARER =
  "Send it with each request as `Authorization: Bearer <token>`. To try requests on this page, paste it under Authentication.";

const AUTHENTICATION: Record<AuthMode, string> = {
  none: "This server asks for no credentials. Its operator can turn them on with `securityKey`, `jwt` or `authenticate`.",
  security_key: `The token is the server's security key, which its operator has. ${BEARER}`,
  jwt: `The token is a JWT from your identity provider. Its \`sub\` is the user, and each route below names the scopes that it needs. ${BEARER}`,
  custom:
    "The application that this server is part of decides who you are. Send what it expects, such as its cookie or an `Authorization` header.",
};

/** The top of the documentation, in Markdown. */
export function introduction(about: string, mode: AuthMode): string {
  return `${about}

## Authentication

${AUTHENTICATION[mode]}

## A first run

1. List the agents with \`GET /agents\`.
2. Send one a message with \`POST /agents/{agent_id}/runs\`. A run is one turn of a session, and runs with the same \`session_id\` go on from each other.
3. Read what it changed with \`GET /filesystem/diff\`.

The examples all use the session \`example\`, so they can be run one after another. Put in a \`run_id\` from an earlier answer${mode === "none" ? "" : ", your agent's id and your token"}.

## Errors

An error has \`detail\` for people and, mostly, \`error_type\` for programs. After a 429 or a 503, wait for as long as \`Retry-After\` says and send the request again. With an \`Idempotency-Key\` header, a run that is sent twice is run once.`;
}
