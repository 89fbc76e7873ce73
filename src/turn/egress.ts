import { type EgressRefusal, isLoopback, proxyEnvironment } from "../core/egress.js";
import type { SecretRule } from "../core/secret-rule.js";
import { AllowList, type Destination, destinationOf } from "../gateway/allow-list.js";
import type { EgressTerms } from "../gateway/egress.js";
import type { SecretsTurn } from "../gateway/secrets/secret-proxy.js";
import type { ReachScope, SandboxedAgent } from "./sandboxed-agent.js";

/** What the computer is running: a set-up or a refresh command, the harness, or what a person has started outside a turn. */
export type EgressPhase = "setup" | "turn" | "command";

interface Reach {
  allow: readonly string[];
  rules: readonly SecretRule[];
}

const rulesIn = ({ secrets }: SandboxedAgent, phase: EgressPhase): SecretRule[] =>
  secrets.filter(({ during }) => during === undefined || during === phase);

const listIn = (agent: SandboxedAgent, phase: EgressPhase): readonly string[] | undefined =>
  phase === "setup" ? agent.setupEgress : agent.provider.egress;

const hasProxy = (agent: SandboxedAgent, phase: EgressPhase): boolean =>
  listIn(agent, phase) !== undefined || rulesIn(agent, phase).length > 0;

/** Undefined where that phase has no proxy. */
function reachIn({ attempt, agent }: ReachScope, phase: EgressPhase): Reach | undefined {
  if (!hasProxy(agent, phase)) return undefined;
  // Nothing tells a request that reads from one that changes something.
  if (phase === "turn" && attempt.isPlanning) return { allow: [], rules: [] };
  const hasRules = phase !== "command" || agent.outsideTurns.secrets;
  return { allow: listIn(agent, phase) ?? [], rules: hasRules ? rulesIn(agent, phase) : [] };
}

/** The variables that have the programs of that phase use the proxy. */
export function egressEnv(
  { agent, computer }: Omit<ReachScope, "attempt">,
  phase: EgressPhase,
): Record<string, string> | undefined {
  return hasProxy(agent, phase) ? proxyEnvironment(computer.gatewayPort) : undefined;
}

function describe({ host, methods, paths }: SecretRule, isListed: boolean): string {
  const limits = [methods?.join(" or "), paths && `at or below ${paths.join(" or ")}`].filter(Boolean).join(" ");
  if (!limits) return `${host} (the proxy adds the credentials)`;
  return `${host} (${isListed ? "" : "only "}${limits}: the proxy adds the credentials)`;
}

/** What the model is told that it can reach in this turn. Undefined for a computer with a network. */
export function reachableHosts(turn: ReachScope): string[] | undefined {
  if (turn.agent.provider.hasNetwork) return undefined;
  const { allow = [], rules = [] } = reachIn(turn, "turn") ?? {};
  const list = new AllowList(allow);
  return [...rules.map((rule) => describe(rule, list.has(destinationOfRule(rule)))), ...allow];
}

/** What leads to a host in that phase. `isOpen`: the network or the list does. */
export function waysTo(turn: ReachScope, phase: EgressPhase, to: Destination): { isOpen: boolean; hasRule: boolean } {
  const { allow = [], rules = [] } = reachIn(turn, phase) ?? {};
  return {
    isOpen: turn.agent.provider.hasNetwork || new AllowList(allow).has(to),
    hasRule: new AllowList(rules.map(({ host }) => host)).has(to),
  };
}

/** The schema has checked the host. */
const destinationOfRule = ({ host }: SecretRule): Destination => destinationOf(host, 443) as Destination;

/**
 * Has the computer trust its authority, also for a phase with no rules: a harness or a service reads its certificates
 * once, and may stay for a turn that has some.
 */
async function prepareSecrets(
  turn: ReachScope,
  phase: EgressPhase,
  rules: readonly SecretRule[],
): Promise<SecretsTurn | undefined> {
  const { attempt, agent, computer } = turn;
  if (agent.secrets.length === 0) return undefined;
  const authority = await computer.gateway.egress.authority();
  // A terminal may be opened in mid-turn, which must not close the ports of that turn.
  const passedOn = phase === "command" ? rulesIn(agent, phase) : rules;
  const loopback = passedOn.map(destinationOfRule).filter(({ host }) => isLoopback(host));
  await computer.guest.trust({ certificate: authority.certificate, loopback }, attempt.signal);
  return {
    ...{ rules, authority, context: attempt.context },
    onPushRefused: (refusal) => void attempt.report.announce({ type: "PushRefused", ...refusal }),
    onWarning: (text) => attempt.report.warn(text),
  };
}

interface Opening {
  phase: EgressPhase;
  /** In a run, it has to check the fence. */
  beforeConnect(): Promise<void>;
}

/** Readies the computer for that phase's proxy, and gives the terms on which to open it. Undefined if it has none. */
export async function prepareEgress(
  turn: ReachScope,
  { phase, beforeConnect }: Opening,
): Promise<EgressTerms | undefined> {
  const reach = reachIn(turn, phase);
  const secrets = await prepareSecrets(turn, phase, reach?.rules ?? []);
  const onRefused = (refusal: EgressRefusal): void =>
    void turn.attempt.report.announce({ type: "EgressRefused", ...refusal });
  return reach && { allow: reach.allow, secrets, beforeConnect, onRefused };
}

/** Lets the computer reach that phase's hosts while `work` runs. */
export async function withEgress<Result>(
  turn: ReachScope,
  opening: Opening,
  work: () => Promise<Result>,
): Promise<Result> {
  const terms = await prepareEgress(turn, opening);
  return terms ? turn.computer.gateway.egress.during(terms, work) : work();
}
