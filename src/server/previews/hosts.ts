import type { IncomingMessage } from "node:http";
import { TurnholdError } from "../../core/errors.js";
import { cookieConflict, type PreviewDomain, previewTokenIn } from "../../core/preview-domain.js";
import { hostOf } from "../listen-address.js";

/** Apart from the proxy, so that asking loads nothing. */

export function isForPreview(request: Request | Pick<IncomingMessage, "headers">, domain: PreviewDomain): boolean {
  // By shape, since an application may have replaced the global Request.
  const isFetched = (it: typeof request): it is Request => typeof it.headers.get === "function";
  return previewTokenIn(isFetched(request) ? hostOf(request) : (request.headers.host ?? ""), domain) !== undefined;
}

/** `hosts` are those of the API, and of the pages that hold its credentials. */
export function refuseSharedCookies(domain: PreviewDomain, hosts: readonly string[]): void {
  const problem = hosts.map((host) => cookieConflict(domain, host)).find(Boolean);
  if (problem) throw new TurnholdError("invalid_settings", problem);
}
