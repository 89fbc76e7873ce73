import { abortable } from "../../core/abort.js";
import { messageOf } from "../../core/errors.js";

/** Spelled out, so that the `test` or `it` of any runner fits. */
export type RegisterTest = (name: string, body: () => Promise<void>) => unknown;

export type Claims<Subject> = Record<string, (subject: Subject) => Promise<void>>;

/** A claim that hangs must still be cleaned up after. */
const TIMEOUT_MS = 300_000;

/** Gives each claim a subject of its own. With `test` it only registers them, and does so before it returns. */
export async function runClaims<Subject extends { cleanUp(): Promise<void> }>(
  claims: Claims<Subject>,
  setUp: () => Promise<Subject>,
  test: RegisterTest | undefined,
): Promise<void> {
  const failures: Error[] = [];
  for (const [name, claim] of Object.entries(claims)) {
    const body = async (): Promise<void> => {
      const subject = await setUp();
      await abortable(claim(subject), AbortSignal.timeout(TIMEOUT_MS)).catch(async (error: unknown) => {
        // The claim's own failure says more than the failed removal that may follow from it.
        await subject.cleanUp().catch(() => {});
        throw error;
      });
      await subject.cleanUp();
    };
    if (test) test(name, body);
    else await body().catch((cause: unknown) => failures.push(new Error(`${name}: ${messageOf(cause)}`, { cause })));
  }
  if (failures.length === 0) return;
  throw new AggregateError(failures, ["The contract is broken:", ...failures.map(messageOf)].join("\n- "));
}
