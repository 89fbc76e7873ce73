import { TurnholdError } from "../../core/errors.js";
import { isObject, valueAt } from "../../core/json.js";
import type { JsonSchema } from "../../core/turn.js";
import { objectSchema } from "../output-schema.js";

/**
 * Codex always asks for OpenAI's strict mode, in which every object is closed and every property required.
 * An optional property therefore goes out as nullable, and its null is removed from the answer.
 */

/** These decide an answer's shape, and strict mode has no way to say them. */
const INEXPRESSIBLE = ["allOf", "if", "patternProperties", "prefixItems", "dependentSchemas"];
/** These only narrow or annotate, and the answer is validated against the full schema afterwards. */
const DROPPED = [
  "default",
  "examples",
  "not",
  "propertyNames",
  "uniqueItems",
  "contains",
  "minProperties",
  "maxProperties",
  "dependentRequired",
  "contentEncoding",
  "contentMediaType",
  "readOnly",
  "id",
  "$id",
];
const FORMATS = ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

function refuse(path: string, what: string): never {
  throw new TurnholdError(
    "invalid_request",
    `Codex cannot use the output schema: ${path} ${what}. Use objects with named properties, arrays, unions and plain values.`,
  );
}

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function mapValues(table: unknown, map: (value: unknown, key: string) => unknown): JsonSchema {
  return Object.fromEntries(Object.entries(isObject(table) ? table : {}).map(([key, value]) => [key, map(value, key)]));
}

function strict(schema: unknown, path: string): JsonSchema {
  if (!isObject(schema)) refuse(path, "has no single type");
  for (const keyword of INEXPRESSIBLE) if (keyword in schema) refuse(path, `uses ${keyword}`);
  if (!["type", "$ref", "anyOf", "oneOf", "enum", "const"].some((key) => key in schema))
    refuse(path, "allows any value");
  const { oneOf, anyOf = oneOf, ...result } = schema;
  for (const keyword of DROPPED) delete result[keyword];
  if (!FORMATS.includes(String(result.format))) delete result.format;
  for (const key of ["$defs", "definitions"]) {
    if (key in schema) result[key] = mapValues(schema[key], (part, name) => strict(part, name));
  }
  // Strict mode allows nothing beside a reference.
  if ("$ref" in schema) return { $ref: schema.$ref };
  if (anyOf) result.anyOf = listOf(anyOf).map((variant) => strict(variant, path));
  const types = [schema.type].flat();
  if (types.includes("array")) result.items = strict(schema.items, `${path}[]`);
  if (types.includes("object")) {
    if (!schema.properties && schema.additionalProperties !== false) refuse(path, "has free-form keys");
    const properties = mapValues(schema.properties, (part, name) => {
      const property = strict(part, `${path}.${name}`);
      return listOf(schema.required).includes(name) ? property : { anyOf: [property, { type: "null" }] };
    });
    Object.assign(result, { properties, required: Object.keys(properties), additionalProperties: false });
  }
  return result;
}

export function strictSchema(schema: JsonSchema): JsonSchema {
  return strict(objectSchema(schema), "output");
}

/** The alternatives that a schema stands for, through references and unions. */
function variantsOf(schema: unknown, root: JsonSchema, seen = new Set<unknown>()): JsonSchema[] {
  if (!isObject(schema) || seen.has(schema)) return [];
  seen.add(schema);
  if (typeof schema.$ref === "string") {
    const steps = schema.$ref.split("/").slice(1);
    return variantsOf(valueAt(root, ...steps), root, seen);
  }
  const union = listOf(schema.anyOf ?? schema.oneOf);
  return union.length > 0 ? union.flatMap((variant) => variantsOf(variant, root, seen)) : [schema];
}

function allowsNull(schema: JsonSchema): boolean {
  return [schema.type].flat().includes("null") || listOf(schema.enum).includes(null);
}

function describes({ properties }: JsonSchema, value: Record<string, unknown>): boolean {
  if (!isObject(properties)) return false;
  return Object.entries(value).every(([name, field]) => {
    const property = properties[name];
    return isObject(property) && (!("const" in property) || property.const === field || field === null);
  });
}

function withoutFillers(value: unknown, schema: unknown, root: JsonSchema): unknown {
  const variants = variantsOf(schema, root);
  if (Array.isArray(value)) {
    const items = { anyOf: variants.map((variant) => variant.items) };
    return value.map((item) => withoutFillers(item, items, root));
  }
  if (!isObject(value)) return value;
  const { properties, required } = variants.find((variant) => describes(variant, value)) ?? {};
  if (!isObject(properties)) return value;
  const isFiller = (name: string): boolean =>
    value[name] === null && !listOf(required).includes(name) && !variantsOf(properties[name], root).some(allowsNull);
  const kept = Object.keys(value).filter((name) => !isFiller(name));
  return Object.fromEntries(kept.map((name) => [name, withoutFillers(value[name], properties[name], root)]));
}

/** The answer as the original schema describes it, or undefined if it is not JSON. */
export function parseAnswer(text: string, schema: JsonSchema): unknown {
  try {
    return withoutFillers(JSON.parse(text), schema, schema);
  } catch {
    return undefined;
  }
}
