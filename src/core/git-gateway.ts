/** What a computer and its git gateway agree on. */

/** Requests for the gateway's own address whose path begins so are git's. */
export const GIT_PATH = "/git/";

/** With which git tells the proxy that a request is for a repository. It is no secret. */
export const GIT_PROXY_USER = "turnhold:git";

/** The gateway's answer to a batch, in the order that was asked. */
export interface LfsBatchReply {
  transfer: "basic";
  objects: {
    oid: string;
    size: number;
    authenticated?: true;
    actions?: Record<string, { href: string }>;
    error?: { code: number; message: string };
  }[];
}

/** Without the look-behind, a long run of slashes elsewhere in the text would take quadratic time. */
export const withoutEndSlashes = (text: string): string => text.replace(/(?<!\/)\/+$/, "");

/** A URL without `.git` and with it. Servers take both for the same repository. */
export function spellingsOf(url: string): [string, string] {
  const stem = withoutEndSlashes(url).replace(/(?<!\/)\.git$/, "");
  return [stem, `${stem}.git`];
}

/** Where the gateway serves a repository. It keeps the URL readable, since git shows it in its errors. */
export function gatewayPathOf(url: string): string {
  const path = withoutEndSlashes(url).replace(/:\/\/+/, "/");
  // A client would resolve a segment of dots.
  return GIT_PATH + path.replace(/[^\w.~@:/+-]|(?<=\/)\.(?=\.?\/)/gu, (odd) => `=${Buffer.from(odd).toString("hex")}`);
}
