import { createHash } from "node:crypto";
import { html, raw } from "hono/html";

/** Left to itself, Scalar loads fonts from its makers, and offers their chat, their proxy and their web client. */
const SCALAR = {
  withDefaultFonts: false,
  telemetry: false,
  agent: { disabled: true },
  mcp: { disabled: true },
  showDeveloperTools: "never",
  hideClientButton: true,
  authentication: { preferredSecurityScheme: "bearer" },
  defaultHttpClient: { targetKey: "shell", clientKey: "curl" },
};

// The first line keeps Scalar's copy of zod from trying eval. The base comes from the page's own address, so that it
// holds behind a proxy that changes the host or adds a prefix.
const START = `
globalThis.__zod_globalConfig = { jitless: true };
const base = location.origin + location.pathname.replace(/\\/docs\\/?$/, "");
const settings = { ...${JSON.stringify(SCALAR)}, url: base + "/openapi.json", servers: [{ url: base }] };
addEventListener("DOMContentLoaded", () => Scalar.createApiReference("#app", settings));`;

/** Whatever Scalar may try, the page loads nothing from elsewhere, and can send a token only to this server. */
export const PAGE_POLICY = [
  "default-src 'none'",
  `script-src 'self' 'sha256-${createHash("sha256").update(START).digest("base64")}'`,
  "style-src 'unsafe-inline'",
  "img-src data: blob:",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join("; ");

export async function docsPage(request: Request, title: string, version: string): Promise<string> {
  const folder = request.url.replace(/[?#].*/, "").endsWith("/") ? "." : "./docs";
  return String(
    await html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}: the API</title>
<link rel="icon" href="data:,">
<div id="app"></div>
<noscript>This page needs JavaScript. The same is in <a href="${folder}/../openapi.json">openapi.json</a>.</noscript>
<script defer src="${folder}/scalar.js?${version}"></script>
<script>${raw(START)}</script>
</html>`,
  );
}
