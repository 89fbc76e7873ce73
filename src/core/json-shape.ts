export interface JsonShape {
  /** About how many values parsing would make. */
  values: number;
  depth: number;
}

/** Deep enough for any real message, and far short of what overflows the stack of JSON.stringify or Postgres. */
const MAX_DEPTH = 200;

/** A model request with a full context has some tens of thousands. */
const MAX_VALUES = 300_000;

const [QUOTE, BACKSLASH, COMMA, ...BRACKETS] = new TextEncoder().encode('"\\,[]{}');
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = BRACKETS;

/** Measures JSON without parsing it. It stops counting at the limits. */
export function shapeOf(json: Uint8Array | string): JsonShape {
  const shape = { values: 1, depth: 0 };
  let open = 0;
  let inString = false;
  for (let at = 0; at < json.length && shape.values <= MAX_VALUES; at++) {
    const byte = typeof json === "string" ? json.charCodeAt(at) : json[at];
    if (byte === QUOTE) inString = !inString;
    else if (inString) at += byte === BACKSLASH ? 1 : 0;
    else if (byte === COMMA) shape.values++;
    else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) open--;
    else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) {
      shape.values++;
      shape.depth = Math.max(shape.depth, ++open);
    }
  }
  return shape;
}

/**
 * Why untrusted JSON must not be parsed, if so. A limit in bytes is not enough: 60 MB of `{},` takes JSON.parse
 * twenty seconds and two gigabytes, during which the process renews no lease.
 */
export function excessIn(json: Uint8Array | string): string | undefined {
  const { values, depth } = shapeOf(json);
  if (values > MAX_VALUES) return `has more than ${MAX_VALUES} values`;
  return depth > MAX_DEPTH ? `is nested more than ${MAX_DEPTH} deep` : undefined;
}
