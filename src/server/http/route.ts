import { z } from "zod";
import { idSchema } from "../../core/ids.js";
import type { Sql } from "../../db/sql.js";
import type { Access, Caller } from "../access/caller.js";
import type { Allowance } from "./allowance.js";
import { decodePercent, parseUrlEncoded, readFields, toFields } from "./body.js";
import { HttpError } from "./responses.js";

/** One way in which a route succeeds. `content` has a schema for each media type, and is absent for an empty body. */
export interface ResponseSpec {
  description: string;
  content?: Record<string, z.ZodType>;
}

export const jsonAnswer = (description: string, schema: z.ZodType): ResponseSpec => ({
  description,
  content: { "application/json": schema },
});

/** What the OpenAPI document shows of a route, and what a request is checked against. */
export interface RouteSpec<
  Query extends z.ZodObject = z.ZodObject,
  Body extends z.ZodObject = z.ZodObject,
  Head extends z.ZodObject = z.ZodObject,
> {
  method: "get" | "post" | "put" | "patch" | "delete";
  /** With `{name}` for each id in it. */
  path: string;
  operationId: string;
  tag: string;
  summary: string;
  description?: string;
  /** Has no default, so that no route is open by oversight. */
  access: Access;
  query?: Query;
  headers?: Head;
  body?: Body;
  /** Whether the body may be a form as well as JSON. */
  form?: boolean;
  /** The handler reads the body itself, as bytes, and bounds it. */
  streamsBody?: boolean;
  /** The fields for which AgentOS answers 400 with text, not 422 with a list. */
  plainErrors?: readonly string[];
  answers: Record<number, ResponseSpec>;
  /** The errors that are this route's own, by status. */
  errors?: Record<number, string>;
}

/** A request, or a socket's message, whose caller has been let in. */
export interface AdmittedCall {
  request: Request;
  caller: Caller;
  /** Its part of the replica's memory. */
  memory: Allowance;
  /** An id from the path. */
  param(name: string): string;
  sql: Sql;
  /** Hears of a failure that the client is not shown. */
  onError(error: unknown): void;
}

export interface RouteCall<Query, Body, Head> extends AdmittedCall {
  query: Query;
  body: Body;
  headers: Head;
}

/** For a request that is about to wait or stream: it lets go of its body, and of the room that it held for that. */
export function withoutBody({ request, caller, memory, param, sql, onError }: AdmittedCall): AdmittedCall {
  memory.keepOnly(0);
  return { request, caller, memory, param, sql, onError };
}

export interface Route extends RouteSpec {
  serve(call: AdmittedCall, maxBodyBytes: number): Promise<Response>;
}

const NO_FIELDS = z.object({});

function check<Schema extends z.ZodObject>(
  schema: Schema | undefined,
  fields: Record<string, unknown>,
  where: "query" | "body" | "header",
  plainErrors: readonly string[] = [],
): z.output<Schema> {
  const result = (schema ?? NO_FIELDS).safeParse(fields, { reportInput: true });
  if (result.success) return result.data as z.output<Schema>;
  const detail = result.error.issues.slice(0, 20).map(({ code, path, message, input }) => ({
    type: input === undefined ? "missing" : code,
    loc: [where, ...path.map((key) => (typeof key === "number" ? key : String(key)))],
    msg: input === undefined ? "Field required" : message,
    input: typeof input === "string" ? input.slice(0, 100) : null,
  }));
  const plain = detail.find(({ loc }) => plainErrors.includes(String(loc[1])));
  if (plain) throw new HttpError(400, { detail: `${plain.loc[1]}: ${plain.msg}`, error_type: "invalid_request" });
  throw new HttpError(422, { detail, error_type: "invalid_request" });
}

/** The only way to make a route. `handle` runs once the caller is let in and every field has passed its schema. */
export function route<Query extends z.ZodObject, Body extends z.ZodObject, Head extends z.ZodObject>(
  spec: RouteSpec<Query, Body, Head>,
  handle: (call: RouteCall<z.output<Query>, z.output<Body>, z.output<Head>>) => Response | Promise<Response>,
): Route {
  const headerNames = Object.keys(spec.headers?.shape ?? {});
  return {
    ...spec,
    async serve(call, maxBodyBytes) {
      const { request } = call;
      const search = spec.query ? toFields(parseUrlEncoded(Buffer.from(new URL(request.url).search.slice(1)))) : {};
      const query = check(spec.query, search, "query", spec.plainErrors);
      const sent = toFields(headerNames.map((name) => [name, request.headers.get(name)]));
      const headers = check(spec.headers, sent, "header");
      const fields = spec.body ? await readFields(call, maxBodyBytes, spec.form ?? false) : {};
      return handle({ ...call, query, headers, body: check(spec.body, fields, "body", spec.plainErrors) });
    },
  };
}

/** The path as it was sent. A router that decodes it first cannot tell an id's `/` or `%` from the path's own. */
export const rawPath = (request: Request): string => new URL(request.url).pathname.replace(/(?<=.)\/$/, "");

export function readParams(pattern: string, request: Request): AdmittedCall["param"] {
  const names = pattern.split("/").slice(1);
  const segments = rawPath(request).split("/").slice(-names.length);
  const params = new Map<string, string>();
  for (const [position, part] of names.entries()) {
    if (!part.startsWith("{")) continue;
    const name = part.slice(1, -1);
    const id = idSchema.safeParse(decodePercent(segments[position] ?? "", `The path's ${name}`));
    if (!id.success) throw new HttpError(404, `Nothing has such a ${name}: ${id.error.issues[0]?.message}.`);
    params.set(name, id.data);
  }
  return (name) => {
    const id = params.get(name);
    if (id === undefined) throw new Error(`${pattern} has no {${name}}`);
    return id;
  };
}
