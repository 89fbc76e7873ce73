import { OpenAPIHono, type RouteConfig } from "@hono/zod-openapi";
import { z } from "zod";
import type { ComponentType } from "../../core/run.js";
import { wireErrorSchema } from "../../wire/fields.js";
import { uploadFormSchema } from "../../wire/uploads.js";
import { describeAccess } from "../access/caller.js";
import { FORM_TYPES } from "../http/body.js";
import { jsonAnswer, type ResponseSpec, type RouteSpec } from "../http/route.js";
import { type AuthMode, authModeOf } from "../options.js";
import type { RouteContext } from "../routes/context.js";
import { type Example, type ExampleIds, exampleOf } from "./examples.js";
import { describeFields } from "./glossary.js";
import { introduction } from "./introduction.js";

type ApiDocument = ReturnType<OpenAPIHono["getOpenAPI31Document"]>;

const mapValues = <From, To>(record: Record<string, From>, map: (value: From) => To): Record<string, To> =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value)]));

const BYTES = z.string().meta({ format: "binary" });

function errorsOf({ access, path, query, body, errors }: RouteSpec): Record<string, string> {
  return {
    ...((query || body) && { 400: "Malformed or refused input", 422: "A field is missing or invalid" }),
    ...(access !== "open" && { 401: "Missing or wrong credentials", 403: "A missing scope, or a foreign origin" }),
    ...(path.includes("{") && { 404: "Not found, or another user's" }),
    ...(body && { 413: "The body is too large", 415: "The wrong Content-Type" }),
    ...(access !== "open" && { 503: "The database is out of reach, or the replica is closing" }),
    ...(access !== "open" && { 429: "Too much of the user's is under way. See Retry-After" }),
    ...errors,
  };
}

function bodyOf({ body, form, streamsBody }: RouteSpec, example: unknown): NonNullable<RouteConfig["request"]>["body"] {
  if (streamsBody)
    return {
      content: {
        "application/octet-stream": { schema: BYTES, example },
        "multipart/form-data": { schema: uploadFormSchema },
      },
    };
  const forms = form ? FORM_TYPES.map((type) => [type, { schema: body, example: asForm(example) }]) : [];
  return (
    body && {
      required: !body.safeParse({}).success,
      content: { "application/json": { schema: body, example }, ...Object.fromEntries(forms) },
    }
  );
}

const asForm = (example: unknown): object =>
  mapValues(Object(example), (value) => (typeof value === "object" ? JSON.stringify(value) : value));

function operationOf(spec: RouteSpec, example: Example, mode: AuthMode): RouteConfig {
  const { method, path, operationId, summary, access, query, headers } = spec;
  const ids = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => [name, z.string()]);
  const answers: Record<string, ResponseSpec> = {
    ...spec.answers,
    ...mapValues(errorsOf(spec), (meaning) => jsonAnswer(meaning, wireErrorSchema)),
  };
  const needs = access === "admin" ? "the admin scope" : typeof access === "object" && describeAccess(access);
  const hasScopes = mode === "jwt" || mode === "custom";
  return {
    method,
    path,
    operationId,
    tags: [spec.tag],
    summary,
    description: [spec.description, hasScopes && needs && `Needs ${needs}.`].filter(Boolean).join("\n\n") || undefined,
    "x-access": describeAccess(access),
    security: access !== "open" && usesBearer(mode) ? [{ bearer: [] }] : [],
    request: { params: z.object(Object.fromEntries(ids)), query, headers, body: bodyOf(spec, example.body) },
    responses: mapValues(answers, ({ description, content }) => ({
      description,
      content: content && mapValues(content, (schema) => ({ schema })),
    })),
  };
}

const usesBearer = (mode: AuthMode): boolean => mode === "security_key" || mode === "jwt";

/** Anyone may read the document, so it names real components only where anyone may list them too. */
function exampleIds({ service }: RouteContext, mode: AuthMode): ExampleIds {
  const idOf = (wanted: ComponentType): string =>
    (mode === "none" && service.catalog.defined.find(({ type }) => type === wanted)?.id) || `your-${wanted}`;
  return { agent: idOf("agent"), team: idOf("team"), workflow: idOf("workflow") };
}

/** Scalar puts an optional parameter in a request only if its example says that it is not disabled. */
function showParameters(document: ApiDocument, { path, method }: RouteSpec, { parameters }: Example): void {
  for (const parameter of document.paths?.[path]?.[method]?.parameters ?? []) {
    if (!("name" in parameter) || !Object.hasOwn(parameters, parameter.name)) continue;
    parameter.examples = { default: { value: parameters[parameter.name], "x-disabled": false } };
  }
}

export function apiDocument(routes: RouteSpec[], context: RouteContext): ApiDocument {
  const { settings, version } = context;
  const mode = authModeOf(settings);
  const ids = exampleIds(context, mode);
  const app = new OpenAPIHono();
  const registry = app.openAPIRegistry;
  if (usesBearer(mode)) registry.registerComponent("securitySchemes", "bearer", { type: "http", scheme: "bearer" });
  for (const spec of routes) registry.registerPath(operationOf(spec, exampleOf(spec, ids), mode));
  const about = settings.description ?? "Agents on a durable queue, behind the AgentOS API.";
  const document = app.getOpenAPI31Document({
    openapi: "3.1.0",
    info: { title: settings.name ?? settings.id, version, description: introduction(about, mode) },
    servers: [{ url: settings.basePath || "/" }],
  });
  describeFields(document);
  for (const spec of routes) showParameters(document, spec, exampleOf(spec, ids));
  return document;
}
