/** Reads the JSON of harnesses and model APIs, which no schema has checked. */
import { isObject } from "../core/json-shape.js";

export type Json = Record<string, unknown>;

/** Undefined for anything but a JSON object. */
export function parseObject(text: string): Json | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

export function valueAt(value: unknown, ...path: string[]): unknown {
  return path.reduce((node, key) => (isObject(node) ? node[key] : undefined), value);
}

export function objectAt(value: unknown, ...path: string[]): Json | undefined {
  const found = valueAt(value, ...path);
  return isObject(found) ? found : undefined;
}

export function countAt(value: unknown, ...path: string[]): number | undefined {
  const count = valueAt(value, ...path);
  return typeof count === "number" && Number.isSafeInteger(count) && count >= 0 ? count : undefined;
}

/** A tool's output, which is a string or a list of parts, as text. A part such as an image is only named. */
export function textOf(content: unknown): string {
  if (!Array.isArray(content)) return typeof content === "string" ? content : "";
  return content
    .filter(isObject)
    .map((part) => (typeof part.text === "string" ? part.text : `[${part.tool_name ?? part.type}]`))
    .join("\n");
}
