import { TurnholdError } from "../../core/errors.js";

/** Turns a run's number, as `sessions show` gives it, into its id. Anything else passes. */
export type TurnNamer = <Name extends string | undefined>(name: Name) => Promise<Name | string>;

export function turnNamer(sessionId: string, runIdAt: (index: number) => Promise<string | undefined>): TurnNamer {
  return async (name) => {
    if (!/^\d{1,9}$/.test(name ?? "")) return name;
    const runId = await runIdAt(Number(name));
    if (runId) return runId;
    throw new TurnholdError(
      "run_not_found",
      `Session "${sessionId}" has no run ${name}. See: turnhold sessions show ${sessionId}`,
    );
  };
}
