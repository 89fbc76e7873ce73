import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { messageOf } from "../../core/errors.js";
import { channelBindingOf, connectAsRequired } from "./authentication.js";
import { cannotConnect, connectionFailure, offersNoTls } from "./failure.js";
import { tlsTries } from "./tls.js";
import { choice, type Host, hostsOf, type Parameters, readUrl } from "./url.js";

/** pg has all of these, but its types leave them out. */
type PgClient = pg.Client & {
  processID: number;
  connectionParameters: { application_name?: string | undefined };
  ref(): void;
  unref(): void;
};

/** Its `applicationName` is not yet set. Given at login, PgBouncer would leave it to clients that have no name. */
export type Client = PgClient & { applicationName: string };

// Sequence numbers, fences and sizes are bigint in Postgres and far below 2^53 here.
const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

const DEFAULTS: pg.ClientConfig = {
  types,
  connectionTimeoutMillis: 10_000,
  keepAlive: true,
  // The system's own delay is two hours, for which a listener would not notice that its connection had been cut.
  keepAliveInitialDelayMillis: 10_000,
};

/** The parameters that pg takes as they are. */
const PASSED_ON = [
  ...["user", "password", "options", "application_name", "client_encoding"],
  ...["statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout", "query_timeout"],
];

const GOODBYE_MS = 2_000;

/** Ends a connection, but does not wait for a server that has gone silent. */
export async function disconnect(client: Client): Promise<void> {
  const waiting = new AbortController();
  await Promise.race([client.end(), sleep(GOODBYE_MS, undefined, { signal: waiting.signal })]);
  waiting.abort();
  client.connection.stream.destroy();
}

function settingsOf(parameters: Parameters): pg.ClientConfig {
  choice(parameters, "gssencmode", ["disable", "prefer"]);
  const seconds = Number(parameters.connect_timeout ?? 0);
  if (!Number.isInteger(seconds)) throw cannotConnect("The database URL's connect_timeout must be whole seconds.");
  return {
    ...Object.fromEntries(Object.entries(parameters).filter(([name]) => PASSED_ON.includes(name))),
    ...(seconds > 0 && { connectionTimeoutMillis: Math.min(seconds, 3600) * 1000 }),
    database: parameters.dbname,
  };
}

async function open(settings: pg.ClientConfig, parameters: Parameters): Promise<Client> {
  const client = new pg.Client({ ...DEFAULTS, ...settings }) as Client;
  client.applicationName = client.connectionParameters.application_name ?? "turnhold";
  client.connectionParameters.application_name = undefined;
  // An error also rejects the query that it cuts short; unheard, it would end the process.
  client.on("error", () => {});
  try {
    await connectAsRequired(client, parameters, Boolean(settings.ssl));
    const target = choice(parameters, "target_session_attrs", ["any", "read-write", "primary"]) ?? "any";
    if (target !== "any" && (await client.query("SHOW transaction_read_only")).rows[0].transaction_read_only === "on") {
      throw cannotConnect(`The database at ${client.host}:${client.port} is read-only. Give the primary's URL.`);
    }
    return client;
  } catch (error) {
    client.connection.stream.destroy();
    throw error;
  }
}

/** Whether the host was reached and the failure may be down to TLS, or to the lack of it. */
const mayGoOtherWay = (error: unknown): boolean =>
  !/^(connect |getaddrinfo |timeout expired)/.test(messageOf(error)) &&
  !(error instanceof pg.DatabaseError && /^(3D|42|53|57)/.test(error.code ?? ""));

async function connectToHost(host: Host, base: pg.ClientConfig, parameters: Parameters): Promise<Client> {
  const { address, port } = host;
  const settings = { ...base, ...settingsOf(parameters), host: address, port };
  const binds = channelBindingOf(parameters) !== "disable";
  const negotiation = choice(parameters, "sslnegotiation", ["postgres", "direct"]) ?? "postgres";
  const tries = tlsTries(parameters, host);
  const errors: unknown[] = [];
  for (const ssl of tries) {
    const tls = { ssl, enableChannelBinding: binds && ssl !== false, sslnegotiation: ssl ? negotiation : "postgres" };
    try {
      return await open({ ...settings, ...tls }, parameters);
    } catch (error) {
      if (tries.length === 1 || !offersNoTls(error)) errors.push(error);
      if (!mayGoOtherWay(error)) break;
    }
  }
  throw connectionFailure(`${address}:${port}`, errors);
}

/** Opens one connection. A `connectionString` means what it does to libpq, and wins over the settings beside it. */
export async function connect({ connectionString, ...settings }: pg.ClientConfig): Promise<Client> {
  if (connectionString === undefined) {
    return open(settings, {}).catch((error: unknown) => Promise.reject(connectionFailure(`${settings.host}`, [error])));
  }
  const parameters = readUrl(connectionString);
  const failures: unknown[] = [];
  for (const host of hostsOf(parameters)) {
    try {
      return await connectToHost(host, settings, parameters);
    } catch (error) {
      failures.push(error);
    }
  }
  throw failures.length === 1 ? failures[0] : cannotConnect([...new Set(failures.map(messageOf))].join("\n"));
}
