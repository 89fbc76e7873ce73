import type { AgentClientFlags } from "./agent-client.js";
import { flagOf } from "./flags.js";
import { shellLine } from "./shell-line.js";

/** Where the run is, and what its agent may do. The session remembers none of these. */
const REPEATED = [
  "url",
  "dataDir",
  "sandbox",
  "image",
  "network",
  "allowHost",
  "setupAllowHost",
  "requireApproval",
  "maxTokens",
  "gitIdentity",
  "model",
] as const;

/** The command that answers a session's paused run, less the answer, for a POSIX shell. */
export function continueLine(sessionId: string, flags: AgentClientFlags): string {
  const words = REPEATED.flatMap((name) =>
    [flags[name] ?? []].flat().flatMap((value) => [flagOf(name), String(value)]),
  );
  return shellLine(["turnhold", "continue", "--session", sessionId, ...words]);
}
