import { abortable } from "../core/abort.js";
import { warn } from "../core/errors.js";
import type { RepositoryAccess } from "../core/git.js";
import { repositoryAddress } from "../core/repository-url.js";
import { type Destination, destinationOf } from "../gateway/allow-list.js";
import type { GitTurn } from "../gateway/git/git-gateway.js";
import type { PushPolicy } from "../gateway/git/push-guard.js";
import type { RemoteRoute } from "../guest/protocol/remotes.js";
import { hostGitEnvironment } from "../workspace/sources/git.js";
import { type EgressPhase, egressEnv, waysTo } from "./egress.js";
import { uploadLfsObjects } from "./lfs-push.js";
import { repositoryAccess } from "./repository-access.js";
import type { ReachScope } from "./sandboxed-agent.js";

export interface GitReach {
  /** `rule`: the refs that `workspaces.allowPush` allows. `{ ref }`: that whole ref alone. */
  push: "none" | "rule" | { ref: string };
  /** Whose commands run, which may have credentials of their own. Left out for turnhold's, which always use the host. */
  phase?: EgressPhase;
  /** Awaited before a push leaves the host. It has to check the fence, which is all that the default does. */
  beforePush?: (() => Promise<void>) | undefined;
  /** For the command that uploads a push's LFS objects, which runs `git` in the workspace while the ref is open. */
  lfsEnv?: Record<string, string>;
}

/** Whether the agent's own `git push` could be allowed in this turn. */
export function mayPush(turn: ReachScope): boolean {
  return Boolean(turn.agent.allowPush && !turn.attempt.isPlanning && repositoryAccess(turn));
}

function refusalFor({ attempt, agent }: ReachScope, url: string, { push }: GitReach): PushPolicy["refusal"] {
  const { allowPush } = agent;
  if (push === "none") return `turnhold allows no push ${attempt.isPlanning ? "while planning" : "in this step"}`;
  if (push !== "rule")
    return async (ref) => (ref === push.ref ? undefined : "turnhold lets this run push only its own branch");
  if (!allowPush)
    return "turnhold lets this agent push no ref, since it has no workspaces.allowPush rule. Your commits stay in the session";
  return async (ref) => {
    try {
      if ((await allowPush(url, ref, attempt.context)) === true) return undefined;
      return "turnhold's workspaces.allowPush rule does not allow this ref. Push only to a branch that you were told to use";
    } catch (error) {
      warn("workspaces.allowPush failed, so a push was refused", error);
      return "turnhold's workspaces.allowPush rule failed, so the push is refused. Try again later";
    }
  };
}

function serverOf(url: string): Destination | undefined {
  if (url.startsWith("file:")) return undefined;
  const [, scheme = "ssh", authority = ""] = /^(?:(\w+):\/\/)?(?:[^/@]*@)?([^/]*)/.exec(url) ?? [];
  return destinationOf(
    url.includes("://") ? authority : authority.replace(/:.*/, ""),
    { http: 80, https: 443 }[scheme] ?? 22,
  );
}

/** Whether the network or the egress list leads to a repository's server. */
export function isOpenTo(turn: ReachScope, url: string): boolean {
  const server = serverOf(url);
  return server !== undefined && waysTo(turn, "turn", server).isOpen;
}

/** The origin of the session's repository, if that takes a token and the host has none. */
async function originWithoutToken(access: RepositoryAccess, signal: AbortSignal): Promise<string | undefined> {
  const { transport, origin } = repositoryAddress(access.url);
  if (transport !== "http") return undefined;
  const token = await abortable(access.token(access.url), signal).catch((error: unknown) => {
    signal.throwIfAborted();
    warn(`workspaces.gitToken failed for ${access.url}, so git is left to the agent's own credentials`, error);
  });
  return token ? undefined : origin;
}

async function routesFor(
  turn: ReachScope,
  access: RepositoryAccess,
  urls: string[],
  { phase }: GitReach,
): Promise<RemoteRoute[]> {
  const { attempt, agent } = turn;
  // Without a rule the host pushes nothing, and has no reason to stand in the way of the agent's own credentials.
  const usesOwnWay = phase !== undefined && !agent.allowPush;
  const ways = urls.map((url) => {
    const server = serverOf(url);
    return { url, isOpen: false, hasRule: false, ...(server && waysTo(turn, phase ?? "turn", server)) };
  });
  const tokenless = usesOwnWay && ways[0]?.isOpen ? await originWithoutToken(access, attempt.signal) : undefined;
  return ways.map(({ url, isOpen, hasRule }) => ({
    url,
    hasOwnWay: isOpen,
    hasSecretsRule: hasRule,
    fetchesItself: repositoryAddress(url).origin === tokenless,
    pushesItself: usesOwnWay && isOpen && !(phase === "turn" && attempt.isPlanning),
  }));
}

async function route(turn: ReachScope, routes: RemoteRoute[]): Promise<void> {
  const { attempt, computer } = turn;
  const noProxy = (egressEnv(turn, "turn") ?? egressEnv(turn, "setup"))?.no_proxy;
  const told = JSON.stringify([routes, noProxy]);
  if (computer.gateway.git.routes === told) return;
  const needsTls = routes.some(({ url, pushesItself }) => url.startsWith("https:") && !pushesItself);
  const pin = needsTls ? await computer.gateway.git.prepareTls() : undefined;
  await computer.guest.remotes({ routes, pin, noProxy }, attempt.signal);
  computer.gateway.git.routes = told;
}

/**
 * Routes git in the computer to the session's repository and its submodules, and gives the terms of that way. The
 * submodules are those on the claim's workspace, to which only turnhold's own steps add, and never those in the agent's
 * `.gitmodules`: it must not get a repository by calling it a submodule.
 */
export async function prepareGit(turn: ReachScope, reach: GitReach): Promise<GitTurn | undefined> {
  const { attempt } = turn;
  const access = repositoryAccess(turn);
  if (!access) return undefined;
  const submodules = attempt.claim.workspace?.submodules ?? [];
  await route(turn, await routesFor(turn, access, [...new Set([access.url, ...submodules])], reach));
  const push: PushPolicy = {
    refusal: refusalFor(turn, access.url, reach),
    beforeEffect: () => reach.beforePush?.() ?? attempt.lease.confirm(),
    beforeUpdates: (updates, signal) => uploadLfsObjects(turn, { url: access.url, updates }, reach.lfsEnv, signal),
    onRefused: (refusal) => void attempt.report.announce({ type: "PushRefused", ...refusal }),
  };
  return { access, submodules, hostEnv: hostGitEnvironment(), push };
}

/** Opens that way while `work` runs. It can be nested. */
export async function withGit<Result>(turn: ReachScope, reach: GitReach, work: () => Promise<Result>): Promise<Result> {
  const git = await prepareGit(turn, reach);
  return git ? turn.computer.gateway.git.during(git, work) : work();
}
