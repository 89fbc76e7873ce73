import type { IncomingHttpHeaders } from "node:http";
import { modelError } from "../core/errors.js";
import { isObject, type Json, parseObject } from "../core/json.js";
import { excessIn } from "../core/json-shape.js";
import { type ModelFault, statusOfKind } from "../core/model-fault.js";
import type { Usage } from "../core/turn.js";
import type { ModelAccess } from "../harness/turn.js";
import type { Demand } from "./budget.js";
import type { CallReader } from "./reply-calls.js";
import type { SubagentId } from "./watcher.js";

/** A way in which a request could reach beyond the model, and the relay option that permits it. */
export interface Reach {
  what: string;
  option: "providerTools" | "storedObjects";
}

/** What is forwarded by POST, after the prefix. */
export interface ModelRoute {
  /** With its query. */
  path: string;
  /** Asked beside the conversation. The harness goes on if it fails. */
  isAside?: true;
  /** Set where the request is itself a use of the provider's tools. */
  reach?: Reach;
  /** Changes a successful JSON answer on its way to the harness. */
  amend?(answer: Json): Json;
}

/**
 * What an event of a stream says of the reply's output: nothing yet, that the provider has given up, or that there is
 * some. `hidden` output, such as reasoning, can have more tokens than the stream has bytes.
 */
export type StreamStep = "none" | "failed" | "shown" | "hidden";

/** What the relay knows of one provider's API. */
export interface ModelApi {
  defaultBaseUrl: string;
  /** The path of the base URL that the harness is given. */
  prefix: string;
  /** The only requests forwarded. */
  routes: readonly ModelRoute[];
  /** The request headers that are passed on. */
  headers: RegExp;
  askerOf(headers: IncomingHttpHeaders): SubagentId;
  authorization(secret: NonNullable<ModelAccess["secret"]>): Record<string, string>;
  reaches(body: Json): Iterable<Reach>;
  /** Changes a request whose defaults would have the provider store it. */
  withoutStorage?(path: string, body: Json): Json;
  /** The usage of the whole response so far, given one of its events or its JSON body. */
  usageAfter(message: Json, before: Usage): Usage;
  /** Whether this event or body holds the response's last count. */
  endsCount(message: Json): boolean;
  stepOf(event: Json): StreamStep;
  /** Whether this is a whole reply, or the last event of one. */
  endsReply(event: Json): boolean;
  /** Why the reply is of no use, if this event says so. */
  faultIn(event: Json): ModelFault | undefined;
  callReader(): CallReader;
  /** The words with which the model declines, in an event that the harness would pass over. */
  unreadRefusalIn?(event: Json): string | undefined;
  /** The most that a request of this many bytes can cost. Undefined for one that is free. */
  demand(path: string, body: Json, bytes: number): Demand | undefined;
  withOutputLimit(body: Json, tokens: number): Json;
}

/** Stands for the limit of a request that names none. */
export const DEFAULT_OUTPUT_TOKENS = 128_000;

/** For the instructions that a provider adds, such as those on how to call tools. */
const ADDED_TOKENS = 4096;
/** A small file can hold a large picture. */
const IMAGE_TOKENS = 50_000;

/** A PDF, or a compaction at the provider, which reads the request more than once. */
const UNBOUNDED = /^(document|input_file|compact_\d+)$/;

/** No token is shorter than a byte. That says nothing of what the provider unpacks, fetches or has stored. */
export function mostInput(bytes: number, parts: Iterable<Json>, reaches: Iterable<Reach>): number {
  for (const _ of reaches) return Number.POSITIVE_INFINITY;
  let tokens = bytes + ADDED_TOKENS;
  for (const { type, image_url, fallbacks, compact_threshold } of parts) {
    if (UNBOUNDED.test(typeof type === "string" ? type : "") || fallbacks != null || compact_threshold != null)
      return Number.POSITIVE_INFINITY;
    if (type === "image" || image_url != null) tokens += IMAGE_TOKENS;
  }
  return tokens;
}

/** Undefined for anything but a JSON object of a size that is safe to parse. */
export function parseBounded(json: string): Json | undefined {
  return excessIn(Buffer.from(json)) ? undefined : parseObject(json);
}

/** An error that the API sent inside a stream. */
export function streamFault({ type, code, message }: Json = {}): ModelFault {
  const kind = JSON.stringify([type, code]);
  const status = statusOfKind(kind);
  const detail = typeof message === "string" ? message.slice(0, 500) : "no message";
  return { error: modelError(status, detail, { kind }), status };
}

/** Every object in a request, but for those under keys that hold free-form data such as a tool's arguments. */
export function* objectsIn(body: Json, freeForm: readonly string[]): Generator<Json> {
  const pending: unknown[] = Object.values(body);
  yield body;
  while (pending.length > 0) {
    const value = pending.pop();
    if (Array.isArray(value)) for (const item of value) pending.push(item);
    if (!isObject(value)) continue;
    yield value;
    for (const [key, child] of Object.entries(value)) if (!freeForm.includes(key)) pending.push(child);
  }
}

/** An allow-list, so that a kind of tool that a provider adds tomorrow is refused today. */
export function* providerToolsIn(holder: Json, local: RegExp): Generator<Reach> {
  for (const tool of Array.isArray(holder.tools) ? holder.tools : []) {
    const type = (isObject(tool) ? tool.type : undefined) ?? "custom";
    if (typeof type === "string" && local.test(type)) continue;
    yield { what: `the provider-side tool ${JSON.stringify(type).slice(0, 80)}`, option: "providerTools" };
  }
}
