import type { AgentClientFlags } from "./agent-client.js";
import { withAgentClient } from "./choose-agent.js";
import { withoutRebuild } from "./environments/age.js";
import { keyboard } from "./keyboard.js";
import { oneTurn } from "./one-turn.js";
import { resolveTurn } from "./sessions/source.js";

export interface RetryFlags extends AgentClientFlags {
  session: string;
  json?: boolean;
}

/** Goes on with a failed or cancelled turn, as a new run. Resolves with the exit code. */
export function retryCommand(name: string, { maxTokens, json, ...flags }: RetryFlags): Promise<number> {
  const { session: session_id } = flags;
  return withAgentClient(
    flags,
    async (agent) => {
      const run_id = await resolveTurn(await agent.session(session_id), name);
      return oneTurn(agent, (stop) => agent.retry({ run_id, session_id }, maxTokens, stop), { json, maxTokens });
    },
    { warmSeconds: 0, maxAge: withoutRebuild(flags), questions: !json && keyboard.interactive },
  );
}
