import { type EgressRefusal, proxyEnvironment } from "../core/egress.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

/** What the computer is running: a set-up or a refresh command, or the harness. */
export type EgressPhase = "setup" | "turn";

function listFor({ attempt, agent }: SandboxTurn, phase: EgressPhase): readonly string[] | undefined {
  if (phase === "setup") return agent.setupEgress;
  // A tunnel is opaque, so a push cannot be told from a fetch.
  return attempt.isPlanning ? agent.provider.egress && [] : agent.provider.egress;
}

/** The variables that have the programs of that phase use the proxy. */
export function egressEnv(turn: SandboxTurn, phase: EgressPhase): Record<string, string> | undefined {
  return listFor(turn, phase) && proxyEnvironment(turn.computer.gatewayPort);
}

/** Lets the computer reach that phase's hosts while `work` runs. `beforeConnect` has to check the fence. */
export function withEgress<Result>(
  turn: SandboxTurn,
  { phase, beforeConnect }: { phase: EgressPhase; beforeConnect(): Promise<void> },
  work: () => Promise<Result>,
): Promise<Result> {
  const { attempt, computer } = turn;
  const allow = listFor(turn, phase);
  if (!allow) return work();
  const onRefused = (refusal: EgressRefusal): void =>
    void attempt.report.announce({ type: "EgressRefused", ...refusal });
  return computer.gateway.egress.during({ allow, beforeConnect, onRefused }, work);
}
