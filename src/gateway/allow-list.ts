import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import { canonicalHost, type EgressEntry, readEgressEntry } from "../core/egress.js";
import { TurnholdError } from "../core/errors.js";

/** `host` is canonical: see {@link canonicalHost}. */
export interface Destination {
  host: string;
  port: number;
}

const DEFAULT_PORTS = [80, 443];

/** All IPv6 outside this is unassigned or special, whether or not ipaddr.js has a name for it. */
const GLOBAL_IPV6 = ipaddr.parseCIDR("2000::/3");
/** From a public range, but on Azure it is the machine's own platform service. */
const AZURE_HOST = "168.63.129.16";

/** Reads `host:port`, as in a CONNECT line or a URL. */
export function destinationOf(authority: string, defaultPort?: number): Destination | undefined {
  const [, written, digits] = /^(\[[^\]]+\]|[^:]+)(?::(\d{1,5}))?$/.exec(authority) ?? [];
  const host = written && canonicalHost(written);
  const port = digits ? Number(digits) : defaultPort;
  return host && port && port <= 65_535 ? { host, port } : undefined;
}

export function authorityOf({ host, port }: Destination): string {
  return `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;
}

export function isPublicAddress(text: string): boolean {
  const address = ipaddr.process(text);
  if (address.range() !== "unicast") return false;
  return address.kind() === "ipv6" ? address.match(GLOBAL_IPV6) : address.toString() !== AZURE_HOST;
}

/** Decides which destinations an egress list stands for. */
export class AllowList {
  readonly #entries: EgressEntry[];

  constructor(list: readonly string[]) {
    this.#entries = list.map((text) => {
      const entry = readEgressEntry(text);
      if (typeof entry !== "string") return entry;
      throw new TurnholdError("invalid_settings", `The egress entry ${JSON.stringify(text)} ${entry}.`);
    });
  }

  /** A name needs an entry of its own: one that merely resolves into a listed range is not even looked up. */
  has({ host, port }: Destination): boolean {
    const address = isIP(host) ? ipaddr.process(host) : undefined;
    return this.#entries.some((entry) => {
      if (entry.port === undefined ? !DEFAULT_PORTS.includes(port) : entry.port !== port) return false;
      if (entry.type === "name") return host === entry.name;
      if (entry.type === "subdomains") return !address && host.endsWith(`.${entry.name}`);
      const start = ipaddr.parse(entry.address);
      return address?.kind() === start.kind() && address.match(start, entry.bits);
    });
  }

  /** Those of a listed host's addresses that may be connected to, each spelled as it was checked. */
  reachable(addresses: readonly string[], port: number): string[] {
    return addresses
      .filter((text) => isIP(text))
      .map((text) => ipaddr.process(text).toString())
      .filter((host) => isPublicAddress(host) || this.has({ host, port }));
  }
}
