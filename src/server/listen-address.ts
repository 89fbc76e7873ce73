import { lookup } from "node:dns/promises";
import type { IncomingMessage } from "node:http";
import { BlockList, isIPv6 } from "node:net";
import { messageOf, TurnholdError } from "../core/errors.js";

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

export interface Address {
  ip: string;
  loopback: boolean;
}

/** Resolves a host once, so that the address that is judged is the one that is bound. */
export async function resolveHost(host: string): Promise<Address> {
  const { address: ip } = await lookup(host.replace(/^\[(.*)\]$/, "$1")).catch((cause: unknown) => {
    const message = `The host "${host}" has no address (${messageOf(cause)}). Give one of this machine's, with no port.`;
    throw new TurnholdError("invalid_settings", message, { cause });
  });
  return { ip, loopback: LOOPBACK.check(ip, isIPv6(ip) ? "ipv6" : "ipv4") };
}

export function needsAuthentication(host: string): TurnholdError {
  return new TurnholdError(
    "invalid_settings",
    `${host} is not a loopback address, and the server has no authentication: anyone who reaches it could run agents. ` +
      "Set OS_SECURITY_KEY, or the jwt or authenticate option. If a proxy in front does the checking, " +
      "pass --allow-unauthenticated (allowUnauthenticated in listen).",
  );
}

/** A URL that reaches the address from this machine. */
export function originOf(ip: string, port: number): string {
  const reachable = ip === "0.0.0.0" ? "127.0.0.1" : ip === "::" ? "::1" : ip;
  return `http://${isIPv6(reachable) ? `[${reachable}]` : reachable}:${port}`;
}

export const asksForWebSocket = ({ headers }: Pick<IncomingMessage, "headers">): boolean =>
  headers.upgrade?.toLowerCase() === "websocket";

export const TERMINAL_PATH = "/sessions/{session_id}/terminal";

type Handshake = Pick<IncomingMessage, "headers" | "url">;

/** Which of the WebSockets a request asks for, if any. Apart from the sockets themselves, so that asking loads nothing. */
export function socketPathOf({ headers, url = "" }: Handshake, basePath: string): string | undefined {
  if (!asksForWebSocket({ headers }) || !url.startsWith(basePath)) return undefined;
  const path = url.slice(basePath.length).split("?")[0]?.replace(/\/$/, "") ?? "";
  if (/^\/sessions\/[^/]+\/terminal$/.test(path)) return TERMINAL_PATH;
  return path === "/workflows/ws" ? path : undefined;
}

export const asksForSocket = (request: Handshake, basePath: string): boolean =>
  socketPathOf(request, basePath) !== undefined;

export const hostOf = (request: Request): string =>
  (request.headers.get("host") ?? new URL(request.url).host).toLowerCase();

/** Of `X-Forwarded-Proto`, to which each proxy may have added. */
export const saysHttps = (forwarded: unknown): boolean => /^https\b/.test(String(forwarded));

/** Whether the client spoke HTTPS, to this server or to a proxy in front. */
export const isSecure = ({ url, headers }: Request): boolean =>
  url.startsWith("https:") || saysHttps(headers.get("x-forwarded-proto"));
