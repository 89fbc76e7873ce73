import { randomBytes } from "node:crypto";
import { isObject, type Json } from "../core/json.js";
import type { Usage } from "../core/turn.js";
import type { ErrorName, Generation, ModelRequest, SideRequest } from "./script.js";

/** A request as it arrived. `kind` is absent for a generation. */
export type Received = Omit<SideRequest, "kind"> & Partial<Pick<SideRequest, "kind">>;

/** One block or item of an answer. */
export type Part = Exclude<Generation, { parallel: unknown } | { parts: unknown }>;

export function partsOf(answer: Generation): readonly Part[] {
  if ("parts" in answer) return answer.parts;
  return "parallel" in answer ? answer.parallel : [answer];
}

/** An error, before an API gives it its shape. A missing `type` or `code` is the API's own for the status. */
export interface ApiError {
  status: number;
  message: string;
  type?: string;
  code?: string;
  param?: string;
}

/** Cuts a text into a stream's deltas. */
export type Split = (text: string) => string[];

/** What a request's history says. */
export interface RequestHistory extends Pick<ModelRequest, "prompts" | "toolResults" | "notes" | "compaction"> {
  /** The model's next step towards the result of the oldest command that still runs. */
  readonly waiting: Generation | undefined;
}

/** One answer in an API's two forms. A fault sends `opening` and never `closing`. */
export interface Rendered {
  whole: Json;
  /** The stream's events, up to the last delta. */
  opening: Json[];
  closing: Json[];
  /** The events that end the stream in an error, in place of `closing`. */
  failing(error: ApiError): Json[];
  /** What the whole answer reports. */
  usage: Usage;
  /** What `opening` alone reports. */
  openingUsage: Usage;
}

/** One model API. The server knows nothing of any API's shapes. */
export interface Dialect {
  api: ModelRequest["api"];
  serves(pathname: string): boolean;
  streams(request: ModelRequest): boolean;
  read(body: Json): RequestHistory;
  sideKind(pathname: string): SideRequest["kind"] | undefined;
  renderSide(request: SideRequest, reply: { tokens?: number; text?: string }, usage: Usage): Json;
  render(answer: Generation, body: Json, usage: Usage, split: Split): Rendered;
  errors: Record<ErrorName, ApiError>;
  error(error: ApiError): Json;
  /** Why the real API would refuse the request. Only the first reason is read. */
  faults(request: Received): Iterable<ApiError>;
}

export function objectsIn(value: unknown): Json[] {
  return Array.isArray(value) ? value.filter(isObject) : [];
}

/** The texts of content that is a string or a list of parts. */
export function textsIn(content: unknown): string[] {
  if (typeof content === "string") return [content];
  return objectsIn(content).flatMap(({ text }) => (typeof text === "string" ? [text] : []));
}

export function newId(prefix: string): string {
  return `${prefix}_${randomBytes(12).toString("hex")}`;
}
