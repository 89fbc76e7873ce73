import type { GitIdentity } from "../../core/git-identity.js";
import type { WorkspaceOrigin } from "../../core/workspace.js";
import type { Attempt } from "../../queue/attempt.js";
import type { SandboxTurn } from "../sandboxed-agent.js";
import { ComputerGit } from "./computer-git.js";
import { noRepository } from "./errors.js";
import { configuredIdentity } from "./work.js";

type RepositoryOrigin = Extract<WorkspaceOrigin, { type: "repository" }>;

/** What a push or a sync works on. */
export interface SessionRepository {
  git: ComputerGit;
  /** As it is stored, whatever `origin` has become in the computer. */
  origin: RepositoryOrigin;
  /** Of the commits that the run makes. */
  identity: GitIdentity;
}

export function originOf({ claim }: Attempt): RepositoryOrigin {
  const origin = claim.workspace?.origin;
  if (origin?.type === "repository") return origin;
  throw noRepository(claim.sessionId);
}

export async function openRepository(turn: SandboxTurn, given: GitIdentity | undefined): Promise<SessionRepository> {
  const git = await ComputerGit.open(turn);
  return { git, origin: originOf(turn.attempt), identity: given ?? (await configuredIdentity(git)) };
}

/** The addresses of the session's own commits. */
export async function ownEmailsOf({ git, identity }: SessionRepository): Promise<string[]> {
  return [identity.email, (await configuredIdentity(git)).email];
}
