import { expect, test } from "vitest";
import { z } from "zod";
import { parseAnswer, strictSchema } from "./openai.js";

const node = z.object({
  name: z.string(),
  note: z.string().optional(),
  get children() {
    return z.array(node).optional();
  },
});
const report = z.object({
  link: z.url().default("https://example.com"),
  cleared: z.string().nullable().optional(),
  tree: node,
  steps: z.array(
    z.discriminatedUnion("kind", [
      z.object({ kind: z.literal("run"), detail: z.string().nullable() }),
      z.object({ kind: z.literal("skip"), detail: z.string().optional() }),
    ]),
  ),
});

function* partsOf(value) {
  if (typeof value !== "object" || value === null) return;
  yield value;
  for (const part of Object.values(value)) yield* partsOf(part);
}

test("a strict schema closes every object, requires every property and has no keyword that strict mode lacks", () => {
  const strict = strictSchema(z.toJSONSchema(report, { io: "input" }));
  const objects = [...partsOf(strict)].filter((part) => part.type === "object");
  expect(objects).toHaveLength(4);
  for (const object of objects) {
    expect(object).toMatchObject({ additionalProperties: false, required: Object.keys(object.properties) });
  }
  expect(JSON.stringify(strict)).not.toMatch(/"(\$schema|oneOf|default|format)"/);
});

test("the nulls that stand for absent properties are removed, and real ones are kept", () => {
  const answer = {
    link: "https://example.com",
    cleared: null,
    tree: { name: "a", note: null, children: [{ name: "b", note: "n", children: null }] },
    steps: [
      { kind: "run", detail: null },
      { kind: "skip", detail: null },
    ],
  };
  const parsed = parseAnswer(JSON.stringify(answer), z.toJSONSchema(report));
  expect(report.parse(parsed)).toEqual({
    ...answer,
    tree: { name: "a", children: [{ name: "b", note: "n" }] },
    steps: [{ kind: "run", detail: null }, { kind: "skip" }],
  });
  expect(parseAnswer("not JSON", {})).toBeUndefined();
});

test.each([
  [z.record(z.string(), z.number()), "output.field has free-form keys"],
  [z.unknown(), "output.field allows any value"],
  [z.tuple([z.string(), z.number()]), "output.field uses prefixItems"],
])("what strict mode cannot say is refused with its path (%#)", (field, message) => {
  expect(() => strictSchema(z.toJSONSchema(z.object({ field })))).toThrow(message);
});
