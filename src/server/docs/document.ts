import type { OpenAPIHono, RouteConfig } from "@hono/zod-openapi";
import { z } from "zod";
import { wireErrorSchema } from "../../protocol/wire/fields.js";
import { describeAccess } from "../access/caller.js";
import { FORM_TYPES } from "../http/body.js";
import { type Answer, jsonAnswer, type RouteSpec } from "../http/route.js";
import { authModeOf, type HttpSettings } from "../options.js";

export type ApiDocument = ReturnType<OpenAPIHono["getOpenAPI31Document"]>;

const mapValues = <From, To>(record: Record<string, From>, map: (value: From) => To): Record<string, To> =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value)]));

const RAW_BODY = { content: { "application/octet-stream": { schema: z.string().meta({ format: "binary" }) } } };

function errorsOf({ access, path, query, body, errors }: RouteSpec): Record<string, string> {
  return {
    ...((query || body) && { 400: "Malformed or refused input", 422: "A field is missing or invalid" }),
    ...(access !== "open" && { 401: "Missing or wrong credentials", 403: "A missing scope, or a foreign origin" }),
    ...(path.includes("{") && { 404: "Not found, or another user's" }),
    ...(body && { 413: "The body is too large", 415: "The wrong Content-Type" }),
    ...(access !== "open" && { 503: "The database is out of reach, or the replica is closing" }),
    ...errors,
  };
}

function operationOf(spec: RouteSpec, usesBearer: boolean): RouteConfig {
  const { method, path, operationId, tag, summary, description, access, query, headers, body } = spec;
  const ids = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => [name, z.string()]);
  const types = [...(spec.form ? FORM_TYPES : []), "application/json"];
  const answers: Record<string, Answer> = {
    ...spec.answers,
    ...mapValues(errorsOf(spec), (meaning) => jsonAnswer(meaning, wireErrorSchema)),
  };
  return {
    method,
    path,
    operationId,
    tags: [tag],
    summary,
    description,
    "x-access": describeAccess(access),
    security: access !== "open" && usesBearer ? [{ bearer: [] }] : [],
    request: {
      params: z.object(Object.fromEntries(ids)),
      query,
      headers,
      body: spec.streamsBody
        ? RAW_BODY
        : body && {
            required: !body.safeParse({}).success,
            content: Object.fromEntries(types.map((type) => [type, { schema: body }])),
          },
    },
    responses: mapValues(answers, ({ description, content }) => ({
      description,
      content: content && mapValues(content, (schema) => ({ schema })),
    })),
  };
}

export function apiDocument(
  app: OpenAPIHono,
  routes: RouteSpec[],
  settings: HttpSettings,
  version: string,
): ApiDocument {
  const usesBearer = ["security_key", "jwt"].includes(authModeOf(settings));
  const registry = app.openAPIRegistry;
  if (usesBearer) registry.registerComponent("securitySchemes", "bearer", { type: "http", scheme: "bearer" });
  for (const spec of routes) registry.registerPath(operationOf(spec, usesBearer));
  const description = settings.description ?? "Agents on a durable queue, behind the AgentOS API.";
  return app.getOpenAPI31Document({
    openapi: "3.1.0",
    info: { title: settings.name ?? settings.id, version, description },
    servers: [{ url: settings.basePath || "/" }],
  });
}
