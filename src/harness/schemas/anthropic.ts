import type { JsonSchema } from "../../core/turn.js";

const PROPERTY_NAME = /^[\w.-]{1,64}$/;

/** Tells the model in words what a schema may not say in keywords. */
function withRule(schema: JsonSchema, rule: string): JsonSchema {
  return { ...schema, description: [schema.description, rule].filter(Boolean).join("\n") };
}

/** Anthropic reads draft 2020-12 and Claude Code draft-07, and each refuses the other's way to write a tuple. */
function withoutTuple(_key: string, value: unknown): unknown {
  const { items, prefixItems, additionalItems, ...others } = Object(value) as JsonSchema;
  const [first, rest = true] = prefixItems ? [prefixItems, items] : [items, additionalItems];
  if (!Array.isArray(first) || ![others.type].flat().includes("array")) return value;
  const any = rest === true || first.length === 0 ? {} : { anyOf: rest ? [...first, rest] : first };
  return withRule({ ...others, items: any }, `In order, its items fit these schemas: ${JSON.stringify(first)}`);
}

/**
 * An object's schema as Anthropic takes it for a tool. As given, it may fail every request, or have Claude Code leave
 * the tool out. The result can be looser, so a value must still be checked against the original.
 */
export function anthropicToolSchema(original: JsonSchema): JsonSchema {
  const { oneOf, anyOf, allOf, ...plain }: JsonSchema = JSON.parse(JSON.stringify(original), withoutTuple);
  const combined = oneOf || anyOf || allOf;
  const schema = combined ? withRule(plain, `It also fits: ${JSON.stringify({ oneOf, anyOf, allOf })}`) : plain;

  const properties = Object.entries(schema.properties ?? {});
  const refused = properties.filter(([name]) => !PROPERTY_NAME.test(name));
  if (refused.length === 0) return schema;
  const exactly = (name: string): string => `^${name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
  return {
    ...schema,
    properties: Object.fromEntries(properties.filter(([name]) => PROPERTY_NAME.test(name))),
    patternProperties: {
      ...Object(schema.patternProperties),
      ...Object.fromEntries(refused.map(([name, part]) => [exactly(name), part])),
    },
  };
}
