import type { EgressRefusal } from "../core/egress.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

/** Lets the computer reach these hosts while `work` runs. `beforeConnect` has to check the fence. */
export function withEgress<Result>(
  { attempt, computer }: SandboxTurn,
  { allow, beforeConnect }: { allow: readonly string[] | undefined; beforeConnect(): Promise<void> },
  work: () => Promise<Result>,
): Promise<Result> {
  if (!allow) return work();
  const onRefused = (refusal: EgressRefusal): void =>
    void attempt.report.announce({ type: "EgressRefused", ...refusal });
  return computer.gateway.egress.during({ allow, beforeConnect, onRefused }, work);
}
