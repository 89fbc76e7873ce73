import { createHash } from "node:crypto";
import { html, raw } from "hono/html";
import type { ApiDocument } from "./document.js";
import { STYLE } from "./style.js";

/** The page is rendered here, so it needs no script and loads nothing. */
export const PAGE_POLICY = [
  "default-src 'none'",
  `style-src 'sha256-${createHash("sha256").update(STYLE).digest("base64")}'`,
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join("; ");

type Html = ReturnType<typeof html>;

/** As much of OpenAPI as the page shows. */
interface Schema {
  $ref?: string;
  type?: string | string[];
  enum?: unknown[];
  items?: Schema;
  oneOf?: Schema[];
  anyOf?: Schema[];
  allOf?: Schema[];
  properties?: Record<string, Schema>;
  required?: string[];
  description?: string;
  default?: unknown;
}
type Content = Record<string, { schema: Schema }>;
interface Field {
  name: string;
  in?: string;
  required?: boolean;
  schema: Schema;
}
interface Operation {
  method: string;
  path: string;
  operationId: string;
  tags: string[];
  summary: string;
  description?: string;
  "x-access": string;
  parameters?: Field[];
  requestBody?: { content: Content };
  responses: Record<string, { description: string; content?: Content }>;
}

const nameOf = (ref: string): string => ref.slice(ref.lastIndexOf("/") + 1);
const joined = (parts: Html[], separator: string): Html =>
  html`${parts.map((part, index) => html`${index > 0 && separator}${part}`)}`;

function typeOf(schema: Schema): Html {
  if (schema.$ref) return html`<a href="#${nameOf(schema.$ref)}">${nameOf(schema.$ref)}</a>`;
  if (schema.allOf?.[0]) return typeOf(schema.allOf[0]);
  const choices = (schema.oneOf ?? schema.anyOf)?.map(typeOf) ?? schema.enum?.map((it) => html`${JSON.stringify(it)}`);
  if (choices) return joined(choices, " | ");
  if (schema.items) return html`[${typeOf(schema.items)}]`;
  if (!schema.properties) return html`${[schema.type ?? "any"].flat().join(" | ")}`;
  const fields = fieldsOf(schema).map((it) => html`${it.name}${!it.required && "?"}: ${typeOf(it.schema)}`);
  return html`{ ${joined(fields, ", ")} }`;
}

function fieldsOf({ properties = {}, required = [] }: Schema, where?: string): Field[] {
  return Object.entries(properties).map(([name, schema]) => ({
    name,
    in: where,
    required: required.includes(name),
    schema,
  }));
}

function fieldTable(fields: Field[]): Html | false {
  const rows = fields.map(
    ({ name, in: where, required, schema }) => html`<tr>
      <td><code>${name}</code> <small>${[where, required ? "required" : ""].filter(Boolean).join(", ")}</small></td>
      <td><code class="type">${typeOf(schema)}${schema.default !== undefined && ` = ${JSON.stringify(schema.default)}`}</code></td>
      <td>${schema.description}</td></tr>`,
  );
  return rows.length > 0 && html`<table>${rows}</table>`;
}

function operationSection(operation: Operation, schemas: Record<string, Schema>, basePath: string): Html {
  const { method, path, parameters = [], requestBody, responses } = operation;
  const body = requestBody?.content["application/json"]?.schema ?? {};
  const fields = [...parameters, ...fieldsOf(schemas[nameOf(body.$ref ?? "")] ?? body, "body")];
  const answers = Object.entries(responses).map(([status, { description, content = {} }]) => {
    const types = Object.entries(content).map(
      ([type, { schema }]) => html`<div>${type !== "application/json" && `${type}: `}${typeOf(schema)}</div>`,
    );
    return html`<tr><td><code>${status}</code></td><td><code class="type">${types}</code></td><td>${description}</td></tr>`;
  });
  return html`<section id="${operation.operationId}">
    <h3>${operation.summary} <small>access: ${operation["x-access"]}</small></h3>
    <p><b class="method ${method}">${method}</b> <code>${basePath}${path}</code></p>
    ${operation.description && html`<p>${operation.description}</p>`}
    ${requestBody && html`<p><small>Body: ${Object.keys(requestBody.content).join(", ")}</small></p>`}
    ${fieldTable(fields)}
    <h4>Answers</h4><table>${answers}</table>
  </section>`;
}

function schemaSection([name, schema]: [string, Schema]): Html {
  return html`<section id="${name}"><h3>${name}</h3>${schema.description && html`<p>${schema.description}</p>`}
    ${fieldTable(fieldsOf(schema)) || html`<code class="type">${typeOf(schema)}</code>`}</section>`;
}

export async function docsPage({ info, paths, components }: ApiDocument, basePath: string): Promise<string> {
  const schemas = (components?.schemas ?? {}) as Record<string, Schema>;
  const operations = Object.entries(paths as Record<string, Record<string, Operation>>).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ ...operation, method, path })),
  );
  const groups = [...new Set(operations.flatMap(({ tags }) => tags))].map((tag) => ({
    tag,
    members: operations.filter(({ tags }) => tags.includes(tag)),
  }));
  const links = groups.map(
    ({ tag, members }) =>
      html`<h4>${tag}</h4>${members.map((it) => html`<a href="#${it.operationId}">${it.summary}</a>`)}`,
  );
  const page = await html`<!doctype html><html lang="en"><head><meta charset="utf-8">
    <meta name="viewport" content="width=device-width, initial-scale=1"><title>${info.title} API</title>
    <style>${raw(STYLE)}</style></head><body>
    <nav>${links}<h4><a href="#schemas">Schemas</a></h4></nav>
    <main><h1>${info.title} <small>${info.version}</small></h1>
    <p>${info.description} The same, for tools: <a href="${basePath}/openapi.json">openapi.json</a></p>
    ${groups.map(({ tag, members }) => html`<h2>${tag}</h2>${members.map((it) => operationSection(it, schemas, basePath))}`)}
    <h2 id="schemas">Schemas</h2>${Object.entries(schemas).map(schemaSection)}
    </main></body></html>`;
  return page.toString();
}
