import type { AgentClientFlags } from "./agent-client.js";
import { shellLine } from "./shell-line.js";

/** Where the run is, and what its agent may do. The session remembers none of these. */
const REPEATED = {
  url: "--url",
  dataDir: "--data-dir",
  sandbox: "--sandbox",
  image: "--image",
  network: "--network",
  allowHost: "--allow-host",
  setupAllowHost: "--setup-allow-host",
  requireApproval: "--require-approval",
  maxTokens: "--max-tokens",
  model: "--model",
} as const;

/** The command that answers a session's paused run, less the answer, for a POSIX shell. */
export function continueLine(sessionId: string, flags: AgentClientFlags): string {
  const words = Object.entries(REPEATED).flatMap(([name, flag]) =>
    [flags[name as keyof typeof REPEATED] ?? []].flat().flatMap((value) => [flag, String(value)]),
  );
  return shellLine(["turnhold", "continue", "--session", sessionId, ...words]);
}
