import type { JsonSchema } from "../core/turn.js";
import type { Completion } from "../queue/attempt.js";
import type { TurnAnswer } from "./external-turn.js";
import { compileOutputSchema, type OutputCheck, structuredAnswer } from "./output-check.js";

/** What is asked of a turn's answer. */
export interface Expectation {
  outputSchema: JsonSchema | undefined;
  /** Throws `output_invalid`, which fails the turn before anything of it is committed. */
  accept(answer: TurnAnswer): Promise<Completion>;
}

/** A run stores its JSON Schema alone. If one of the `known` checks stands behind it, its refinements apply too. */
export async function expectationOf(
  outputSchema: JsonSchema | undefined,
  known: (OutputCheck | undefined)[],
): Promise<Expectation> {
  const same = (check: OutputCheck | undefined): boolean =>
    JSON.stringify(check?.jsonSchema) === JSON.stringify(outputSchema);
  const check = outputSchema && (known.find(same) ?? (await compileOutputSchema(outputSchema)));
  return {
    outputSchema,
    async accept(answer) {
      const { content, model, nativeId, harnessVersion } = answer;
      const output = check && structuredAnswer(answer);
      await check?.parse(output);
      return { content, output, model, metadata: nativeId ? { conversation: { nativeId, harnessVersion } } : {} };
    },
  };
}
