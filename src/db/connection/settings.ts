import pg from "pg";
import { SCHEMA_VERSION } from "../migration-list.js";
import type { Client } from "./connect.js";

function settings(set: "SET" | "SET LOCAL", client: Client, schema: string): string {
  // Without the timeout, a replica frozen inside a transaction would hold its row locks for ever.
  return `${set} search_path = ${pg.escapeIdentifier(schema)}; ${set} idle_in_transaction_session_timeout = '10s';
    ${set} application_name = ${pg.escapeLiteral(client.applicationName)}; ${set} turnhold.known_version = ${SCHEMA_VERSION}`;
}

/** Gives turnhold's settings to a session that is this client's alone. */
export const setForSession = (client: Client, schema: string): string =>
  `${settings("SET", client, schema)}; SET default_transaction_isolation = 'read committed'`;

/** Begins a transaction that has the same settings, and leaves none behind. */
export const beginWithSettings = (client: Client, schema: string): string =>
  `BEGIN ISOLATION LEVEL READ COMMITTED; ${settings("SET LOCAL", client, schema)}`;
