import { z } from "zod";
import { ERROR_CODES } from "../core/errors.js";
import { excessIn } from "../core/json-shape.js";
import { fitsInJson, MAX_OBJECT_BYTES, tooLarge } from "../core/json-size.js";
import { COMPONENT_TYPES } from "../core/run.js";

/**
 * This folder is the one place where TypeScript's camelCase becomes AgentOS's snake_case. Absent fields are left out,
 * as there. Browsers load it too, so it imports nothing of Node's.
 */

export const epochSeconds = (time: Date): number => Math.floor(time.getTime() / 1000);
export const epochSchema = z.int().describe("Seconds since 1970");
export const isoSchema = z.iso.datetime();
export const objectSchema = z.record(z.string(), z.unknown());
export const errorCodeSchema = z.enum(ERROR_CODES).meta({ id: "ErrorCode" });
export const componentTypeSchema = z.enum(COMPONENT_TYPES);

/** Forms and query strings carry only text. What `read` cannot make sense of is left for `schema` to refuse. */
function fromText<Schema extends z.ZodType>(schema: Schema, read: (text: string) => unknown) {
  return z.preprocess((value) => (typeof value === "string" ? (read(value) ?? value) : value), schema);
}

const booleanText = z.stringbool();
export const flagField = fromText(z.boolean(), (text) => booleanText.safeParse(text).data);

export function integerField(min: number, max: number) {
  return fromText(z.int().min(min).max(max), (text) => (/^-?\d+$/.test(text) ? Number(text) : undefined));
}

const MAX_JSON_DEPTH = 64;

/** Deeper JSON overflows the stack of whatever walks it next, and 1e999 would come back as null. */
function isStorable(value: unknown, depth = 0): boolean {
  if (typeof value === "number") return Number.isFinite(value);
  if (typeof value !== "object" || value === null) return true;
  return depth < MAX_JSON_DEPTH && Object.values(value).every((inner) => isStorable(inner, depth + 1));
}

/** The size is checked last, since only JSON that is not too deep can be written out to be measured. */
export const storedObjectSchema = z
  .record(z.string(), z.unknown(), "must be a JSON object")
  .refine((value) => isStorable(value), {
    error: `must be at most ${MAX_JSON_DEPTH} levels deep, with finite numbers`,
    abort: true,
  })
  .refine((value) => fitsInJson(value, MAX_OBJECT_BYTES), { error: tooLarge(MAX_OBJECT_BYTES), abort: true });

/** A field that a form carries as JSON text. */
export function jsonField<Schema extends z.ZodType>(schema: Schema) {
  return fromText(schema, (text) => {
    try {
      return excessIn(text) ? undefined : JSON.parse(text);
    } catch {
      return undefined;
    }
  });
}

export const objectField = jsonField(storedObjectSchema);

export function repeatedField<Schema extends z.ZodType>(schema: Schema) {
  return fromText(z.array(schema), (text) => [text]);
}

export interface Paging {
  page: number;
  limit: number;
}

export function pagingFields({ maxLimit, defaultLimit }: { maxLimit: number; defaultLimit: number }) {
  return { page: integerField(1, 1_000_000).default(1), limit: integerField(1, maxLimit).default(defaultLimit) };
}

/** The rows that a page holds. */
export function rangeOf({ page, limit }: Paging): { limit: number; offset: number } {
  return { limit, offset: (page - 1) * limit };
}

export const pageQuerySchema = z.object({
  ...pagingFields({ maxLimit: 1000, defaultLimit: 20 }),
  sort_order: z.enum(["asc", "desc"]).default("desc"),
});

export const pageMetaSchema = z
  .object({ page: z.int(), limit: z.int(), total_pages: z.int(), total_count: z.int(), search_time_ms: z.number() })
  .meta({ id: "PageMeta" });

export interface WirePage<Row> {
  data: Row[];
  meta: z.infer<typeof pageMetaSchema>;
}

export function pageSchema<Row extends z.ZodType>(row: Row) {
  return z.object({ data: z.array(row), meta: pageMetaSchema });
}

/** `started` is what `performance.now()` gave when the search began. */
export function wirePageMeta(total: number, { page, limit }: Paging, started: number): WirePage<unknown>["meta"] {
  const ms = Math.round(performance.now() - started);
  return { page, limit, total_pages: Math.ceil(total / limit), total_count: total, search_time_ms: ms };
}

const fieldErrorSchema = z
  .object({
    type: z.string(),
    loc: z.array(z.union([z.string(), z.int()])).describe("Where the field is, then its name"),
    msg: z.string(),
    input: z.unknown().optional(),
  })
  .meta({ id: "FieldError" });

export const wireErrorSchema = z
  .object({
    detail: z.union([z.string(), z.array(fieldErrorSchema)]).describe("A list for a 422, otherwise text"),
    error_type: errorCodeSchema.optional(),
    reason: z
      .enum(["token_expired", "token_invalid"])
      .optional()
      .describe("On a 401 for a token that was sent: whether it has only expired, or is not valid here"),
    run_id: z.string().optional().describe("Set when the run was accepted all the same"),
    session_id: z.string().optional(),
  })
  .meta({ id: "Error" });

export type WireError = z.infer<typeof wireErrorSchema>;
