import { abortable } from "../../core/abort.js";
import { messageOf, TurnholdError } from "../../core/errors.js";
import { type GitIdentity, gitIdentitySchema } from "../../core/git-identity.js";
import { parse } from "../../core/parse.js";
import type { RunContext } from "../../core/run.js";
import type { PerRun } from "./credentials.js";

/** @internal Undefined leaves the computer's default. */
export async function resolveGitIdentity(
  source: PerRun<GitIdentity> | undefined,
  context: RunContext,
): Promise<GitIdentity | undefined> {
  if (typeof source !== "function") return source;
  const subject = "The agent's gitIdentity function";
  const chosen = await abortable((async () => source(context))(), context.signal).catch((cause: unknown) => {
    context.signal.throwIfAborted();
    throw new TurnholdError("invalid_settings", `${subject} failed: ${messageOf(cause)}`, { cause });
  });
  return parse(gitIdentitySchema.optional(), chosen, "invalid_settings", `${subject} must return { name, email }`);
}
