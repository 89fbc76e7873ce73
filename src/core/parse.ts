import { z } from "zod";
import { type ErrorCode, TurnholdError } from "./errors.js";

/** Parses what came from outside, or throws an error that names each bad field. */
export function parse<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  code: ErrorCode,
  subject: string,
): z.output<Schema> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const problems = result.error.issues
    .slice(0, 5)
    .map(({ path, message }) => (path.length > 0 ? `${path.join(".")}: ${message}` : message));
  throw new TurnholdError(code, `${subject}: ${problems.join("; ").slice(0, 2000)}`);
}

/** Nothing can check a function's signature, so `Fn` is taken on trust. */
export function functionSchema<Fn>(): z.ZodType<Fn> {
  return z.custom<Fn>((value) => typeof value === "function", "must be a function");
}
