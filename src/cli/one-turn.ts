import type { WireEvent } from "../wire/event-schemas.js";
import type { AgentClient, AgentClientFlags } from "./agent-client.js";
import { showToEnd } from "./approvals.js";
import { interruptible, type TurnStop } from "./interrupt.js";
import { EXIT_CODES } from "./outcome.js";
import { noteCommands, showUnfinished } from "./unfinished.js";

interface OneTurnOptions {
  /** As the user gave them. */
  flags: AgentClientFlags;
  json?: boolean | undefined;
  /** The limit of a retry, which is the run's and not its agent's. */
  maxTokens?: number | undefined;
}

/** Shows the only turn of a command, and then what can be done if it is unfinished. Resolves with the exit code. */
export async function oneTurn(
  agent: AgentClient,
  start: (stop: TurnStop) => AsyncIterable<WireEvent>,
  { flags, json, maxTokens = flags.maxTokens }: OneTurnOptions,
): Promise<number> {
  // To the last line, so that a second Ctrl-C which comes too late to cancel does not keep the rewind from being printed.
  return interruptible(flags.sandbox !== "none", async (stop) => {
    const end = await showToEnd(agent, start(stop), { stop, flags, json });
    const work = json ? undefined : await showUnfinished(agent, end);
    if (work) noteCommands(work, { ...flags, maxTokens });
    return EXIT_CODES[end.outcome];
  });
}
