import { isObject } from "../core/json-shape.js";

/** A tool's output, which is a string or a list of parts, as text. A part such as an image is only named. */
export function textOf(content: unknown): string {
  if (!Array.isArray(content)) return typeof content === "string" ? content : "";
  return content
    .filter(isObject)
    .map((part) => (typeof part.text === "string" ? part.text : `[${part.tool_name ?? part.type}]`))
    .join("\n");
}
