import { TurnholdError } from "../protocol/errors.js";
import { listRuns } from "../runs/records.js";
import { askAtTerminal, EXIT_CODES, printRun, seeThrough } from "./approvals.js";
import { withDatabase } from "./database.js";
import { type AgentFlags, withAgentOn } from "./default-agents.js";
import { interruptible } from "./interrupt.js";

export interface ContinueFlags extends AgentFlags {
  session: string;
  approve?: boolean;
  deny?: boolean | string;
  json?: boolean;
}

/** Answers a session's paused run. Resolves with the exit code. */
export function continueCommand({ session, approve = false, deny, json, ...flags }: ContinueFlags): Promise<number> {
  if (!approve && deny === undefined)
    throw new TurnholdError("invalid_request", "Give an answer: --approve, or --deny.");
  return withDatabase(flags, async (db) => {
    const [paused] = await listRuns(await db.open(), { sessionId: session, status: "PAUSED" });
    if (!paused)
      throw new TurnholdError(
        "run_not_found",
        `Session "${session}" has no paused run. See it with: turnhold sessions show ${session}`,
      );
    const note = typeof deny === "string" ? deny : undefined;
    const approvals = (paused.pendingApprovals ?? []).map(({ id }) => ({ callId: id, approved: approve, note }));
    // Leaving the flag out must not let the rest of the turn through unasked.
    const { requireApproval = ["*"] } = flags;
    return withAgentOn(db, { ...flags, requireApproval, session, warmSeconds: 0 }, ({ agent }) =>
      interruptible(async (signal) => {
        if (json) return printRun(agent, await agent.continue(paused.runId, approvals, { signal }));
        const events = agent.continueStream(paused.runId, approvals, { signal });
        return EXIT_CODES[
          await seeThrough(agent, events, { sandboxed: flags.sandbox !== "none", signal, ask: askAtTerminal() })
        ];
      }),
    );
  });
}
