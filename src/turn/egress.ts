import type { EgressRefusal } from "../core/egress.js";
import type { Attempt } from "../queue/attempt.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

type Egress = <Result>(
  turn: SandboxTurn,
  allow: readonly string[] | undefined,
  work: () => Promise<Result>,
) => Promise<Result>;

function egress(beforeConnect: (attempt: Attempt) => Promise<void>): Egress {
  return ({ attempt, computer }, allow, work) => {
    if (!allow) return work();
    const onRefused = (refusal: EgressRefusal): void =>
      void attempt.report.announce({ type: "EgressRefused", ...refusal });
    return computer.gateway.egress.during({ allow, beforeConnect: () => beforeConnect(attempt), onRefused }, work);
  };
}

/** Lets the computer reach these hosts while `work` runs. */
export const withEgress = egress((attempt) => attempt.markTouchedOutside());

/** The same for a set-up command, which is repeated until it has committed, and so is no reason not to retry a turn. */
export const withSetupEgress = egress(async () => {});
