import { z } from "zod";
import { objectSchema } from "../../wire/fields.js";
import { apiDocument } from "../docs/document.js";
import { docsPage, PAGE_POLICY } from "../docs/page.js";
import { BuiltFiles, SharedFile } from "../http/built-files.js";
import { HttpError } from "../http/responses.js";
import { jsonAnswer, type Route, route } from "../http/route.js";
import type { RouteContext } from "./context.js";

export function documentationRoutes(context: RouteContext, routes: () => Route[]): Route[] {
  // Built on first use, which most replicas never see.
  let document: SharedFile | undefined;
  const files = new BuiltFiles("docs");
  const { settings, version } = context;
  const shared = { method: "get", tag: "Documentation", access: "open" } as const;
  return [
    route(
      {
        ...shared,
        path: "/openapi.json",
        operationId: "get_openapi",
        summary: "The OpenAPI 3.1 document",
        answers: { 200: jsonAnswer("Made from the schemas that check requests", objectSchema) },
      },
      ({ request }) => {
        document ??= new SharedFile(Buffer.from(JSON.stringify(apiDocument(routes(), context))), {
          "content-type": "application/json",
        });
        return document.answer(request);
      },
    ),
    route(
      {
        ...shared,
        path: "/docs",
        operationId: "get_docs",
        summary: "This documentation",
        answers: { 200: { description: "The page", content: { "text/html": z.string() } } },
      },
      async ({ request }) =>
        new Response(await docsPage(request, settings.name ?? settings.id, version), {
          headers: { "content-type": "text/html; charset=utf-8", "content-security-policy": PAGE_POLICY },
        }),
    ),
    route(
      {
        ...shared,
        path: "/docs/scalar.js",
        operationId: "get_docs_script",
        summary: "The script of this documentation",
        answers: { 200: { description: "Scalar's API reference", content: { "text/javascript": z.string() } } },
      },
      async ({ request }) => {
        const file = await files.find("scalar.js");
        if (file) return file.answer(request);
        throw new HttpError(404, "This copy of turnhold has not been built. Run npm run build.");
      },
    ),
  ];
}
