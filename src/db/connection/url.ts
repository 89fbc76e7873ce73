import { unescape as decodePercent } from "node:querystring";
import { cannotConnect } from "./failure.js";

/** Connection parameters under libpq's names. None is empty. */
export type Parameters = Readonly<Record<string, string | undefined>>;

/** What stands in for a parameter that the URL leaves out. pg itself reads PGUSER, PGPASSWORD and a few others. */
const VARIABLES = {
  host: "PGHOST",
  hostaddr: "PGHOSTADDR",
  port: "PGPORT",
  sslmode: "PGSSLMODE",
  sslrootcert: "PGSSLROOTCERT",
  sslcert: "PGSSLCERT",
  sslkey: "PGSSLKEY",
  sslcrl: "PGSSLCRL",
  sslcertmode: "PGSSLCERTMODE",
  sslnegotiation: "PGSSLNEGOTIATION",
  ssl_min_protocol_version: "PGSSLMINPROTOCOLVERSION",
  ssl_max_protocol_version: "PGSSLMAXPROTOCOLVERSION",
  channel_binding: "PGCHANNELBINDING",
  require_auth: "PGREQUIREAUTH",
  connect_timeout: "PGCONNECT_TIMEOUT",
  target_session_attrs: "PGTARGETSESSIONATTRS",
};

const TLS_PARAMETERS = [...Object.keys(VARIABLES), "ssl", "sslpassword", "sslsni", "sslcompression"];

/** The sslmode that JDBC's and pg's `ssl` parameter stands for. */
const SSL_FLAG = new Map([
  ...["true", "1", "no-verify"].map((flag) => [flag, "require"] as const),
  ...["false", "0"].map((flag) => [flag, "disable"] as const),
]);

// Not the URL class: libpq also takes several hosts, no host, and a password with # or ? in it.
const URL_PARTS =
  /^postgres(?:ql)?:\/\/(?:(?<user>[^/?:]*)(?::(?<password>[^/@]*(?:@[^/?]*)?))?@)?(?<hosts>[^/?]*)(?:\/(?<dbname>[^?]*))?(?:\?(?<query>.*))?$/s;
const HOST_PARTS = /^(?:\[(?<address>[^\]]+)\]|(?<name>[^:@[\]]*))(?::(?<port>\d*))?$/;

function malformed(): Error {
  return cannotConnect(
    "The database URL cannot be read. Check that it has the form postgres://user:password@host:5432/database, " +
      "and that any @, / or % in the user name, password or database name is percent-encoded.",
  );
}

function readQuery(query: string): Parameters {
  const pairs = [...new URLSearchParams(query)];
  if (pairs.some(([name]) => name.includes("@"))) throw malformed();
  // Others are for other tools, and are ignored. A misspelt sslmode must not pass for a connection that is verified.
  const unknown = pairs.find(([name]) => /^ssl\w*$/i.test(name) && !TLS_PARAMETERS.includes(name));
  if (!unknown) return Object.fromEntries(pairs);
  throw cannotConnect(`The database URL's parameter ${unknown[0]} is not supported. Use sslmode and sslrootcert.`);
}

function readParts(url: string): Parameters[] {
  if (url.startsWith("socket:")) {
    if (!URL.canParse(url)) throw malformed();
    const { username, password, pathname, search } = new URL(url);
    const query = readQuery(search);
    const [user, secret, host] = [username, password, pathname].map((part) => decodePercent(part));
    return [{ user, password: secret, host, dbname: query.db }, query];
  }
  const parts = URL_PARTS.exec(url.trim())?.groups;
  if (!parts || parts.dbname?.includes("@")) throw malformed();
  const hosts = (parts.hosts ?? "").split(",").map((host) => HOST_PARTS.exec(host)?.groups);
  if (hosts.includes(undefined)) throw malformed();
  const [user, password, dbname] = [parts.user, parts.password, parts.dbname].map((part) => decodePercent(part ?? ""));
  const host = hosts.map((each) => decodePercent(each?.address ?? each?.name ?? "")).join();
  const port = hosts.some((each) => each?.port) ? hosts.map((each) => each?.port).join() : undefined;
  return [{ user, password, dbname, host, port }, readQuery(parts.query ?? "")];
}

/** Reads a URL as libpq does: its query wins over its other parts, and those over the environment. */
export function readUrl(url: string, env: NodeJS.ProcessEnv = process.env): Parameters {
  const [parts = {}, query = {}] = readParts(url);
  const variables = Object.fromEntries(Object.entries(VARIABLES).map(([name, variable]) => [name, env[variable]]));
  const implied = { sslmode: query.requiressl === "1" ? "require" : SSL_FLAG.get(query.ssl ?? "") };
  if (query.ssl && !implied.sslmode) throw cannotConnect("The database URL's ssl must be true or false. Use sslmode.");
  const layers = [variables, parts, implied, query];
  return Object.fromEntries(layers.flatMap((layer) => Object.entries(layer).filter(([, value]) => value)));
}

/** A parameter that has one of a few values. */
export function choice<Value extends string>(
  parameters: Parameters,
  name: string,
  values: readonly Value[],
): Value | undefined {
  const given = parameters[name];
  const value = values.find((each) => each === given);
  if (given === undefined || value) return value;
  const source = Object.entries(VARIABLES).find(([parameter]) => parameter === name)?.[1];
  throw cannotConnect(
    `The database URL's ${name}${source ? ` (or ${source})` : ""} must be one of ${values.join(", ")}.`,
  );
}

export interface Host {
  /** What the certificate has to name. */
  name: string;
  /** What is connected to: a name, an IP address or a socket's folder. */
  address: string;
  port: number;
}

/** In the order in which they are tried. */
export function hostsOf({ host = "", hostaddr = "", port = "" }: Parameters): Host[] {
  const [names, addresses, ports] = [host.split(","), hostaddr.split(","), port.split(",")];
  return Array.from({ length: Math.max(names.length, addresses.length) }, (_, at) => {
    const number = Number(ports[ports.length === 1 ? 0 : at] || 5432);
    if (!Number.isInteger(number) || number < 1 || number > 65_535) throw malformed();
    const address = addresses[at] || names[at] || "localhost";
    return { name: names[at] || address, address, port: number };
  });
}
