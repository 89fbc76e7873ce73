import { TurnholdError } from "../core/errors.js";
import type { AgentClientFlags } from "./agent-client.js";
import { shownCall } from "./approvals.js";
import { withAgentClient } from "./choose-agent.js";
import { oneTurn } from "./one-turn.js";
import { note } from "./terminal.js";

export interface ContinueFlags extends AgentClientFlags {
  session: string;
  approve?: boolean;
  deny?: boolean | string;
  json?: boolean;
}

/** Answers a session's paused run. Resolves with the exit code. */
export function continueCommand({ approve = false, deny, json, ...flags }: ContinueFlags): Promise<number> {
  if (!approve && deny === undefined)
    throw new TurnholdError("invalid_request", "Give an answer: --approve, or --deny.");
  // Leaving the flag out must not let the rest of the turn through unasked.
  const { session, requireApproval = ["*"] } = flags;
  return withAgentClient(
    flags,
    async (agent) => {
      const paused = await agent.findPaused(session);
      if (!paused)
        throw new TurnholdError(
          "run_not_found",
          `Session "${session}" has no paused run. See it with: turnhold sessions show ${session}`,
        );
      const calls = (paused.requirements ?? []).map(({ tool_execution: call }) => call);
      for (const call of calls) note(`${approve ? "Approving" : "Denying"} the call of ${shownCall(call)}`);
      const answer = { approved: approve, note: typeof deny === "string" ? deny : undefined };
      const approvals = calls.map(({ tool_call_id: callId }) => ({ callId, ...answer }));
      return oneTurn(agent, (stop) => agent.answer(paused, approvals, stop), { flags, json });
    },
    { requireApproval, warmSeconds: 0 },
  );
}
