import type { AgentClient } from "./agent-client.js";
import { interruptible, type TurnStop } from "./interrupt.js";
import { EXIT_CODES } from "./outcome.js";
import { showToEnd, type TurnStart } from "./show-to-end.js";
import { noteWaiting, runsOfUnread } from "./steering.js";
import { noteCommands, showUnfinished } from "./unfinished.js";

interface OneTurnOptions {
  json?: boolean | undefined;
  /** The limit of a retry, which is the run's and not its agent's. */
  maxTokens?: number | undefined;
}

/** Shows the only turn of a command, and then what can be done if it is unfinished. Resolves with the exit code. */
export async function oneTurn(
  agent: AgentClient,
  start: (stop: TurnStop) => TurnStart,
  { json, maxTokens = agent.flags.maxTokens }: OneTurnOptions = {},
): Promise<number> {
  const { flags } = agent;
  // To the last line, so that a second Ctrl-C which comes too late to cancel does not keep the rewind from being printed.
  return interruptible(flags.sandbox !== "none", async (stop) => {
    const end = await showToEnd(agent, start(stop), { stop, json });
    const work = json ? undefined : await showUnfinished(agent, end);
    if (work) noteCommands(work, { ...flags, maxTokens });
    if (!json) noteWaiting(await runsOfUnread(agent, end));
    return EXIT_CODES[end.outcome];
  });
}
