import type { RunRef } from "../client/types.js";
import type { PreparedEnvironment } from "../core/environment.js";
import type { AgentClientFlags } from "./agent-client.js";
import { flagOf } from "./flags.js";
import { shellLine } from "./shell-line.js";

/** The commands that are printed for the user to run, for a POSIX shell. */

const WHERE = ["url", "dataDir"] as const;

/** What an environment depends on. */
const COMPUTER = ["sandbox", "image", "network", "allowHost", "setupAllowHost", "secret", "setupSecret"] as const;

/** Where the run is, and what its agent may do. The session remembers none of these. */
const REPEATED = [...WHERE, ...COMPUTER, "allowPush", "requireApproval", "maxTokens", "gitIdentity", "model"] as const;

type RepeatedFlag = (typeof REPEATED)[number] | "agent";

function given(names: readonly RepeatedFlag[], flags: AgentClientFlags): string[] {
  return names.flatMap((name) => [flags[name] || []].flat().flatMap((value) => [flagOf(name), String(value)]));
}

/** Answers a session's paused run, less the answer. */
export function continueLine(sessionId: string, flags: AgentClientFlags): string {
  const unasked = flags.requireApproval === false ? ["--no-require-approval"] : [];
  return shellLine(["turnhold", "continue", "--session", sessionId, ...given(REPEATED, flags), ...unasked]);
}

export function retryLine({ run_id, session_id }: RunRef, flags: AgentClientFlags): string {
  return shellLine(["turnhold", "retry", run_id, "--session", session_id, ...given(["agent", ...REPEATED], flags)]);
}

export function reattachLine(sessionId: string, terminalId: string, flags: AgentClientFlags): string {
  return shellLine(["turnhold", "shell", sessionId, "--terminal", terminalId, ...given(WHERE, flags)]);
}

export function prepareLine({ repository, ref, setup }: PreparedEnvironment, flags: AgentClientFlags): string {
  const source = ["--repo", repository, ...(ref ? ["--ref", ref] : []), ...(setup ? ["--setup", setup] : [])];
  return shellLine([
    "turnhold",
    "environments",
    "prepare",
    ...source,
    ...given(["agent", ...WHERE, ...COMPUTER], flags),
  ]);
}

/** `more` are the flags that this command takes beside those of all. */
export function sessionsLine(words: string[], flags: AgentClientFlags, more: RepeatedFlag[] = []): string {
  return shellLine(["turnhold", "sessions", ...words, ...given([...WHERE, ...more], flags)]);
}
