import { TurnholdError } from "../core/errors.js";
import type { JsonSchema } from "../core/turn.js";

/** A schema as both model APIs take it: an object at the root, and no `$schema`, which Claude Code cannot resolve. */
export function objectSchema({ $schema: _dialect, ...schema }: JsonSchema): JsonSchema {
  if (schema.type === "object") return schema;
  throw new TurnholdError(
    "invalid_request",
    'An output schema must have type "object" at its root. Wrap it in one, such as { result: … }.',
  );
}
