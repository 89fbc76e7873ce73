import type { IncomingMessage } from "node:http";

/** Apart from the sockets themselves, so that asking loads nothing. */
export function asksForSocket(
  { headers, url = "" }: Pick<IncomingMessage, "headers" | "url">,
  basePath: string,
): boolean {
  const path = url.split("?")[0]?.replace(/\/$/, "");
  return headers.upgrade?.toLowerCase() === "websocket" && path === `${basePath}/workflows/ws`;
}
