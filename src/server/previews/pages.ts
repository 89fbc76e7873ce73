import { createHash } from "node:crypto";
import { html, raw } from "hono/html";
import { type ErrorCode, TurnholdError } from "../../core/errors.js";
import { HttpError, UNEXPECTED } from "../http/responses.js";
import { NotConnected } from "./connections.js";
import { type HeaderList, ON_EVERY_ANSWER } from "./headers.js";

/** What turnhold itself answers at a preview's address. */
export interface PreviewPage {
  status: number;
  headers: HeaderList;
  body: Buffer;
}

interface Notice {
  status: number;
  title: string;
  text: string;
  code?: ErrorCode;
  /** Not for what may last: each reload keeps the computer awake. */
  reloadSeconds?: number;
}

const STARTING: Notice = {
  status: 503,
  title: "Starting the preview",
  text: "The app is starting. This page reloads by itself.",
  reloadSeconds: 1,
};

/** Whoever has the link is no user of turnhold's, so only messages that tell nothing of the server are passed on. */
function noticeOf(error: unknown): Notice {
  if (error instanceof NotConnected) return STARTING;
  if (error instanceof HttpError) return { status: error.status, title: "Bad request", text: error.message };
  if (!(error instanceof TurnholdError))
    return { status: 500, title: "The preview failed", text: UNEXPECTED, code: "internal_error" };
  const { code, message: text } = error;
  switch (code) {
    case "preview_not_found":
      return { status: 404, title: "No such preview", text, code };
    case "service_not_found":
    case "service_unavailable":
      return { status: 502, title: "The app is not running", text, code };
    case "server_busy":
    case "queue_full":
      return { status: 429, title: "Too much is running", text, code, reloadSeconds: 5 };
    case "closed":
    case "database_unavailable":
      return { status: 503, title: "The server is away", text: "Try again in a moment.", code, reloadSeconds: 5 };
    default:
      return { status: 502, title: "The preview failed", text: `Its computer could not be started (${code}).`, code };
  }
}

/** A refresh alone would only scroll, at a URL with a fragment. */
const RELOAD = "setTimeout(() => location.reload(), document.currentScript.dataset.seconds * 1000)";
const RELOAD_HASH = createHash("sha256").update(RELOAD).digest("base64");
const POLICY = `default-src 'none'; script-src 'sha256-${RELOAD_HASH}'; style-src 'unsafe-inline'; img-src data:`;

const reloadAfter = (seconds: number): ReturnType<typeof html> =>
  html`<script data-seconds="${seconds}">${raw(RELOAD)}</script>
<noscript><meta http-equiv="refresh" content="${seconds}"></noscript>`;

function markupOf({ title, text, reloadSeconds }: Notice): string {
  return String(html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
${reloadSeconds ? reloadAfter(reloadSeconds) : ""}
<title>${title}</title>
<link rel="icon" href="data:,">
<style>body { font: 15px/1.5 system-ui, sans-serif; max-width: 34em; margin: 25vh auto 0; padding: 0 1.5em }
h1 { font-size: 1.2em } p { white-space: pre-wrap; overflow-wrap: anywhere }</style>
<h1>${title}</h1>
<p>${text}</p>
</html>`);
}

/** A page for a browser's navigation, and the API's form of an error for anything else. */
export function pageFor(error: unknown, navigates: boolean, method: string): PreviewPage {
  const notice = noticeOf(error);
  const { status, text, code, reloadSeconds } = notice;
  // A reload would send a form again.
  const shown = method === "GET" ? notice : { ...notice, reloadSeconds: 0 };
  const body = Buffer.from(navigates ? markupOf(shown) : JSON.stringify({ detail: text, error_type: code }));
  const fields = {
    "content-type": navigates ? "text/html; charset=utf-8" : "application/json",
    "content-length": String(body.length),
    "cache-control": "no-store",
    "content-security-policy": POLICY,
    "x-content-type-options": "nosniff",
    ...(reloadSeconds && { "retry-after": String(reloadSeconds) }),
  };
  return { status, headers: [...Object.entries(fields), ...ON_EVERY_ANSWER], body };
}
