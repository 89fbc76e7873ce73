import { createHash, randomBytes } from "node:crypto";
import { isIP } from "node:net";
import { z } from "zod";

/** A preview's origin is `<token>.<domain>`. This is how such names are made and known. */

export interface PreviewDomain {
  name: string;
  /** Without it, the scheme and the port are those by which the caller reached the API. */
  scheme?: string | undefined;
  port?: string | undefined;
}

export const LOCALHOST: PreviewDomain = { name: "localhost" };

const DOMAIN = /^(?:(https?):\/\/)?((?:[a-z\d](?:[a-z\d-]{0,61}[a-z\d])?\.)*[a-z][a-z\d-]{0,62})(?::(\d{1,5}))?\/?$/;
const EXPECTED = 'must be a domain with no "*." or path, such as "previews.example.net" or "https://example.net:8443"';

export const previewDomainSchema = z
  .string()
  .max(200)
  .toLowerCase()
  .regex(DOMAIN, { error: EXPECTED, abort: true })
  .refine((text) => URL.canParse(`http://${text.replace(/^https?:\/\//, "")}`), EXPECTED);

/** Takes what has passed {@link previewDomainSchema}. */
export function previewDomainOf(text: string | undefined): PreviewDomain {
  const [, scheme, name, port] = DOMAIN.exec(text ?? "") ?? [];
  return name ? { name, scheme, port } : LOCALHOST;
}

/** The origin that a token goes in front of. Undefined if that depends on `reached`, the API's URL, and there is none. */
export function previewBase({ name, scheme, port }: PreviewDomain, reached: string | undefined): string | undefined {
  if (scheme) return new URL(`${scheme}://${name}:${port ?? ""}`).origin;
  const api = reached === undefined ? undefined : new URL(reached);
  return api && new URL(`${api.protocol}//${name}:${port ?? api.port}`).origin;
}

export const newPreviewToken = (): string => randomBytes(20).toString("hex");
export const previewDigest = (token: string): string => createHash("sha256").update(token).digest("hex");
export const previewUrlOf = (base: string, token: string): string => `${base.replace("://", `://${token}.`)}/`;

/** A Host header without its port, as DNS would read it. */
export const hostNameOf = (host: string): string => host.toLowerCase().replace(/\.?(:\d*)?$/, "");

/** Wider than a token, so that a mistyped one is a preview that is not found, and no name of the API. */
const TOKEN_LIKE = /(?:^|\.)[a-z\d]{32,}$/;

/**
 * What stands before the domain, if the host is a preview's. Those under localhost always are: a page that was opened
 * before `previewDomain` was set must not find the API at its own origin.
 */
export function previewTokenIn(host: string, domain: PreviewDomain): string | undefined {
  const name = hostNameOf(host);
  return [domain, LOCALHOST]
    .map((parent) => (name.endsWith(`.${parent.name}`) ? name.slice(0, -parent.name.length - 1) : ""))
    .find((front) => TOKEN_LIKE.test(front));
}

/** Suffixes of two labels under which anybody may register. One that is missing here makes the check stricter. */
const PUBLIC_SUFFIX =
  /^(?:co\.(?:uk|jp|kr|nz|za|in|il|id|th)|com\.(?:au|br|cn|mx|ar|tr|sg|hk|tw|my|ua|pl)|(?:org|net)\.(?:uk|au|nz|br))$/;

/** The registrable domain, or a parent of it. Browsers take each name under localhost for a site of its own. */
function siteOf(name: string): string {
  const labels = name.split(".");
  return labels.slice(PUBLIC_SUFFIX.test(labels.slice(-2).join(".")) ? -3 : -2).join(".");
}

/** Why previews cannot be under this domain, if their pages could set cookies for `host`. */
export function cookieConflict(domain: PreviewDomain, host: string): string | undefined {
  const name = hostNameOf(host);
  if (isIP(name) || siteOf(`*.${domain.name}`) !== siteOf(name)) return undefined;
  return (
    `A page under the previewDomain "${domain.name}" could set cookies for "${name}", since both are under ` +
    `"${siteOf(name)}". Give previews a registered domain of their own.`
  );
}
