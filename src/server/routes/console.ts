import { z } from "zod";
import type { PreviewDomain } from "../../core/preview-domain.js";
import { BuiltFiles, FILE_TYPES, readBuilt } from "../http/built-files.js";
import { HttpError, quoted } from "../http/responses.js";
import { type Route, route } from "../http/route.js";

/** Should text from a model ever be taken for markup, it can neither run nor load anything. */
const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self' blob:",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

/** Only previews, on any port: a proxy in front may have another than the server knows of. */
const framesOf = ({ name }: PreviewDomain): string => `http://*.${name}:* https://*.${name}:*`;

/** The console, for a browser that opens the server's root. Anything else gets nothing. */
export async function consolePage(request: Request, previews: PreviewDomain): Promise<Response | undefined> {
  // Java's HTTP client puts text/html first too, and `image/gif` after it.
  const page =
    /^text\/html(?!, image\/gif)/.test(request.headers.get("accept") ?? "") &&
    (await readBuilt("console", "index.html"));
  if (!page) return undefined;
  // Relative, so that it also works behind a proxy that adds a prefix. Without a final slash, "./" is a step too high.
  const last = new URL(request.url).pathname.replace(/.*\//, "").replace(/[^\w.~%-]/g, escapeCharacter);
  const html = page.toString().replaceAll('"./console/', last ? `"./${last}/console/` : "$&");
  return new Response(html, {
    headers: {
      "content-type": "text/html; charset=utf-8",
      "content-security-policy": `${POLICY}; frame-src ${framesOf(previews)}`,
      "cross-origin-opener-policy": "same-origin",
      "referrer-policy": "same-origin",
      "x-dns-prefetch-control": "off",
    },
  });
}

const escapeCharacter = (character: string): string => `&#${character.charCodeAt(0)};`;

export function consoleRoutes(): Route[] {
  const files = new BuiltFiles("console/console");
  return [
    route(
      {
        method: "get",
        path: "/console/{file}",
        operationId: "get_console_file",
        tag: "Documentation",
        summary: "A script, style sheet or icon of the console",
        access: "open",
        answers: {
          200: {
            description: "The file. Its name changes with its content",
            content: Object.fromEntries(FILE_TYPES.map((type) => [type, z.string()])),
          },
        },
      },
      async ({ request, param }) => {
        const name = param("file");
        const file = await files.find(name);
        if (file) return file.answer(request);
        throw new HttpError(404, `The console has no file ${quoted(name)}. Reload the page.`);
      },
    ),
  ];
}
