import { text } from "node:stream/consumers";
import { TurnholdError } from "../protocol/errors.js";
import { wireRun } from "../protocol/wire/run.js";
import { type AgentFlags, withAgent } from "./default-agents.js";
import { EXIT_CANCELLED, interruptible } from "./interrupt.js";
import { showTurn } from "./show-turn.js";

async function readMessage(words: string[]): Promise<string> {
  const piped = words.join() === "-" || (words.length === 0 && !process.stdin.isTTY);
  const message = piped ? await text(process.stdin) : words.join(" ");
  if (message.trim()) return message;
  throw new TurnholdError("invalid_request", 'There is no message. Try: turnhold run "List the files" --session s1');
}

/** One turn. Resolves with the exit code. */
export async function runCommand(words: string[], flags: AgentFlags & { json?: boolean }): Promise<number> {
  const message = await readMessage(words);
  // A warm computer would end with this process, a moment later.
  const status = await withAgent({ ...flags, warmSeconds: 0 }, ({ agent, scripted }) =>
    interruptible(async (signal) => {
      const options = { sessionId: flags.session, signal, metadata: scripted ? { scripted } : undefined };
      if (!flags.json) return showTurn(agent.stream(message, options), flags.sandbox !== "none");
      const run = await agent.run(message, options);
      process.stdout.write(`${JSON.stringify(wireRun(run, agent.name))}\n`);
      return run.status;
    }),
  );
  return status === "COMPLETED" ? 0 : status === "CANCELLED" ? EXIT_CANCELLED : 1;
}
