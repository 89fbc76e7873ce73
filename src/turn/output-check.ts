import { runInNewContext } from "node:vm";
import { messageOf, TurnholdError } from "../core/errors.js";
import type { JsonSchema } from "../core/turn.js";
import type { RunResult } from "../queue/records.js";
import type { TurnAnswer } from "./external-turn.js";

/** The parts of Standard Schema and Standard JSON Schema that are needed. zod 4.2 and ArkType have both. */
interface StandardSchema<Output> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Verdict<Output> | Promise<Verdict<Output>>;
    readonly jsonSchema: { readonly input: (options: { target: "draft-07" }) => JsonSchema };
  };
}

type Verdict<Output> = { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

/**
 * A zod schema, or a JSON Schema as a plain object. Either must describe an object.
 *
 * @example
 * const verdict: OutputSchema<{ passed: boolean }> = z.object({ passed: z.boolean() });
 */
export type OutputSchema<Output = unknown> = StandardSchema<Output> | (JsonSchema & { "~standard"?: never });

/** @internal */
export interface OutputCheck {
  jsonSchema: JsonSchema;
  /** Gives the value as the schema parses it, or throws `output_invalid`. */
  parse(value: unknown): Promise<unknown>;
}

const VALIDATION_TIMEOUT_MS = 1000;

function invalid(problems: string[]): TurnholdError {
  const listed = problems.slice(0, 5).join("; ").slice(0, 2000);
  return new TurnholdError(
    "output_invalid",
    `The answer does not fit outputSchema (${listed}). Ask again, or loosen it.`,
  );
}

function fromStandard({ "~standard": standard }: StandardSchema<unknown>): OutputCheck {
  if (!standard.jsonSchema) throw new Error("it cannot be turned into JSON Schema; use zod 4.2 or later");
  return {
    jsonSchema: standard.jsonSchema.input({ target: "draft-07" }),
    async parse(value) {
      const verdict = await standard.validate(value);
      if (!verdict.issues) return verdict.value;
      const place = ({ path = [] }: Issue): string =>
        path.map((part) => `/${String(typeof part === "object" ? part.key : part)}`).join("");
      throw invalid(verdict.issues.map((issue) => `${place(issue)} ${issue.message}`.trim()));
    },
  };
}

async function fromJson(jsonSchema: JsonSchema): Promise<OutputCheck> {
  const modern = /2020-12/.test(String(jsonSchema.$schema));
  const Validator = modern ? (await import("ajv/dist/2020.js")).Ajv2020 : (await import("ajv")).Ajv;
  const ajv = new Validator({ strict: false, allErrors: true, logger: false });
  (await import("ajv-formats")).default.default(ajv);
  const fits = ajv.compile(jsonSchema);
  if ("$async" in fits) throw new Error("$async is not supported");
  // The schema may be an HTTP caller's, with a pattern or a reference that would hold up the process for ever.
  const fitsInTime = (value: unknown): boolean => {
    try {
      return runInNewContext("fits(value)", { fits, value }, { timeout: VALIDATION_TIMEOUT_MS }) as boolean;
    } catch (error) {
      throw invalid([`checking it failed: ${messageOf(error)}`]);
    }
  };
  return {
    jsonSchema,
    async parse(value) {
      if (fitsInTime(value)) return value;
      throw invalid((fits.errors ?? []).map(({ instancePath, message }) => `${instancePath} ${message}`.trim()));
    },
  };
}

/** @internal */
export async function compileOutputSchema(schema: OutputSchema): Promise<OutputCheck> {
  try {
    const check = await (schema["~standard"]
      ? fromStandard(schema as StandardSchema<unknown>)
      : fromJson(schema as JsonSchema));
    if (check.jsonSchema.type !== "object") throw new Error("it must describe an object; wrap other values in one");
    return check;
  } catch (error) {
    throw new TurnholdError("invalid_request", `outputSchema cannot be used: ${messageOf(error)}`, { cause: error });
  }
}

/** @internal A run stores its JSON Schema alone. If one of the `known` checks stands behind it, its refinements apply too. */
export async function checkFor(
  schema: JsonSchema | undefined,
  known: (OutputCheck | undefined)[],
): Promise<OutputCheck | undefined> {
  const same = (check: OutputCheck | undefined): boolean =>
    JSON.stringify(check?.jsonSchema) === JSON.stringify(schema);
  return schema && (known.find(same) ?? compileOutputSchema(schema));
}

/** What the agent gave as its structured answer, or else its text read as JSON. */
function structuredAnswer({ content, output }: TurnAnswer): unknown {
  try {
    return output ?? JSON.parse(content);
  } catch {
    throw invalid(["the agent gave no structured answer"]);
  }
}

/** @internal An answer as it is stored. Throws `output_invalid`, which fails the turn before anything of it is committed. */
export async function acceptAnswer(answer: TurnAnswer, check: OutputCheck | undefined): Promise<Partial<RunResult>> {
  const { content, model, nativeId, harnessVersion } = answer;
  const output = check && structuredAnswer(answer);
  await check?.parse(output);
  return { content, output, model, metadata: nativeId ? { conversation: { nativeId, harnessVersion } } : {} };
}
