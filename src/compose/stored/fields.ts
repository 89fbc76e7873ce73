import type { z } from "zod";
import { type ErrorCode, messageOf, TurnholdError } from "../../core/errors.js";
import type { JsonSchema } from "../../core/turn.js";
import { compileOutputSchema } from "../../turn/output-check.js";

/** What is wrong with one field of a config. */
export function misfit(field: string, problem: string, code: ErrorCode = "invalid_request"): TurnholdError {
  return new TurnholdError(code, `${field}: ${problem.replace(/\.$/, "")}.`);
}

/** Parses the part of a config that stands at `field`. */
export function readPart<Schema extends z.ZodType>(schema: Schema, part: unknown, field: string): z.output<Schema> {
  const parsed = schema.safeParse(part);
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.slice(0, 5).map((issue) => {
    const path = [...issue.path, ...(issue.code === "unrecognized_keys" ? issue.keys.slice(0, 1) : [])];
    return `${[field, ...path.map((key) => String(key).slice(0, 100))].join(".")}: ${issue.message}`;
  });
  throw new TurnholdError("invalid_request", `${problems.join("; ")}.`);
}

export async function checkOutputSchema(schema: JsonSchema, field: string): Promise<void> {
  await compileOutputSchema(schema).catch((error: Error) => {
    throw misfit(`${field}.output_schema`, messageOf(error.cause ?? error));
  });
}
