import { HOP_BY_HOP } from "../../core/hop-by-hop.js";
import { hostNameOf } from "../../core/preview-domain.js";

/** What is changed in the headers between a preview's viewer and its service. */

/** In their order, with names in lower case. */
export type HeaderList = [name: string, value: string][];

export function headerListOf(raw: string[]): HeaderList {
  return raw.flatMap((name, at): HeaderList => (at % 2 === 0 ? [[name.toLowerCase(), raw[at + 1] ?? ""]] : []));
}

export const headerIn = (headers: HeaderList, wanted: string): string | undefined =>
  headers.find(([name]) => name === wanted)?.[1];

/** A request to a preview, as its viewer sent it. */
export interface ViewerRequest {
  method: string;
  path: string;
  headers: HeaderList;
  /** Such as `http://<token>.localhost:7777`. */
  origin: string;
  hasBody: boolean;
  upgrades: boolean;
}

/** What proxies in front add: the preview's own host name, the viewer's address, and who has signed in to them. */
const FROM_PROXIES =
  /^(?:forwarded|alt-used|http2-settings|true-client-ip|x-real-ip|cf-.*|x-(?:forwarded|original|envoy|auth-request|amzn-oidc|goog-iap|goog-authenticated|ms-client-principal|ms-token)(?:-.*)?)$/;

/** What would reach beyond the preview's own origin, give orders to a proxy in front, or keep it out of a frame. */
const NOT_FROM_SERVICES =
  /^(?:alt-svc|strict-transport-security|clear-site-data|nel|report-to|x-accel-.*|x-sendfile|x-frame-options)$/;

export const ON_EVERY_ANSWER: HeaderList = [
  ["referrer-policy", "no-referrer"],
  // Previews are siblings under one domain, and could otherwise meet through `document.domain`.
  ["origin-agent-cluster", "?1"],
  ["x-robots-tag", "noindex"],
];

/** The length stays whatever Connection names, or the body would be read as the next message. */
function endToEndOf(headers: HeaderList): HeaderList {
  const named = headers.flatMap(([name, value]) => (name === "connection" ? value.toLowerCase().split(/\s*,\s*/) : []));
  const isHop = (name: string): boolean =>
    HOP_BY_HOP.test(name) || name === "transfer-encoding" || named.includes(name);
  return headers.filter(([name]) => name === "content-length" || !isHop(name));
}

function connectionHeaders(headers: HeaderList, upgrades: boolean): HeaderList {
  if (!upgrades) return [];
  return [
    ["connection", "upgrade"],
    ["upgrade", headerIn(headers, "upgrade") ?? ""],
  ];
}

const ORIGIN = /^https?:\/\/([^/?#]*)/i;
const nameIn = (url: string): string => hostNameOf(ORIGIN.exec(url)?.[1] ?? "");

/** The service sees a request from its own machine, which is all that a dev server allows by default. */
export function headersForService(
  { method, headers, origin, hasBody, upgrades }: ViewerRequest,
  port: number,
  isPreviewHost: (host: string) => boolean,
): HeaderList {
  const host = `localhost:${port}`;
  const own = nameIn(origin);
  const passed = endToEndOf(headers).flatMap(([name, value]): HeaderList => {
    if (FROM_PROXIES.test(name)) return [];
    if (name === "referer") return nameIn(value) === own ? [[name, value.replace(ORIGIN, `http://${host}`)]] : [];
    if (name !== "origin") return [[name, value]];
    // Under `no-referrer`, a browser gives a page's own forms the origin "null", which checks for forgery would refuse.
    const isOwn = nameIn(value) === own || (value === "null" && headerIn(headers, "sec-fetch-site") === "same-origin");
    return [[name, isOwn ? `http://${host}` : isPreviewHost(nameIn(value)) ? "null" : value]];
  });
  if (headerIn(passed, "content-length") === undefined) {
    if (hasBody) passed.push(["transfer-encoding", "chunked"]);
    else if (method !== "GET" && method !== "HEAD") passed.push(["content-length", "0"]);
  }
  if (!upgrades) passed.push(["connection", "keep-alive"]);
  return [["host", host], ...passed, ...connectionHeaders(headers, upgrades)];
}

/** A browser sends these only to an origin that it takes for secure, which is also where it accepts `Secure`. */
const isFramed = (headers: HeaderList): boolean =>
  headerIn(headers, "sec-fetch-dest") === "iframe" || headerIn(headers, "sec-fetch-storage-access") !== undefined;

/** In another site's frame, a browser keeps only a cookie that is partitioned by that site. */
function confinedCookie(cookie: string, framed: boolean): string {
  const [pair = "", ...attributes] = cookie.split(";");
  const replaced = framed ? /^\s*(?:domain|samesite|secure|partitioned)\s*(?:=|$)/i : /^\s*domain\s*(?:=|$)/i;
  const kept = attributes.filter((attribute) => !replaced.test(attribute));
  return [pair, ...kept, ...(framed ? [" SameSite=None", " Secure", " Partitioned"] : [])].join(";");
}

const withoutFrameAncestors = (policies: string): string =>
  policies.replace(/(^|[;,])\s*frame-ancestors(?![\w-])[^;,]*/gi, "$1");

const LOOPBACK_URL = /^(?:https?:)?\/\/(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):(\d+)(?=[/?#]|$)/i;

export function headersForViewer(raw: string[], request: ViewerRequest, port: number, upgraded: boolean): HeaderList {
  const headers = headerListOf(raw);
  const passed = endToEndOf(headers).flatMap(([name, value]): HeaderList => {
    if (NOT_FROM_SERVICES.test(name) || headerIn(ON_EVERY_ANSWER, name) || name === "content-length") return [];
    if (name === "set-cookie") return [[name, confinedCookie(value, isFramed(request.headers))]];
    if (name === "content-security-policy") return [[name, withoutFrameAncestors(value)]];
    if (name !== "location" && name !== "content-location") return [[name, value]];
    return [[name, value.replace(LOOPBACK_URL, (url, at) => (Number(at) === port ? request.origin : url))]];
  });
  const length = upgraded ? undefined : headerIn(headers, "content-length");
  // Last, since Node garbles a Content-Disposition beyond ASCII that comes after it. Without one, nginx must not buffer.
  const framing: HeaderList = [length === undefined ? ["x-accel-buffering", "no"] : ["content-length", length]];
  return [...passed, ...ON_EVERY_ANSWER, ...connectionHeaders(headers, upgraded), ...framing];
}
