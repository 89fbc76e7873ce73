import { randomUUID } from "node:crypto";
import type { SessionComputer } from "../computers/session-computer.js";
import { warn } from "../core/errors.js";
import type { RepositoryAccess } from "../core/git.js";
import { repositoryAddress } from "../core/repository-url.js";
import type { RunContext } from "../core/run.js";
import type { CommandRelayTerms } from "../gateway/command-relay.js";
import type { GitTurn } from "../gateway/git/git-gateway.js";
import { HARNESSES } from "../harness/definitions.js";
import type { Attempt } from "../queue/attempt.js";
import { findSession } from "../sessions/records.js";
import { egressEnv, prepareEgress, withEgress } from "./egress.js";
import { isOpenTo, prepareGit } from "./git-route.js";
import type { ReachScope, SandboxedAgent, SandboxTurn } from "./sandboxed-agent.js";

/**
 * What services, terminals and commands can reach outside a turn: the egress list, and what `outsideTurns` adds. Once
 * open, that stands for as long as the computer does, so that a download outlasts the runs that come and go. A turn or
 * a command puts its own reach over it.
 */

/** `attempt` is the run that has the computer, if one does. */
export interface CommandScope {
  agent: SandboxedAgent;
  computer: SessionComputer;
  attempt?: Attempt | undefined;
}

/** The variables of a service, a terminal or a command. They hold for as long as the computer does. */
export function commandEnv({ agent, computer }: CommandScope): Record<string, string> {
  // Otherwise `git status` would rewrite the index, which is an edit, and one that could block a draft.
  const env = { ...egressEnv({ agent, computer }, "command"), GIT_OPTIONAL_LOCKS: "0" };
  if (!agent.outsideTurns.relay) return env;
  const { api, keyVariables, urlVariable } = HARNESSES[agent.harness.settings.kind];
  const { key, baseUrl } = computer.gateway.commandRelay.placeholder(api);
  return { ...env, [keyVariables[0]]: key, [urlVariable]: baseUrl };
}

function openRelay(
  { agent, computer, attempt }: ReachScope,
  more: Pick<CommandRelayTerms, "signal" | "onUsage" | "holdMemory"> & { beforeUse?(): Promise<void> },
): void {
  if (!agent.outsideTurns.relay) return;
  const { beforeUse, ...terms } = more;
  computer.gateway.commandRelay.open({
    ...{ ...terms, api: HARNESSES[agent.harness.settings.kind].api, allow: agent.relay, maxTokens: agent.maxTokens },
    async access() {
      const { secret, baseUrl } = await agent.modelAccess(attempt.context);
      await beforeUse?.();
      return { secret, baseUrl };
    },
  });
}

/** With no run, there is no fence to check. */
const UNCHECKED = { phase: "command", beforeConnect: async () => {} } as const;

const NO_FETCH = "outside a turn, git reaches it only if the agent's outsideTurns has secrets or push";
const NO_PUSH = "turnhold allows no push outside a turn, unless the agent has outsideTurns: { push: true }";

/** What anybody could fetch from a host that the computer reaches anyway. Over ssh, the host would use its own key. */
function anonymous(scope: ReachScope, access: RepositoryAccess): RepositoryAccess | undefined {
  const isPublic = (url: string): boolean => repositoryAddress(url).transport === "http" && isOpenTo(scope, url);
  if (!isPublic(access.url)) return undefined;
  return {
    url: access.url,
    token: async () => undefined,
    refusalOfSubmodule: async (url) => (isPublic(url) ? access.refusalOfSubmodule(url) : NO_FETCH),
  };
}

/** The operator's token is a secret, and a push cannot do without it. */
async function gitFor(scope: ReachScope, beforePush?: () => Promise<void>): Promise<GitTurn | undefined> {
  const { secrets, push } = scope.agent.outsideTurns;
  // The routes of a turn, so that git need not be told anew at each change between the two.
  const git = await prepareGit(scope, { push: "rule", phase: "turn", beforePush });
  if (!git || push) return git;
  const access = secrets ? git.access : anonymous(scope, git.access);
  return access && { ...git, access, push: { ...git.push, refusal: NO_PUSH } };
}

export function contextWithoutRun({ sessionId, agentId, userId }: SessionComputer, signal: AbortSignal): RunContext {
  return { runId: randomUUID(), sessionId, agentId, userId, metadata: {}, signal };
}

/** What stands for a run where there is none. It outlives `attempt`, and so takes nothing of that but the workspace. */
async function withoutRun({ agent, computer, attempt }: CommandScope, signal: AbortSignal): Promise<ReachScope> {
  const { sessionId } = computer;
  const { workspace = null } = attempt?.claim ?? (await findSession(agent.queue.db, sessionId)) ?? {};
  const standIn: ReachScope["attempt"] = {
    context: contextWithoutRun(computer, signal),
    ...{ signal, isPlanning: false, claim: { request: {}, workspace } },
    report: { announce: async () => {}, warn: (text) => warn(`In session ${sessionId}, between runs`, text) },
    lease: { confirm: async () => {} },
  };
  return { agent, computer, attempt: standIn };
}

async function open(given: CommandScope): Promise<void> {
  const { computer, attempt } = given;
  const { gateway } = computer;
  const stop = new AbortController();
  const scope = await withoutRun(given, stop.signal);
  // The guest may never answer, and the run must be able to end all the same.
  const giveUp = (): void => stop.abort(attempt?.signal.reason);
  attempt?.signal.addEventListener("abort", giveUp);
  try {
    const egress = await prepareEgress(scope, UNCHECKED);
    const git = await gitFor(scope);
    computer.reach?.stop.abort();
    // A plan changes nothing, and could otherwise have a service do that for it.
    if (attempt?.isPlanning) stop.abort();
    const isOpen = !stop.signal.aborted;
    gateway.egress.keepOpen(isOpen ? egress : undefined);
    gateway.git.keepOpen(isOpen ? git : undefined);
    openRelay(scope, { signal: stop.signal, onUsage() {} });
    computer.reach = { stop, routes: gateway.git.routes };
  } finally {
    attempt?.signal.removeEventListener("abort", giveUp);
  }
}

/** Comes before the first service or terminal starts, since a program reads once which authorities it trusts. */
export async function openCommandReach(scope: CommandScope): Promise<void> {
  if (!scope.computer.reach) await open(scope);
}

/**
 * Begins a run. The reach then follows the run's agent, which a factory may have built anew, and its tokens are counted
 * afresh. An edit, which any visitor of a preview can bring about, does not come here.
 */
export async function renewCommandReach(turn: SandboxTurn): Promise<void> {
  const { agent, computer } = turn;
  if (computer.reach || agent.outsideTurns.relay) await open(turn);
  // For a terminal that is waiting for this computer, and would start before the turn has it trust its authority.
  else if (!computer.resumed) await prepareEgress(turn, UNCHECKED);
}

/** For a computer that is awake with no run. */
export async function openReachBetweenRuns(scope: CommandScope): Promise<void> {
  const { reach, gateway } = scope.computer;
  // A plan has closed it, or a push or a sync has given git other routes.
  if (!reach || reach.stop.signal.aborted || reach.routes !== gateway.git.routes) await open(scope);
}

/** The same reach for the command of an `exec` run, in that run's name. `beforeEffect` has to check the fence. */
export async function withReachOfCommand<Result>(
  turn: SandboxTurn,
  beforeEffect: () => Promise<void>,
  work: () => Promise<Result>,
): Promise<Result> {
  const { attempt, computer } = turn;
  const git = await gitFor(turn, beforeEffect);
  const ended = new AbortController();
  openRelay(turn, {
    signal: ended.signal,
    beforeUse: beforeEffect,
    onUsage: (usage) => attempt.report.addUsage(usage),
    holdMemory: (bytes, signal) => attempt.memory.hold(bytes, signal),
  });
  return withEgress(turn, { phase: "command", beforeConnect: beforeEffect }, () =>
    git ? computer.gateway.git.during(git, work) : work(),
  ).finally(() => ended.abort());
}
