import { TurnholdError } from "../../core/errors.js";
import type { Session } from "../../core/session.js";
import { noRepository } from "../../turn/git/errors.js";
import type { Runner } from "../runner.js";
import type { PushOptions } from "./options.js";

/** What is refused of a push or a sync before it becomes a run. */

/** @internal Gives the repository's URL. */
export function requireRepository(runner: Runner, { sessionId, workspace }: Session, what: string): string {
  runner.requireSandbox(what);
  if (workspace?.origin.type === "repository") return workspace.origin.url;
  throw noRepository(sessionId);
}

/** @internal A caller of the library is the operator. One who comes over HTTP may push only where the rule allows. */
export async function checkPush(
  runner: Runner,
  { sessionId, userId }: Session,
  { url, branch }: { url: string; branch: string },
  { runId, metadata = {}, signal }: Pick<PushOptions, "metadata" | "signal"> & { runId: string },
): Promise<void> {
  const { allowPush } = runner.requireSandbox("A push");
  const ref = `refs/heads/${branch}`;
  const refusal = (why: string, cause?: unknown): TurnholdError =>
    new TurnholdError("permission_denied", `This agent may not push to ${ref} of ${url}: ${why}`, { cause });
  if (!allowPush) throw refusal("it has no workspaces.allowPush rule, so callers can push to no branch.");
  const context = {
    ...{ runId, sessionId, userId, agentId: runner.component.id },
    metadata: structuredClone(metadata),
    signal: signal ?? new AbortController().signal,
  };
  const allowed = await (async () => allowPush(url, ref, context))().catch((error: unknown) => {
    throw refusal("its workspaces.allowPush rule failed.", error);
  });
  if (allowed !== true) throw refusal("its workspaces.allowPush rule does not allow it. Choose another branch.");
}
