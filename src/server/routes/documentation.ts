import type { OpenAPIHono } from "@hono/zod-openapi";
import { z } from "zod";
import { objectSchema } from "../../protocol/wire/fields.js";
import { type ApiDocument, apiDocument } from "../docs/document.js";
import { docsPage, PAGE_POLICY } from "../docs/page.js";
import { json } from "../http/responses.js";
import { jsonAnswer, type Route, route } from "../http/route.js";
import type { RouteContext } from "./context.js";

export function documentationRoutes(context: RouteContext, app: OpenAPIHono, routes: () => Route[]): Route[] {
  // Built on first use, which most replicas never see.
  let built: ApiDocument | undefined;
  const document = (): ApiDocument => {
    built ??= apiDocument(app, routes(), context.settings, context.version);
    return built;
  };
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
      () => json(document()),
    ),
    route(
      {
        ...shared,
        path: "/docs",
        operationId: "get_docs",
        summary: "This documentation",
        answers: { 200: { description: "One page, with no script", content: { "text/html": z.string() } } },
      },
      async () =>
        new Response(await docsPage(document(), context.settings.basePath), {
          headers: { "content-type": "text/html; charset=utf-8", "content-security-policy": PAGE_POLICY },
        }),
    ),
  ];
}
