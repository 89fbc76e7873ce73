import { isIP } from "node:net";

const EGRESS_REFUSAL_REASONS = [
  "not_listed",
  "private_address",
  "name_mismatch",
  "too_many_connections",
  "no_matching_rule",
  "host_mismatch",
  "plain_http",
] as const;

/** A connection that the proxy did not make. `host` is the agent's choice, but always a well-formed name or address. */
export interface EgressRefusal {
  host: string;
  port: number;
  reason: (typeof EGRESS_REFUSAL_REASONS)[number];
}

/** An entry of an egress list. Without a port it stands for 80 and 443. */
export type EgressEntry = { port: number | undefined } & (
  | { type: "name"; name: string }
  | { type: "subdomains"; name: string }
  | { type: "range"; address: string; bits: number }
);

/**
 * The one spelling of a host: a name in lower-case ASCII with no final dot, or an address as URLs print it, without
 * brackets. `0x7f.1` and `2130706433` both come out as `127.0.0.1`. Undefined for anything else.
 */
export function canonicalHost(text: string): string | undefined {
  const written = isIP(text) === 6 ? `[${text}]` : text;
  if (!/^(\[[\da-f:.]+\]|[^\s/\\?#@:%]+)$/i.test(written) || !URL.canParse(`http://${written}`)) return undefined;
  const { hostname } = new URL(`http://${written}`);
  if (hostname.startsWith("[")) return hostname.slice(1, -1);
  const name = hostname.replace(/\.$/, "");
  return name.length <= 253 && /^[\w-]{1,63}(\.[\w-]{1,63})*$/.test(name) ? name : undefined;
}

/** `host` is canonical. */
export function isLoopback(host: string): boolean {
  return host === "localhost" || host === "::1" || (isIP(host) === 4 && host.startsWith("127."));
}

const FORMS = 'must be like "example.com", "*.example.org", "example.com:8443", "10.0.0.5" or "10.0.0.0/24:5432"';
const ENTRY = /^(?<wild>\*\.)?(?<host>\[.+\]|[^:/]+|[\da-f]*:[\da-f.]*:[\da-f:.]*)(\/(?<bits>\d+))?(:(?<port>\d+))?$/i;

/** The entry, or what is wrong with it. */
export function readEgressEntry(text: string): EgressEntry | string {
  const parts = ENTRY.exec(text)?.groups;
  const host = parts?.host && canonicalHost(parts.host);
  if (!parts || !host) return text.includes("://") ? "must be a host, with no scheme or path" : FORMS;
  const port = parts.port === undefined ? undefined : Number(parts.port);
  if (port !== undefined && (port < 1 || port > 65_535)) return "must have a port from 1 to 65535";
  const family = isIP(host);
  if (!family) return parts.bits ? FORMS : { type: parts.wild ? "subdomains" : "name", name: host, port };
  if (parts.wild) return FORMS;
  if ((family === 4 && host !== parts.host) || /^::ffff:\w+:\w+$/.test(host)) {
    return "must give an IPv4 address as four decimal numbers";
  }
  // Whoever writes 0.0.0.0/0 means the internet, and would get this machine and its network too.
  const [widest, narrowest] = family === 4 ? [8, 32] : [7, 128];
  const bits = Number(parts.bits ?? narrowest);
  if (bits < widest || bits > narrowest) return `must have a prefix from /${widest} to /${narrowest}`;
  return { type: "range", address: host, bits, port };
}

/** Each names the one file of authorities that some programs trust: OpenSSL's, curl, git, Requests, pip and cargo. */
const BUNDLE_VARIABLES = [
  ...["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"],
  ...["REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO"],
];

/** Those, and any of one program's own that `env` has, such as npm's or the AWS CLI's, which would outrank them. */
export function bundleVariables(env: NodeJS.ProcessEnv): string[] {
  const own = Object.keys(env).filter((name) => env[name] && /_(CAFILE|CA_BUNDLE|CA_CERTIFICATE)$/i.test(name));
  return [...new Set([...BUNDLE_VARIABLES, ...own])];
}

/** What makes the programs in a computer use the proxy. The computer's own servers are still reached directly. */
export function proxyEnvironment(gatewayPort: number): Record<string, string> {
  const proxy = `http://127.0.0.1:${gatewayPort}`;
  const direct = "127.0.0.1,localhost,::1,0.0.0.0";
  return {
    // Both cases: curl ignores HTTP_PROXY, and some programs read nothing else.
    http_proxy: proxy,
    https_proxy: proxy,
    no_proxy: direct,
    HTTP_PROXY: proxy,
    HTTPS_PROXY: proxy,
    NO_PROXY: direct,
    NODE_USE_ENV_PROXY: "1",
    YARN_HTTP_PROXY: proxy,
    YARN_HTTPS_PROXY: proxy,
    // Java reads none of those. This reaches every JVM, also those that Maven and Gradle fork. Loopback stays direct.
    JAVA_TOOL_OPTIONS: [
      ...["http", "https"].map((scheme) => `-D${scheme}.proxyHost=127.0.0.1 -D${scheme}.proxyPort=${gatewayPort}`),
      // Maven 3.9 and Maven 4 ignore Java's proxy unless they are told.
      "-Daether.connector.http.useSystemProperties=true -Daether.transport.apache.useSystemProperties=true",
    ].join(" "),
  };
}
