import { type EgressRefusal, isLoopback, proxyEnvironment } from "../core/egress.js";
import type { SecretRule } from "../core/secret-rule.js";
import { AllowList, type Destination, destinationOf } from "../gateway/allow-list.js";
import type { SecretsTurn } from "../gateway/secrets/secret-proxy.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

/** What the computer is running: a set-up or a refresh command, or the harness. */
export type EgressPhase = "setup" | "turn";

interface Reach {
  allow: readonly string[];
  rules: readonly SecretRule[];
}

/** Undefined where that phase has no proxy. */
function reachIn({ attempt, agent }: SandboxTurn, phase: EgressPhase): Reach | undefined {
  const list = phase === "setup" ? agent.setupEgress : agent.provider.egress;
  const rules = agent.secrets.filter(({ during }) => during === undefined || during === phase);
  if (!list && rules.length === 0) return undefined;
  // Nothing tells a request that reads from one that changes something.
  return phase === "turn" && attempt.isPlanning ? { allow: [], rules: [] } : { allow: list ?? [], rules };
}

/** The variables that have the programs of that phase use the proxy. */
export function egressEnv(turn: SandboxTurn, phase: EgressPhase): Record<string, string> | undefined {
  return reachIn(turn, phase) && proxyEnvironment(turn.computer.gatewayPort);
}

function describe({ host, methods, paths }: SecretRule, isListed: boolean): string {
  const limits = [methods?.join(" or "), paths && `at or below ${paths.join(" or ")}`].filter(Boolean).join(" ");
  if (!limits) return `${host} (the proxy adds the credentials)`;
  return `${host} (${isListed ? "" : "only "}${limits}: the proxy adds the credentials)`;
}

/** What the model is told that it can reach in this turn. Undefined for a computer with a network. */
export function reachableHosts(turn: SandboxTurn): string[] | undefined {
  if (turn.agent.provider.hasNetwork) return undefined;
  const { allow = [], rules = [] } = reachIn(turn, "turn") ?? {};
  const list = new AllowList(allow);
  return [...rules.map((rule) => describe(rule, list.has(destinationOfRule(rule)))), ...allow];
}

/** What leads to a host in that phase. `isOpen`: the network or the list does. */
export function waysTo(turn: SandboxTurn, phase: EgressPhase, to: Destination): { isOpen: boolean; hasRule: boolean } {
  const { allow = [], rules = [] } = reachIn(turn, phase) ?? {};
  return {
    isOpen: turn.agent.provider.hasNetwork || new AllowList(allow).has(to),
    hasRule: new AllowList(rules.map(({ host }) => host)).has(to),
  };
}

/** The schema has checked the host. */
const destinationOfRule = ({ host }: SecretRule): Destination => destinationOf(host, 443) as Destination;

/**
 * Has the computer trust its authority, also for a phase with no rules: a harness reads its certificates once, and may
 * stay warm for a turn that has some.
 */
async function prepareSecrets(turn: SandboxTurn, rules: readonly SecretRule[]): Promise<SecretsTurn | undefined> {
  const { attempt, agent, computer } = turn;
  if (agent.secrets.length === 0) return undefined;
  const authority = await computer.gateway.egress.authority();
  const loopback = rules.map(destinationOfRule).filter(({ host }) => isLoopback(host));
  await computer.guest.trust({ certificate: authority.certificate, loopback }, attempt.signal);
  return {
    ...{ rules, authority, context: attempt.context },
    onPushRefused: (refusal) => void attempt.report.announce({ type: "PushRefused", ...refusal }),
    onWarning: (text) => attempt.report.warn(text),
  };
}

/** Lets the computer reach that phase's hosts while `work` runs. `beforeConnect` has to check the fence. */
export async function withEgress<Result>(
  turn: SandboxTurn,
  { phase, beforeConnect }: { phase: EgressPhase; beforeConnect(): Promise<void> },
  work: () => Promise<Result>,
): Promise<Result> {
  const { attempt, computer } = turn;
  const reach = reachIn(turn, phase);
  const secrets = await prepareSecrets(turn, reach?.rules ?? []);
  if (!reach) return work();
  const onRefused = (refusal: EgressRefusal): void =>
    void attempt.report.announce({ type: "EgressRefused", ...refusal });
  return computer.gateway.egress.during({ allow: reach.allow, secrets, beforeConnect, onRefused }, work);
}
