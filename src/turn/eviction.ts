import { hasCode, TurnholdError } from "../core/errors.js";
import type { Eviction } from "../guest/protocol/home.js";
import type { Attempt } from "../queue/attempt.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

/** What a run's user is told when HOME is short of room. */

export function warnOfEviction(attempt: Attempt, eviction: Eviction | undefined): void {
  if (!eviction?.caches.length) return;
  const caches = eviction.caches.map((cache) => `~/${cache}`).join(", ");
  const option = eviction.limit === "homeBytes" ? "the sandbox's homeBytes" : `checkpoints.${eviction.limit}`;
  attempt.report.warn(
    `HOME was nearly full, so its package caches were emptied (${caches}). To keep them, raise ${option}`,
  );
}

/** A package manager says only that some device has no space left, and often frees a little as it gives up. */
export async function explainFailedSetup({ attempt, computer }: SandboxTurn, error: unknown): Promise<never> {
  if (!hasCode(error, "setup_failed")) throw error;
  const crowded = await computer.guest.trim(attempt.signal).then(
    ({ eviction }) => eviction?.limit === "homeBytes",
    (failure: unknown) => hasCode(failure, "workspace_full"),
  );
  if (!crowded) throw error;
  const cause = "HOME was full or nearly so: if the set-up ran out of room, raise the sandbox's homeBytes.";
  throw new TurnholdError("setup_failed", `${cause} ${error.message}`, { cause: error });
}
