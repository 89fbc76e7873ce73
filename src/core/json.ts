/** Reads the JSON of harnesses and model APIs, which no schema has checked. */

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

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
