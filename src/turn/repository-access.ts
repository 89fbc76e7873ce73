import { abortable } from "../core/abort.js";
import { warn } from "../core/errors.js";
import type { RepositoryAccess } from "../core/git.js";
import { secretOfGitToken } from "../core/git-token.js";
import { refusalOfTransport, repositoryAddress } from "../core/repository-url.js";
import type { ReachScope } from "./sandboxed-agent.js";

/** The operator's functions, for one run. */
interface Rules {
  gitToken(url: string): Promise<string | undefined>;
  allowRepository?: ((url: string) => boolean | Promise<boolean>) | undefined;
  signal: AbortSignal;
}

const isSameOrigin = (a: string, b: string): boolean => repositoryAddress(a).origin === repositoryAddress(b).origin;

/**
 * Many a `gitToken` ignores its URL. So another origin gets a token only if that is seen not to be the repository's,
 * which cannot be told of a function whose answer for the repository changes from call to call.
 */
async function tokenFor(url: string, own: string, rules: Rules): Promise<string | undefined> {
  if (isSameOrigin(url, own)) return rules.gitToken(url);
  const before = await rules.gitToken(own);
  const token = await rules.gitToken(url);
  if (token === undefined) return undefined;
  if (before !== undefined && secretOfGitToken(token) === secretOfGitToken(before)) return undefined;
  // Twice, since a function that alternates between two tokens is back at the first by now.
  const after = [await rules.gitToken(own), await rules.gitToken(own)];
  return after.every((again) => again === before) ? token : undefined;
}

async function refusalOf(url: string, own: string, rules: Rules): Promise<string | undefined> {
  const { allowRepository, signal } = rules;
  const refusal = refusalOfTransport(url, own);
  if (refusal) return refusal;
  if (!allowRepository)
    return isSameOrigin(url, own)
      ? undefined
      : "it is on another origin, which needs a workspaces.allowRepository rule";
  try {
    const allowed = await abortable((async () => allowRepository(url))(), signal);
    return allowed === true ? undefined : "the workspaces.allowRepository rule does not allow it";
  } catch (error) {
    signal.throwIfAborted();
    // The agent and HTTP callers read the refusal, and the operator's error is not for them.
    warn(`The workspaces.allowRepository rule failed for ${url}`, error);
    return "the workspaces.allowRepository rule failed";
  }
}

/** The way to the repository at `own`, which has been allowed, and to its submodules. */
export function accessTo(own: string, rules: Rules): RepositoryAccess {
  return {
    url: own,
    token: (url) => tokenFor(url, own, rules),
    refusalOfSubmodule: (url) => refusalOf(url, own, rules),
  };
}

/** Undefined unless the session began from a repository's URL. */
export function repositoryAccess({
  attempt,
  agent,
}: Pick<ReachScope, "attempt" | "agent">): RepositoryAccess | undefined {
  const { request, workspace } = attempt.claim;
  const origin = (request.workspace ?? workspace)?.origin;
  if (origin?.type !== "repository") return undefined;
  const { allowRepository } = agent;
  return accessTo(origin.url, {
    gitToken: (url) => agent.gitToken(url, attempt.context),
    allowRepository: allowRepository && ((url) => allowRepository(url, attempt.context)),
    signal: attempt.signal,
  });
}
