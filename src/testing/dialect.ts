import { randomBytes } from "node:crypto";
import type { Usage } from "../protocol/turn.js";
import type { ModelRequest, Reply } from "./script.js";

export type Json = Record<string, unknown>;

/** A reply that is not a fault. */
export type Answer = Exclude<Reply, { status: number } | { cut: true } | { hang: true }>;

/** One block or item of an answer. */
export type Part = Exclude<Answer, { parallel: unknown }>;

export function partsOf(answer: Answer): readonly Part[] {
  return "parallel" in answer ? answer.parallel : [answer];
}

export function stopOf(answer: Answer): "end" | "length" | "filter" {
  return ("stop" in answer && answer.stop) || "end";
}

export interface Conversation {
  prompts: string[];
  toolResults: string[];
}

/** One answer in an API's two forms. A fault sends `opening` and never `closing`. */
export interface Rendered {
  whole: Json;
  /** The stream's events, up to the last delta. */
  opening: Json[];
  closing: Json[];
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
  read(body: Json): Conversation;
  /** The reply to a request that asks for no generation, such as a token count. */
  aside?(pathname: string, usage: Usage): Json | undefined;
  render(answer: Answer, body: Json, usage: Usage): Rendered;
  error(status: number, message: string): Json;
}

export function isJson(value: unknown): value is Json {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function objectsIn(value: unknown): Json[] {
  return Array.isArray(value) ? value.filter(isJson) : [];
}

/** The texts of content that is a string or a list of parts. */
export function textsIn(content: unknown): string[] {
  if (typeof content === "string") return [content];
  return objectsIn(content).flatMap(({ text }) => (typeof text === "string" ? [text] : []));
}

/** Splits by code point, since half a surrogate pair is not valid JSON to every client. */
export function deltasOf(text: string): string[] {
  const points = [...text];
  const size = Math.ceil(points.length / 4);
  const deltas: string[] = [];
  for (let at = 0; at < points.length; at += size) deltas.push(points.slice(at, at + size).join(""));
  return deltas;
}

export function newId(prefix: string): string {
  return `${prefix}_${randomBytes(12).toString("hex")}`;
}
