import { text } from "node:stream/consumers";
import { TurnholdError } from "../protocol/errors.js";
import { askAtTerminal, EXIT_CODES, printRun, seeThrough } from "./approvals.js";
import { type AgentFlags, withAgent } from "./default-agents.js";
import { type InputFlags, readInputs } from "./inputs.js";
import { interruptible } from "./interrupt.js";

async function readMessage(words: string[]): Promise<string> {
  const piped = words.join() === "-" || (words.length === 0 && !process.stdin.isTTY);
  const message = piped ? await text(process.stdin) : words.join(" ");
  if (message.trim()) return message;
  throw new TurnholdError("invalid_request", 'There is no message. Try: turnhold run "List the files" --session s1');
}

/** One turn. Resolves with the exit code. */
export async function runCommand(
  words: string[],
  flags: AgentFlags & InputFlags & { json?: boolean },
): Promise<number> {
  const message = await readMessage(words);
  const inputs = await readInputs(flags);
  // A warm computer would end with this process, a moment later.
  return withAgent({ ...flags, warmSeconds: 0 }, ({ agent, scripted }) =>
    interruptible(async (signal) => {
      const options = { ...inputs, sessionId: flags.session, signal, metadata: scripted ? { scripted } : undefined };
      if (flags.json) return printRun(agent, await agent.run(message, options));
      const sandboxed = flags.sandbox !== "none";
      return EXIT_CODES[
        await seeThrough(agent, agent.stream(message, options), { sandboxed, signal, ask: askAtTerminal() })
      ];
    }),
  );
}
