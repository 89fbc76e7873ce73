import { abortable } from "../core/abort.js";
import { warn } from "../core/errors.js";
import type { RepositoryAccess } from "../core/git.js";
import { secretOfGitToken } from "../core/git-token.js";
import { refusalOfTransport, repositoryAddress } from "../core/repository-url.js";
import type { RunContext } from "../core/run.js";
import type { SandboxedAgent, SandboxTurn } from "./sandboxed-agent.js";

type Rules = Pick<SandboxedAgent, "gitToken" | "allowRepository">;

const isSameOrigin = (a: string, b: string): boolean => repositoryAddress(a).origin === repositoryAddress(b).origin;

/**
 * Many a `gitToken` ignores its URL. So another origin gets a token only if that is seen not to be the repository's,
 * which cannot be told of a function that makes a new one for each call.
 */
async function tokenFor(url: string, own: string, rules: Rules, context: RunContext): Promise<string | undefined> {
  if (isSameOrigin(url, own)) return rules.gitToken(url, context);
  const before = await rules.gitToken(own, context);
  const token = await rules.gitToken(url, context);
  if (token === undefined || before === undefined) return token;
  if (secretOfGitToken(token) === secretOfGitToken(before)) return undefined;
  return (await rules.gitToken(own, context)) === before ? token : undefined;
}

async function refusalOf(url: string, own: string, rules: Rules, context: RunContext): Promise<string | undefined> {
  const { allowRepository } = rules;
  const refusal = refusalOfTransport(url, own);
  if (refusal) return refusal;
  if (!allowRepository)
    return isSameOrigin(url, own)
      ? undefined
      : "it is on another origin, which needs a workspaces.allowRepository rule";
  try {
    const allowed = await abortable((async () => allowRepository(url, context))(), context.signal);
    return allowed === true ? undefined : "the workspaces.allowRepository rule does not allow it";
  } catch (error) {
    context.signal.throwIfAborted();
    // The agent and HTTP callers read the refusal, and the operator's error is not for them.
    warn(`The workspaces.allowRepository rule failed for ${url}`, error);
    return "the workspaces.allowRepository rule failed";
  }
}

/** How the run with this context reaches the repository at `own`, which it has been allowed. */
export function accessTo(own: string, rules: Rules, context: RunContext): RepositoryAccess {
  return {
    url: own,
    token: (url) => tokenFor(url, own, rules, context),
    refusalOfSubmodule: (url) => refusalOf(url, own, rules, context),
  };
}

/** Undefined unless the session began from a repository's URL. */
export function repositoryAccess({
  attempt,
  agent,
}: Pick<SandboxTurn, "attempt" | "agent">): RepositoryAccess | undefined {
  const { request, workspace } = attempt.claim;
  const origin = (request.workspace ?? workspace)?.origin;
  return origin?.type === "repository" ? accessTo(origin.url, agent, attempt.context) : undefined;
}
