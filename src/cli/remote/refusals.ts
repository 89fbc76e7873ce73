import { hasCode, TurnholdError } from "../../core/errors.js";

const REMEDIES = [
  ["workspaces.allowRepository", "For turnhold serve, that rule is --allow-repo <prefix>."],
  ["workspaces.allowPush", "For turnhold serve, that rule is --allow-push <pattern>."],
  ["only https and http URLs", "Use this one with no server running, or on another database with --data-dir."],
] as const;

/** A server's refusal names the library's option. This adds what somebody who has only the CLI can do. */
export function explainRule(error: unknown): never {
  if (!hasCode(error, "permission_denied")) throw error;
  const [, remedy] = REMEDIES.find(([rule]) => error.message.includes(rule)) ?? [];
  throw remedy ? new TurnholdError(error.code, `${error.message} ${remedy}`, { cause: error }) : error;
}
