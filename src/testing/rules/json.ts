import { isObject } from "../../core/json.js";
import type { Received } from "../dialect.js";

function isWellFormed(value: unknown): boolean {
  if (typeof value === "string") return value.isWellFormed();
  if (Array.isArray(value)) return value.every(isWellFormed);
  return !isObject(value) || Object.entries(value).every(isWellFormed);
}

/** JavaScript parses half of a surrogate pair, and the APIs do not. In UTF-8 it can only arrive as an escape. */
export function hasLoneSurrogate({ raw, body }: Received): boolean {
  return /\\ud[89a-f]/i.test(raw) && !isWellFormed(body);
}

/** The first value that comes twice. */
export function repeatedIn<Value>(values: Value[]): Value | undefined {
  const seen = new Set<Value>();
  return values.find((value) => seen.size === seen.add(value).size);
}

export function isBelow(value: unknown, least: number): boolean {
  return !Number.isInteger(value) || Number(value) < least;
}
