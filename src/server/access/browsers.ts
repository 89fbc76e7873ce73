import { isIP } from "node:net";
import { cookieConflict, type PreviewDomain, previewDomainOf } from "../../core/preview-domain.js";
import { HttpError, quoted } from "../http/responses.js";
import { hostOf } from "../listen-address.js";
import { authModeOf, type HttpSettings } from "../options.js";

/**
 * agent-ui's address. Not all of loopback: any other local port may be serving a page that nobody has vetted, such
 * as a preview of what an agent has just written.
 */
const AGENT_UI = ["http://localhost:3000", "http://127.0.0.1:3000"];

/** What pages on other origins may do. Programs send none of the headers that this looks at, apart from Host. */
export class BrowserPolicy {
  readonly #origins: readonly string[];
  readonly #hosts: readonly string[] | undefined;
  /** A page cannot borrow a bearer token. It can borrow a cookie, or the browser's place on the network. */
  readonly #ambient: boolean;
  readonly #previewDomain: PreviewDomain;

  constructor(settings: HttpSettings) {
    const mode = authModeOf(settings);
    this.#origins = settings.allowedOrigins ?? (mode === "custom" ? [] : AGENT_UI);
    this.#hosts = mode === "none" && !settings.allowedHosts.includes("*") ? settings.allowedHosts : undefined;
    this.#ambient = mode === "none" || mode === "custom";
    this.#previewDomain = previewDomainOf(settings.previewDomain);
  }

  /** Throws for a request that a foreign page may have caused. Answers a preflight. `embeddable`: any page may ask. */
  screen(request: Request, embeddable = false): Response | undefined {
    this.#checkPreviewDomain(request);
    this.#checkHost(request);
    const preflight = request.method === "OPTIONS" && request.headers.has("access-control-request-method");
    if (((this.#ambient && !embeddable) || preflight) && !this.#isListed(request) && isForeign(request)) {
      const origin = request.headers.get("origin");
      const subject = origin ? `Origin ${quoted(origin)}` : "A page on another origin";
      throw new HttpError(403, `${subject} may not call this server. If you trust it, add it to allowedOrigins.`);
    }
    if (!preflight) return undefined;
    return new Response(null, {
      status: 204,
      headers: {
        "access-control-allow-methods": "GET, HEAD, POST, PUT, PATCH, DELETE",
        "access-control-allow-headers": request.headers.get("access-control-request-headers") ?? "",
        "access-control-max-age": "600",
      },
    });
  }

  /** For every answer, errors included: a page cannot read a 401 without them. */
  addHeaders(request: Request, headers: Headers, embeddable = false): void {
    // Over plain HTTP, nothing in the request tells of a foreign page's <img> or <script>, so the browser has to refuse.
    if (!embeddable) headers.set("cross-origin-resource-policy", "same-origin");
    headers.set("x-content-type-options", "nosniff");
    if (!headers.has("cache-control")) headers.set("cache-control", "no-store, no-transform");
    headers.set("vary", "Origin");
    if (!this.#isListed(request)) return;
    headers.set("access-control-allow-origin", request.headers.get("origin") ?? "");
    headers.set("access-control-allow-credentials", "true");
    headers.set(
      "access-control-expose-headers",
      "Retry-After, X-Run-Id, X-Session-Id, Content-Disposition, Content-Range, Link, X-Total-Count",
    );
  }

  #isListed(request: Request): boolean {
    return this.#origins.includes(request.headers.get("origin") ?? "");
  }

  /** The names by which the server is reached are known only from its requests. */
  #checkPreviewDomain(request: Request): void {
    for (const host of [hostOf(request), ...(request.headers.get("x-forwarded-host")?.split(/\s*,\s*/) ?? [])]) {
      const detail = cookieConflict(this.#previewDomain, host);
      if (detail) throw new HttpError(403, { detail, error_type: "invalid_settings" });
    }
  }

  /** A page whose own name is made to resolve to this machine is same-origin, but that name shows in Host. */
  #checkHost(request: Request): void {
    if (!this.#hosts) return;
    const name = hostOf(request).replace(/:\d*$/, "");
    const isLocal = name === "localhost" || name.endsWith(".localhost");
    if (isLocal || isIP(name.replace(/^\[(.*)\]$/, "$1")) || this.#hosts.includes(name)) return;
    throw new HttpError(
      403,
      `Host ${quoted(name)} is not a name of this server. Add it to allowedHosts, or turn on auth.`,
    );
  }
}

function isForeign(request: Request): boolean {
  const site = request.headers.get("sec-fetch-site");
  // The browser's own word holds even behind a proxy that rewrites Host.
  if (site === "same-origin") return false;
  const origin = request.headers.get("origin");
  if (origin !== null) return site !== null || origin.replace(/^https?:\/\//, "") !== hostOf(request);
  // Following a link is fine: it changes nothing, and the page that had the link sees nothing.
  const followsLink = request.method === "GET" && request.headers.get("sec-fetch-dest") === "document";
  return site !== null && site !== "none" && !followsLink;
}
