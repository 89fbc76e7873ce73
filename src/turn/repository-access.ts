import type { RepositoryAccess } from "../core/git.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

/** Undefined unless the session began from a repository's URL. */
export function repositoryAccess({
  attempt,
  agent,
}: Pick<SandboxTurn, "attempt" | "agent">): RepositoryAccess | undefined {
  const { request, workspace } = attempt.claim;
  const origin = (request.workspace ?? workspace)?.origin;
  if (origin?.type !== "repository") return undefined;
  return {
    url: origin.url,
    token: (url) => agent.gitToken(url, attempt.context),
    refusalOfSubmodule: async () => "submodules are not fetched",
  };
}
