import { isObject, type Json } from "../../core/json.js";

const TABLES = ["properties", "patternProperties", "$defs", "definitions"];
const LISTS = ["anyOf", "oneOf", "allOf", "prefixItems"];
const TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"];

const isSchema = (value: unknown): boolean => isObject(value) || typeof value === "boolean";
const isNumber = (value: unknown): boolean => typeof value === "number";

/** The keywords that people get wrong, or that an earlier draft spelled otherwise. */
const KEYWORDS: Record<string, (value: unknown) => boolean> = {
  type: (value) => [value].flat().every((type) => TYPES.some((known) => known === type)),
  properties: (value) => isObject(value) && Object.values(value).every(isSchema),
  required: Array.isArray,
  enum: Array.isArray,
  items: isSchema,
  additionalProperties: isSchema,
  exclusiveMinimum: isNumber,
  exclusiveMaximum: isNumber,
  ...Object.fromEntries(LISTS.map((key) => [key, (value) => Array.isArray(value) && value.length > 0])),
};

/** Why this is no schema of draft 2020-12, whichever draft its `$schema` names. */
export function draftFault(schema: unknown): string | undefined {
  for (const [part, path] of schemasIn(schema)) {
    const wrong = Object.entries(KEYWORDS).find(([key, isValid]) => key in part && !isValid(part[key]))?.[0];
    if (wrong) return `${JSON.stringify(part[wrong])} is not valid at ${[...path, wrong].join(".")}.`;
  }
  return undefined;
}

/** A schema and all those within it, each with its path. */
export function* schemasIn(schema: unknown, path: string[] = []): Generator<[Json, string[]]> {
  if (!isObject(schema)) return;
  yield [schema, path];
  for (const key of ["items", "additionalProperties"]) yield* schemasIn(schema[key], [...path, key]);
  for (const key of [...TABLES, ...LISTS]) {
    for (const [name, part] of Object.entries(schema[key] ?? {})) yield* schemasIn(part, [...path, key, name]);
  }
}

export function hasType(schema: Json, type: string): boolean {
  return [schema.type].flat().includes(type);
}
